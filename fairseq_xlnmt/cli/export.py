"""``xlnmt export``."""

import argparse
from pathlib import Path

EXAMPLE = "xlnmt export run/checkpoint_last.pt --out model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_OR_CHECKPOINT", help="a checkpoint, or a run, whose best one is taken")
    add("--out", type=Path, required=True, metavar="MODEL", help="the model folder to write")
    add("--data", type=Path, metavar="DATA", help="the data folder that it was trained on, if that has moved")
    add("--no-scores", action="store_true", help="do not translate the validation and test sets for the model card")


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.workflows.export import export

    folder = export(args.source, args.out, data=args.data, scores=not args.no_scores)
    print(f"Wrote {folder}. Next: xlnmt translate {folder} -i FILE")
