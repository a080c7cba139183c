"""``xlnmt translate``."""

import argparse
from pathlib import Path

from fairseq_xlnmt.cli import model_options

EXAMPLE = "xlnmt translate run/model -i input.zh -o output.ms"


def _file(name: str) -> Path | None:
    return None if name == "-" else Path(name)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model folder, or OWNER/NAME on the Hugging Face Hub")
    add("-i", "--input", type=_file, metavar="FILE", help="text, PO or XLIFF (default: standard input, in UTF-8)")
    add("-o", "--output", type=_file, metavar="FILE", help="written whole or not at all (default: standard output)")
    add("--src", metavar="L", help="source language, if the model has several")
    add("--tgt", metavar="L", help="target language, if the model has several")
    add("--format", choices=("text", "po", "xliff"), help="the input's format (default: by the file's name)")
    add("--glossary", metavar="FILE", help="terms and the translations they must get, in any corpus format")
    add("--nbest", type=int, default=1, metavar="N", help="print up to N rows a line: line number, score, translation")
    add("--json", action="store_true", help="print one JSON object a line, with scores and alternatives")
    add("--no-protect", action="store_true", help="let the model see, and maybe break, placeholders, URLs and tags")
    add("--no-replace-unk", action="store_true", help="drop unknown words instead of looking them up or copying them")
    model_options.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.runtime.translating_files import translate_file

    if args.input is not None:
        args.input.stat()  # a mistyped name is reported before the model is loaded
    translate_file(
        model_options.load(args),
        args.input,
        args.output,
        args.src,
        args.tgt,
        format=args.format,
        as_json=args.json,
        nbest=args.nbest,
        glossary=args.glossary,
        protect=not args.no_protect,
        replace_unk=not args.no_replace_unk,
        **model_options.search(args),
    )
