"""Real training processes: killed, resumed, and several at once."""

import json
import subprocess
import sys
import time

import torch
from support import BIN, ENVIRONMENT, run, tiny_sizes

from fairseq_xlnmt.files import read_lines
from fairseq_xlnmt.workflows.train import run_training, training_command

FLAGS = "--max-tokens 256 --warmup-updates 2 --save-interval-updates 4 --log-interval 1 --precision float32"


def command(data, folder, flags):
    return training_command(data, "xlnet-transformer", folder, [*tiny_sizes(16), *f"{FLAGS} {flags}".split()])


def same_weights(first, second):
    ours, theirs = torch.load(first)["model"], torch.load(second)["model"]
    # fairseq saves one uninitialised number with each position table.
    return all(torch.equal(ours[name], theirs[name]) for name in ours if "_float_tensor" not in name)


def history(folder):
    return [{**json.loads(line), "seconds": 0} for line in read_lines(folder / "history.jsonl")]


def kill_at(arguments, text):
    """Run until the log shows `text`, then kill -9."""
    with subprocess.Popen([BIN / arguments[0], *arguments[1:]], stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        reached = any(text.encode() in line for line in process.stdout)
        time.sleep(0.002)
        process.kill()
    assert reached


def test_killed_training_resumes_to_the_weights_of_an_unbroken_run(xlnet_data, tmp_path):
    flags = "--max-update 30 --frozen-updates 14 --patience 20"
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    run_training(command(xlnet_data, unbroken, flags), unbroken)
    assert {row["stage"] for row in history(unbroken)} == {1, 2}

    moments = ['"num_updates": "6"', "@ 12 updates", "stage 2 starts", "Finished saving", '"num_updates": "27"']
    for moment in moments:
        kill_at(command(xlnet_data, broken, flags), moment)
    for _ in range(2):  # the second finds nothing left to do
        run_training(command(xlnet_data, broken, flags), broken)
    assert history(broken) == history(unbroken)
    for name in ("checkpoint_last.pt", "checkpoint_best.pt"):
        assert same_weights(unbroken / name, broken / name)


# fairseq-train, which then writes down this worker's own replica.
WORKER = """
import os, sys, torch
import fairseq_cli.train, fairseq_xlnmt
fairseq_xlnmt.register()
from fairseq_xlnmt.tasks.trainer import StagedTrainer
step = StagedTrainer.train_step
def record(trainer, samples):
    output = step(trainer, samples)
    torch.save({"model": trainer.get_model().state_dict()}, trainer.folder / f"replica{os.environ['RANK']}.pt")
    return output
StagedTrainer.train_step = record
fairseq_cli.train.cli_main()
"""


def test_two_workers_cross_the_unfreezing_step_resume_and_stay_equal(xlnet_data, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    launcher = [
        "--nproc-per-node",
        2,
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    folder, replicas = tmp_path / "run", [tmp_path / "run" / f"replica{rank}.pt" for rank in range(2)]
    for updates in (6, 10):
        arguments = command(xlnet_data, folder, f"--max-update {updates} --frozen-updates 3")[1:]
        loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
        log = run("torchrun", *launcher, tmp_path / "worker.py", *arguments, env=loopback).stdout
        assert "training on 2 devices" in log
        assert ("Loaded checkpoint" in log) == (updates == 10)
        assert same_weights(*replicas)
        assert same_weights(replicas[1], folder / "checkpoint_last.pt")
    steps = [(row["update"], row["stage"]) for row in history(folder)]
    assert (steps[0], steps[-1]) == ((3, 1), (10, 2))
