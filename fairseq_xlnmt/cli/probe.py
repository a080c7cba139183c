"""``xlnmt probe``"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError

EXAMPLE = (
    "xlnmt probe run/model --words dictionaries/en-de.tsv dictionaries/en-fr.tsv --sentences data --plot words.svg"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder whose languages share one embedding table")
    lists: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "[L1-L2=]LIST"}
    parser.add_argument(
        "--words", help="dictionaries for word induction: files named like en-de.tsv, or a folder of them", **lists
    )
    parser.add_argument(
        "--sentences", help="text for sentence retrieval: a corpus, or a data folder for its test set", **lists
    )
    parser.add_argument(
        "--similarity",
        choices=["cosine", "dot"],
        default="cosine",
        help="the authors' code ranks by dot product (default: cosine)",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw some of --words in an .svg, .png or .pdf")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from tabulate import tabulate

    from fairseq_xlnmt.workflows.probe import Probe

    if not args.words and (args.plot or not args.sentences):
        raise UserError(
            "--plot draws dictionary words; add --words" if args.plot else "give --words, --sentences or both"
        )
    if args.plot and args.plot.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise UserError(f"--plot would write over {args.plot}; give it a name that ends in .svg, .png or .pdf")
    probe, cosine = Probe(args.model), args.similarity == "cosine"
    words, sentences = probe.read(args.words), probe.read(args.sentences)
    results = probe.score("word induction", words, cosine) + probe.score("sentence retrieval", sentences, cosine)
    if args.plot:
        from fairseq_xlnmt.workflows.probe_plot import plot_words

        plot_words(probe, words, args.plot)
        print(f"Wrote {args.plot}", file=sys.stderr)
    rows = [vars(result) for result in results]
    if args.json:
        print(json.dumps({"similarity": args.similarity, "results": rows}))
    else:
        headings = {"probe": "Probe", "direction": "Direction", "accuracy": "Top-1 %", "queries": "Queries"}
        print(tabulate(rows, headings, "pipe", floatfmt=".1f"))
