"""Training speed beside stock fairseq: ``python -m benchmarks.training [DATA]``

DATA is a data folder with a pretrained encoder. Speeds are target tokens a second, from fairseq's own log.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

from tabulate import tabulate

from fairseq_xlnmt import presets
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.workflows.train import training_command

BIN = Path(sys.executable).parent
QUIET = ["--disable-validation", "--no-save", "--max-tokens", "2048"]
STOCK = {
    "--task": ["translation"],
    "--criterion": ["label_smoothed_cross_entropy"],
    "--optimizer": ["adam"],
    "--lr-scheduler": ["inverse_sqrt"],
}


def output_of(command: Sequence[object]) -> str:
    done = subprocess.run([BIN / str(command[0]), *map(str, command[1:])], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr[-2000:])
    return done.stdout


def logged(command: Sequence[object], tag: str) -> list[dict[str, Any]]:
    return list(map(json.loads, re.findall(rf"\| {tag} \| (.*)", output_of(command))))


def logged_speeds(command: list[str], tag: str, key: str) -> list[float]:
    return [float(row[key]) for row in logged(command, tag)]


def prepare_again(data: DataFolder, out: Path, *flags: object) -> Path:
    source, target = direction = data.directions[0]
    corpus = ",".join(map(str, data.text_paths("train", direction)[:2]))
    output_of(["xlnmt", "prepare", "--src", source, "--tgt", target, "--train", corpus, "--out", out, *flags])
    return out


def step_speeds(data: Path, scratch: Path, updates: int, flags: list[str]) -> list[float]:
    """Stock fairseq's, the `transformer` preset's, and the preset's with Adam, on the same model and batches."""
    length = ["--max-update", str(updates), "--log-interval", str(updates // 4)]
    ours = training_command(data, "transformer", scratch / "run", [*QUIET, *length, *flags])
    ours.remove("--tight-batches")
    stock_flags = presets.group(ours[2:]) | STOCK
    del stock_flags["--user-dir"], stock_flags["--sampled-words"]
    commands = [*ours[:2], *presets.flatten(stock_flags)], ours, [*ours, "--optimizer", "fused_adam"]
    # The first quarter is left out: it includes warming up.
    return [harmonic_mean(logged_speeds(command, "train_inner", "wps")[1:]) for command in commands]


def frozen_epoch_speed(data: Path, scratch: Path, cache_gb: int) -> float:
    flags = [*QUIET, "--max-epoch", "2", "--max-update", "9999", "--thaw", "never", "--state-cache-gb", str(cache_gb)]
    return logged_speeds(training_command(data, "xlnet-transformer", scratch / "run", flags), "train", "train_wps")[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("runs/demo/data"), help="default: the demo's")
    data = DataFolder.open(parser.parse_args().data)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print("Timing steps...", file=sys.stderr)
        stock, soap, adam = step_speeds(prepare_again(data, scratch / "joint"), scratch, 40, [])
        print("Timing frozen epochs...", file=sys.stderr)
        sample = prepare_again(data, scratch / "sample", "--vocabulary-from", data.path, "--max-pairs", 600)
        cached, recomputed = (frozen_epoch_speed(sample, scratch, cache_gb) for cache_gb in (16, 0))
    rows = [
        ["A step of the `transformer` preset", "stock fairseq", soap, stock, soap / stock],
        ["The same with Adam", "stock fairseq", adam, stock, adam / stock],
        ["A frozen epoch after the first", "recomputing the encoder", cached, recomputed, cached / recomputed],
    ]
    print(tabulate(rows, ["", "against", "ours", "theirs", "ratio"], "pipe", floatfmt=("", "", ".0f", ".0f", ".2f")))


if __name__ == "__main__":
    main()
