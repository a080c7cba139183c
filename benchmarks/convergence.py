"""How much sooner a run reaches the stock recipe's validation BLEU: ``python -m benchmarks.convergence RUN BLEU``

RUN was trained with --eval-bleu-args '{"beam": 5}', and BLEU is what stock_recipe.sh reaches in its 12 epochs.
The run's history says how many epochs it needed, whatever else its machine was doing. Both recipes' epochs are timed
here, side by side, from a sample of their updates. Neither time includes validation.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import harmonic_mean

from tabulate import tabulate

from benchmarks.training import logged
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.corpus.lines import read_text_lines

STOCK_RECIPE, STOCK_EPOCHS = Path(__file__).with_name("stock_recipe.sh").resolve(), 12


def minutes_per_epoch(command: list[object], updates: int) -> float:
    length = ["--max-update", updates, "--log-interval", updates // 4, "--disable-validation", "--no-save"]
    _, *rows = logged([*command, *length], "train_inner")  # the first includes warming up
    updates_per_epoch = int(rows[-1]["num_updates"]) / rows[-1]["update"]
    return updates_per_epoch / harmonic_mean(float(row["ups"]) for row in rows) / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("bleu", type=float, metavar="BLEU")
    args = parser.parse_args()
    history = map(json.loads, read_text_lines(args.run / "history.jsonl"))
    reached = next((row for row in history if row["bleu"] >= args.bleu), None)
    if reached is None:
        sys.exit(f"{args.run} never reached a validation BLEU of {args.bleu}")
    command = shlex.split((args.run / "command.txt").read_text(encoding="utf-8"))
    data = DataFolder.open(command[1])
    direction = data.directions[0]
    with tempfile.TemporaryDirectory() as scratch:
        for split in ("train", "valid", "test"):
            for language, path in zip(direction, data.text_paths(split, direction), strict=False):
                shutil.copyfile(path, Path(scratch, f"{split}.{language}"))
        ours = minutes_per_epoch([*command, "--save-dir", f"{scratch}/ours"], 40)
        stock = minutes_per_epoch([STOCK_RECIPE, scratch, *direction, f"{scratch}/stock"], 20)
    rows = [
        ["the stock recipe", args.bleu, STOCK_EPOCHS, stock, STOCK_EPOCHS * stock],
        [args.run, reached["bleu"], reached["epoch"], ours, reached["epoch"] * ours],
    ]
    columns = ["-".join(direction), "BLEU", "epochs", "minutes each", "minutes", "sooner"]
    print(tabulate([[*row, rows[0][-1] / row[-1]] for row in rows], columns, "pipe", floatfmt=".2f"), end="\n\n")


if __name__ == "__main__":
    main()
