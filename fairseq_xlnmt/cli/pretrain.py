"""``xlnmt pretrain``."""

import argparse
from dataclasses import fields
from pathlib import Path

from fairseq_xlnmt.text.languages import parse_language
from fairseq_xlnmt.workflows.pretrain_options import PretrainOptions

EXAMPLE = "xlnmt pretrain news.mong books.mong.gz --out xlnet-mong"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("texts", type=Path, nargs="+", metavar="TEXT", help="plain text, one sentence a line, compressed or not")
    add("--out", type=Path, required=True, metavar="ENCODER", help="the folder to write; the same command resumes it")
    add("--from", dest="start", metavar="NAME", help="continue this XLNet, a folder or a Hub id, with its tokenizer")
    add("--lang", dest="language", type=parse_language, metavar="L", help="helps to recognise legacy encodings")
    add("--layers", type=int, metavar="N", help="(default: 4)")
    add("--width", type=int, metavar="N", help="a multiple of 32 (default: 256)")
    add("--vocabulary-size", type=int, metavar="N", help="(default: fitted to the text)")
    add("--updates", type=int, metavar="N", help="(default: 30 passes over the text, within 300 to 20,000 updates)")
    add("--batch-size", type=int, default=PretrainOptions.batch_size, metavar="N", help="blocks of 64 tokens")
    add("--lr", type=float, metavar="RATE", help="the peak learning rate (default: 1e-3, or 5e-5 with --from)")
    add("--seed", type=int, default=PretrainOptions.seed, metavar="N")


def run(args: argparse.Namespace) -> None:
    options = PretrainOptions(**{field.name: getattr(args, field.name) for field in fields(PretrainOptions)})
    # Mistakes are reported before torch is imported.
    options.check()
    for path in args.texts:
        path.stat()
    from fairseq_xlnmt.workflows.pretrain import pretrain

    best = pretrain(args.texts, args.out, options)["best"]
    print(f"{args.out} holds the weights of update {best['update']} (held-out loss {best['loss']:.3f}).")
    print(f"Next: xlnmt prepare ... --encoder {args.out}")
