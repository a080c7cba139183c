"""Freezing, thawing, patience and resuming, through `xlnmt train` called in this process."""

import errno
import json
import shutil

import pytest
import safetensors.torch
import torch
from fairseq import checkpoint_utils
from support import tiny_sizes

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines
from fairseq_xlnmt.tasks.resuming import lock_run
from fairseq_xlnmt.tasks.trainer import StagedTrainer
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.workflows.train import run_training, training_command

QUICK = "--no-eval-bleu --best-checkpoint-metric loss --max-tokens 256 --warmup-updates 1 --weight-decay 0.1"
QUICK += " --maximize-best-checkpoint-metric"  # a falling loss is then no improvement, and patience runs out on cue
EVERY_2 = "--save-interval-updates 2 --validate-interval-updates 2 --keep-interval-updates -1 --validate-interval 99"
EVERY_2 += " --save-interval 99"


def train(data, run, flags, preset="xlnet-transformer"):
    run_training(training_command(data, preset, run, [*tiny_sizes(16), *f"{QUICK} {flags}".split()]), run)
    return run


def checkpoint(run, update=None):
    return torch.load(next(run.glob(f"checkpoint_*_{update}.pt")) if update else run / "checkpoint_last.pt")


def changed(before, after, part):
    names = [name for name in before["model"] if part in name]
    assert names
    return any(not torch.equal(before["model"][name], after["model"][name]) for name in names)


def history(run, key):
    return [json.loads(line)[key] for line in read_lines(run / "history.jsonl")]


def rate(state):
    return state["last_optimizer_state"]["param_groups"][0]["lr"]


@pytest.mark.parametrize("precision", ["--precision float32", "--precision bfloat16"])
def test_stage_1_leaves_the_encoder_bit_identical_and_stage_2_changes_it(xlnet_data, tmp_path, precision):
    run = train(xlnet_data, tmp_path, f"--max-update 8 --frozen-updates 5 {EVERY_2} {precision}")
    assert list(zip(history(run, "update"), history(run, "stage"), strict=True)) == [
        (2, 1),
        (4, 1),
        (5, 1),
        (6, 2),
        (8, 2),
    ]
    early, late, thawed = checkpoint(run, 2), checkpoint(run, 4), checkpoint(run, 8)
    encoder = f"{Pipeline.load(xlnet_data / 'pipeline').encoder.name}/model.safetensors"
    for name, tensor in safetensors.torch.load_file(encoder).items():
        assert "word_embedding" in name or torch.equal(late["model"][f"encoder.pretrained.network.{name}"], tensor)
    assert not changed(early, late, "pretrained")
    assert changed(early, late, "aggregation")
    assert changed(late, thawed, "pretrained.network.layer.0")
    assert changed(late, thawed, "pretrained.embedding.corrections")
    assert not changed(late, thawed, "mask_emb")
    assert not changed(late, thawed, "pretrained.embedding.table")


def test_a_plateau_restores_the_best_weights_and_starts_a_new_rate(xlnet_data, tmp_path):
    flags = "--frozen-updates -1 --frozen-patience 2 --lr-scheduler fixed --lr 0.01 --thawed-lr 1e-9 --patience 2"
    run = train(xlnet_data, tmp_path, f"--max-update 50 {flags} {EVERY_2}")
    assert history(run, "stage") == [1, 1, 1, 2, 2]
    best, plateau, thawed = (checkpoint(run, update) for update in (2, 6, 8))
    weights = [state["model"]["decoder.layers.0.fc1.weight"] for state in (best, plateau, thawed)]
    assert torch.allclose(weights[0], weights[2], atol=1e-6)
    assert not torch.allclose(weights[1], weights[2], atol=1e-3)
    assert (rate(plateau), rate(thawed)) == (0.01, 1e-9)


def test_layers_thaw_from_the_top_at_the_encoders_own_rate(xlnet_data, tmp_path):
    flags = "--frozen-updates 2 --thaw layerwise --layer-updates 2 --thawed-lr 0.003,0.002 --lr-scheduler fixed"
    run = train(xlnet_data, tmp_path, f"--max-update 8 {flags} --encoder-lr-multiplier 0.5 {EVERY_2}")
    frozen, *later = (checkpoint(run, update) for update in (2, 4, 6, 8))
    moved = [[changed(frozen, state, f"network.layer.{layer}") for layer in range(3)] for state in later]
    assert moved == [[False, False, True], [False, True, True], [True, True, True]]
    assert [rate(state) for state in later] == [0.003, 0.002, 0.002]


