"""The ``xlnmt`` command. Each subcommand is a module with `EXAMPLE`, `add_arguments` and `run`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from fairseq_xlnmt import __version__
from fairseq_xlnmt.errors import UserError

COMMANDS = {
    "prepare": "clean a parallel corpus, learn subwords and write a data folder",
    "train": "train a preset on a data folder and write a model folder",
    "export": "turn a run or a checkpoint into a model folder",
    "translate": "translate text, PO or XLIFF files with a model folder",
    "score": "score translations against references",
    "compare": "compare several systems, with confidence intervals and significance",
    "serve": "serve model folders over LibreTranslate's protocol",
    "pretrain": "train a small XLNet encoder on monolingual text",
    "distill": "let a teacher translate the training sources, for a student to learn from",
    "backtranslate": "turn monolingual target text into training pairs",
    "probe": "measure how well a multilingual model aligns its languages",
    "smt": "train and run the phrase-based baseline",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="xlnmt",
        description="From a small parallel corpus to a translation model that you can measure and ship.",
        epilog="example:\n  xlnmt prepare --src zh --tgt ms --train corpus.tsv --out data\n"
        "  xlnmt train data --preset transformer --out run\n  xlnmt translate run/model -i input.txt",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, formatter_class=parser.formatter_class, allow_abbrev=False
        )
        # Only the chosen command is imported, so that none pays for another's libraries.
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            command.epilog = f"example:\n  {module.EXAMPLE}"
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    args, rest = parser.parse_known_args(argv)
    # A command that hands unknown flags on to fairseq says so by giving `fairseq_flags` a default.
    if "fairseq_flags" in args:
        args.fairseq_flags = rest
    elif rest:
        commands.choices[argv[0]].error(f"unrecognised arguments: {' '.join(rest)}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        args.run(args)
    except BrokenPipeError:
        # The reader has gone, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UserError as error:
        return _fail(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}; check the path, its permissions and the free space")
    except KeyboardInterrupt:
        _fail("interrupted")
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"xlnmt: {' '.join(message.splitlines())}", file=sys.stderr)
    return 1
