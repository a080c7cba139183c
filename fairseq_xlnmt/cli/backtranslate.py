"""``xlnmt backtranslate``."""

import argparse
from pathlib import Path

from fairseq_xlnmt.cli import model_options

EXAMPLE = "xlnmt backtranslate run-ms-zh/model -i news.ms --out synthetic"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model of the reverse direction: a folder or a Hub id")
    add("-i", "--input", type=Path, required=True, metavar="FILE", help="real text in your final target language")
    add("--out", type=Path, required=True, metavar="PREFIX", help="writes PREFIX.L for both languages")
    add("--src", metavar="L", help="the language of the input, if the model has several")
    add("--tgt", metavar="L", help="the language to invent sources in, if the model has several")
    model_options.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.workflows.backtranslate import backtranslate

    args.input.stat()  # a mistyped name is reported before the model is loaded
    translator = model_options.load(args)
    real, synthetic = backtranslate(translator, args.input, args.out, args.src, args.tgt, **model_options.search(args))
    print(f"{synthetic} translates {real}. Next: xlnmt prepare ... --synthetic {args.out}")
