"""``xlnmt smt``."""

import argparse
from dataclasses import fields
from pathlib import Path

EXAMPLE = "xlnmt smt train data --lm-order 5 --out smt\n  xlnmt smt translate smt -i input.mn -o output.zh"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    add = actions.add_parser("train", help="align, extract phrases and tune", allow_abbrev=False).add_argument
    add("data", type=Path, metavar="DATA", help="a folder from `xlnmt prepare`, whose segmentation is used")
    add("--out", type=Path, required=True, metavar="SYSTEM", help="the folder to write")
    add("--lm-order", type=int, metavar="N", help="the language model's order (default: 3)")
    add("--lm-text", type=Path, nargs="+", default=[], metavar="FILE", help="more target text for the language model")
    add("--max-pairs", type=int, metavar="N", help="train on a random subset of this size (default: all pairs)")
    add("--max-jump", type=int, metavar="N", help="source tokens that reordering may skip; 0 is monotone (default: 2)")
    add("--tune-rounds", type=int, metavar="N", help="rounds of weight tuning (default: 2)")
    add("--tune-sentences", type=int, metavar="N", help="validation sentences to tune on (default: 300)")
    add = actions.add_parser("translate", help="translate plain text, line by line", allow_abbrev=False).add_argument
    add("system", type=Path, metavar="SYSTEM", help="a folder from `xlnmt smt train`")
    add("-i", "--input", type=Path, metavar="FILE", help="default: standard input, in UTF-8")
    add("-o", "--output", type=Path, metavar="FILE", help="written whole or not at all (default: standard output)")


def run(args: argparse.Namespace) -> None:
    (_train if args.action == "train" else _translate)(args)


def _train(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.workflows.smt import SmtOptions, train_smt

    given = {field.name: value for field in fields(SmtOptions) if (value := getattr(args, field.name)) is not None}
    config = train_smt(args.data, args.out, SmtOptions(**given), args.lm_text)
    print(f"Wrote {args.out}: {config['pairs']:,} pairs, BLEU {config['tuning_bleu']:.2f} on the tuning sentences")


def _translate(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.runtime.streams import open_output
    from fairseq_xlnmt.runtime.translating_files import input_chunks
    from fairseq_xlnmt.smt.system import PhraseSystem

    system = PhraseSystem(args.system)
    with open_output(args.output) as output:
        for chunk in input_chunks(args.input, system.direction[0]):
            output.write("".join(f"{line}\n" for line in system.translate(chunk)).encode())
            output.flush()
