"""``xlnmt compare``"""

import argparse
import sys
from itertools import takewhile
from pathlib import Path

from fairseq_xlnmt.cli.score import add_test_set_arguments
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.metrics.bootstrap import MAX_SAMPLES, MIN_SAMPLES, SAMPLES, SEED
from fairseq_xlnmt.metrics.comparison import FORMATS, Comparison

EXAMPLE = """xlnmt compare baseline.ms xlnet=run/test.ms --ref test.ms --lang ms --format markdown
  xlnmt compare baseline.ms xlnet=run/test.ms --ref test.ms --lang ms --source test.zh --run run --html report.html"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="+", metavar="[NAME=]HYP", help="each system's output, the baseline first")
    add_test_set_arguments(parser)
    parser.add_argument("--format", choices=FORMATS, default="text", help="of the table (default: text)")
    parser.add_argument("--json", action="store_const", dest="format", const="json", help="short for --format json")
    parser.add_argument(
        "--samples",
        type=int,
        default=SAMPLES,
        help=f"bootstrap samples, {MIN_SAMPLES} to {MAX_SAMPLES} (default: {SAMPLES})",
    )
    parser.add_argument("--seed", type=int, default=SEED, help=f"of the bootstrap (default: {SEED})")
    parser.add_argument("--html", type=Path, metavar="PAGE.html", help="also write a self-contained report")
    parser.add_argument(
        "--run",
        dest="runs",
        metavar="[NAME=]RUN",
        nargs="+",
        action="extend",
        default=[],
        help="runs whose learning curves the report shows; with --source, their attention and layer weights too",
    )
    parser.add_argument("--source-lang", metavar="LANG", help="the language of --source, for a multilingual run")


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.metrics.inputs import read_inputs
    from fairseq_xlnmt.metrics.scoring import measure

    if args.html and args.html.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--html would write over {args.html}; give it a name that ends in .html")
    if args.runs and not args.html:
        raise UserError("--run only adds to the report; add --html report.html")
    systems = _named(args.outputs)
    inputs = read_inputs(list(systems.values()), args.ref, args.source, args.lang)
    comparison = Comparison(list(systems), measure(inputs, args.lang, args.metrics), args.samples, args.seed)
    if args.html:
        from fairseq_xlnmt.workflows.report import write_report

        write_report(args.html, comparison, inputs, args.lang, _named(args.runs), args.source_lang)
        print(f"Wrote {args.html}", file=sys.stderr)
    print(FORMATS[args.format](comparison))


def _named(arguments: list[str]) -> dict[str, Path]:
    """Paths by name. One without a name is called by the part of its path that the others do not share."""
    pairs = [text.split("=", 1) if "=" in text and not Path(text).exists() else ["", text] for text in arguments]
    parts = [Path(path).parts for name, path in pairs if not name]
    folders = zip(*(part[:-1] for part in parts), strict=False)
    start = len(list(takewhile(lambda level: len(set(level)) == 1, folders)))
    same_file_name = len({part[-1:] for part in parts}) == 1
    named: dict[str, Path] = {}
    for name, path in pairs:
        own = Path(path).parts[start:]
        name = " ".join((name or "/".join(own[:-1] if same_file_name and own[:-1] else own) or path).split())
        named[f"{name} ({len(named) + 1})" if name in named else name] = Path(path)
    return named
