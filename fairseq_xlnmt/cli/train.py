"""``xlnmt train``"""

import argparse
import logging
import shlex
import sys
from pathlib import Path
from typing import Any

from fairseq_xlnmt import presets

EXAMPLE = "xlnmt train data --preset transformer --out run --max-update 2000"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Train a preset and write RUN/model. The same command resumes an interrupted run.\n"
        "Any other flag goes to fairseq-train and wins over the preset's."
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder made by `xlnmt prepare`")
    parser.add_argument("--preset", metavar="NAME", help=f"{', '.join(presets.names())} (default: fits DATA)")
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="the folder for this run")
    parser.add_argument("--from", dest="from_model", metavar="MODEL", help="fine-tune this model folder")
    parser.add_argument("--dry-run", action="store_true", help="only print the fairseq-train command")
    parser.set_defaults(fairseq_flags=[])


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.workflows import train

    preset = args.preset or train.default_preset(args.data, args.from_model)
    command = train.training_command(args.data, preset, args.out, args.fairseq_flags, args.from_model)
    if train.is_first_worker():
        print(shlex.join(command), flush=True)
    if args.dry_run:
        return
    display = TrainingDisplay()
    try:
        train.run_training(command, args.out, display if train.is_first_worker() else None)
    finally:
        display.close()
    if model := train.export_best(args.data, args.out):
        print(f"wrote {model}; try it with: xlnmt translate {shlex.quote(str(model))}")
    elif train.is_first_worker():
        print(f"wrote the checkpoints in {args.out}; a model folder needs data from `xlnmt prepare`")


class TrainingDisplay(logging.Handler):
    """A progress bar with the stage, the time left and the best BLEU; a line and samples for each validation."""

    def __init__(self) -> None:
        super().__init__()
        self.bar: Any = None
        self.best: float | None = None
        self.stage, self.max_update = "", 0

    def emit(self, record: logging.LogRecord) -> None:
        if progress := getattr(record, "progress", None):
            self._show_progress(**progress)
        elif validation := getattr(record, "validation", None):
            self._show_validation(validation)

    def _show_progress(self, update: int, max_update: int, stage: str, best_bleu: float | None) -> None:
        from tqdm import tqdm

        if self.bar is None:
            # The rate is recent, since a thawed encoder makes each update several times slower.
            self.bar = tqdm(total=max_update or None, initial=update, unit=" updates", smoothing=0.02, disable=None)
        self.stage, self.best, self.max_update = stage, best_bleu, max_update
        self.bar.set_description(stage if best_bleu is None else f"{stage}, best BLEU {best_bleu:.2f}", refresh=False)
        self.bar.update(update - self.bar.n)

    def _show_validation(self, entry: dict[str, Any]) -> None:
        from tqdm import tqdm

        minutes = entry["seconds"] / 60
        line = f"update {entry['update']}, epoch {entry['epoch']}, {self.stage}: loss {entry['loss']:.3f}"
        improved = entry["bleu"] is not None and (self.best is None or entry["bleu"] > self.best)
        if entry["bleu"] is not None:
            line += f", BLEU {entry['bleu']:.2f} (best {entry['bleu'] if improved else self.best:.2f})"
        line += f", {minutes:.1f} min"
        if (left := minutes * (self.max_update / entry["update"] - 1)) >= 1:
            line += f", about {left:.0f} min left at this pace"
        samples = [f"    {sample['source']}\n      -> {sample['translation']}" for sample in entry["samples"]]
        tqdm.write("\n".join([line, *(samples if improved else [])]), file=sys.stderr)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        super().close()