def test_the_encoders_multiplier_scales_its_first_step(xlnet_data, tmp_path):
    flags = "--frozen-updates 2 --lr-scheduler fixed --thawed-lr 0.01 --encoder-lr-multiplier 0.25 --weight-decay 0"
    run = train(xlnet_data, tmp_path, f"--max-update 3 {flags} {EVERY_2}")
    before, after = checkpoint(run, 2)["model"], checkpoint(run)["model"]
    names = "decoder.layers.0.fc1.weight", "encoder.pretrained.network.layer.0.ff.layer_1.weight"
    # Adam's first step moves a weight by exactly the rate.
    assert [(after[name] - before[name]).abs().max().item() for name in names] == pytest.approx(
        [0.01, 0.0025], rel=0.01
    )


@pytest.mark.parametrize("flags", ["--no-eval-bleu", "--best-checkpoint-metric loss"])
def test_the_lowest_loss_is_the_best_when_bleu_does_not_choose(plain_data, tmp_path, flags):
    words = [*tiny_sizes(16), *f"--max-update 4 {EVERY_2} {flags}".split()]
    run_training(training_command(plain_data, "transformer", tmp_path, words), tmp_path)
    first, second = history(tmp_path, "loss")
    assert first > second == torch.load(tmp_path / "checkpoint_best.pt")["extra_state"]["val_loss"]


def test_patience_survives_resuming_and_a_finished_run_stays_finished(plain_data, tmp_path):
    flags = f"--lr-scheduler fixed --patience 3 {EVERY_2}"
    train(plain_data, tmp_path, f"--max-update 4 {flags}", "transformer")
    for _ in range(2):
        train(plain_data, tmp_path, f"--max-update 50 {flags}", "transformer")
        assert history(tmp_path, "update") == [2, 4, 6, 8]


@pytest.fixture(scope="module")
def started(plain_data, tmp_path_factory):
    return train(plain_data, tmp_path_factory.mktemp("started"), f"--max-update 4 {EVERY_2}", "transformer")


@pytest.fixture
def run(started, tmp_path):
    """A run to resume, whose best checkpoint must come through whatever the test does."""
    copy = shutil.copytree(started, tmp_path / "run")
    best = (copy / "checkpoint_best.pt").read_bytes()
    yield copy
    assert (copy / "checkpoint_best.pt").read_bytes() == best


def resume(data, run, flags=""):
    train(data, run, f"--max-update 6 {EVERY_2} {flags}", "transformer")


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:60000] + b"x" * 99 + data[60099:]]
)
def test_a_damaged_checkpoint_is_named_and_the_previous_one_offered(plain_data, run, damage):
    last, previous = run / "checkpoint_last.pt", run / "checkpoint_previous.pt"
    last.write_bytes(damage(last.read_bytes()))
    with pytest.raises(UserError, match=f"{last} is damaged.*cp {previous} {last}"):
        resume(plain_data, run)
    shutil.copyfile(previous, last)
    resume(plain_data, run)
    assert history(run, "update") == [2, 4, 6]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr 0.5", r"--lr was \[0.004\] and is now \[0.5\]"),
        ("--decoder-layers 2", "--decoder-layers was 1 and is now 2"),
    ],
)
def test_clashing_options_are_refused_on_resuming(plain_data, run, flags, message):
    with pytest.raises(UserError, match=message):
        resume(plain_data, run, flags)


def test_a_changed_corpus_is_refused_on_resuming(plain_data, run, tmp_path):
    data = shutil.copytree(plain_data, tmp_path / "data")
    tokens = (data / "train.zh-ms.ms.bin").read_bytes()
    (data / "train.zh-ms.ms.bin").write_bytes(tokens[2:4] + tokens[:2] + tokens[4:])
    with pytest.raises(UserError, match=r"not the one that .* was started on"):
        resume(data, run)


def test_a_second_run_in_the_same_folder_is_refused(plain_data, run):
    lock_run(run)
    with pytest.raises(UserError, match="another run is training"):
        resume(plain_data, run)


@pytest.mark.parametrize("failing", [(checkpoint_utils, "_torch_persistent_save"), (shutil, "copyfile")])
def test_a_full_disk_is_named_and_the_checkpoints_kept(plain_data, run, monkeypatch, failing):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(*failing, no_space)
    with pytest.raises(UserError, match=r"No space left on device.*free some disk space"):
        resume(plain_data, run)
    assert checkpoint(run)["optimizer_history"][-1]["num_updates"] == 4
    assert not [*run.glob("*.tmp"), *run.glob(".*.partial")]


def test_a_diverged_loss_is_named(plain_data, run, monkeypatch):
    begin_epoch = StagedTrainer.begin_epoch

    def poison(trainer, epoch):
        trainer.get_model().decoder.layers[0].fc1.weight.data.fill_(torch.inf)
        begin_epoch(trainer, epoch)

    monkeypatch.setattr(StagedTrainer, "begin_epoch", poison)
    with pytest.raises(UserError, match=r"diverged at update 4.*lower --lr"):
        resume(plain_data, run)
