"""``xlnmt score``"""

import argparse
import json
from pathlib import Path

EXAMPLE = "xlnmt score output.ms --ref test.ms --lang ms"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="HYP", help="translations, one a line")
    add_test_set_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_test_set_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ref", type=Path, nargs="+", action="extend", required=True, help="one file for each reference translation"
    )
    parser.add_argument("--lang", required=True, help="the language of the translations, which picks BLEU's tokeniser")
    parser.add_argument(
        "--metrics",
        nargs="+",
        type=str.lower,
        choices=["bleu", "chrf", "cwmt", "repeats"],
        default=["bleu", "chrf"],
        help="cwmt is BLEU and BLEU-SBP to order 5, NIST6, GTM, mWER and mPER; "
        "repeats is the share of tokens that repeat the one before (default: bleu chrf)",
    )
    parser.add_argument(
        "--source", type=Path, help="the text that was translated; placeholders are then checked against it"
    )


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.metrics.inputs import read_inputs
    from fairseq_xlnmt.metrics.scoring import measure, summarise

    measures = measure(read_inputs([args.output], args.ref, args.source, args.lang), args.lang, args.metrics)
    if args.json:
        print(json.dumps(summarise(measures)))
        return
    width = max(len(result.label) for result in measures)
    for result in measures:
        print(f"{result.label:<{width}}  {result.format(result.scores().item()):>7}  {result.signature}")
