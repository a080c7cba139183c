"""``xlnmt distill``."""

import argparse
from pathlib import Path

from fairseq_xlnmt.cli import model_options

EXAMPLE = "xlnmt distill teacher/model data --out data-distilled"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="TEACHER", help="a model folder or a Hub id, with every direction of DATA")
    add("data", type=Path, metavar="DATA", help="the data folder whose training sources it translates")
    add("--out", type=Path, required=True, metavar="DATA2", help="the student's data folder")
    model_options.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.corpus.data_folder import DataFolder
    from fairseq_xlnmt.workflows.distill import distill

    data = DataFolder.open(args.data)
    distill(model_options.load(args), data, args.out, **model_options.search(args))
    print(f"Wrote {args.out}. Next: xlnmt train {args.out} --preset NAME --out RUN")
