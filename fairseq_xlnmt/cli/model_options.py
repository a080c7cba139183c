"""The flags of every command that translates with a model folder."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_xlnmt.runtime.translator import Translator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search and speed")
    add = group.add_argument
    add("--beam", type=int, metavar="N", help="beam size, or lengths tried by a one-pass model (default: the model's)")
    add("--lenpen", type=float, metavar="X", help="above 1 favours longer output (default: the model's)")
    add("--reranker", metavar="MODEL", help="an autoregressive model that chooses among a one-pass model's candidates")
    add("--batch-size", type=int, metavar="N", help="sentences searched at once (default: 64)")
    add("--threads", type=int, metavar="N", help="CPU threads (default: all cores)")
    add(
        "--engine",
        choices=("auto", "onnx", "fairseq"),
        default="auto",
        help="auto is fairseq on a GPU and the faster ONNX engine on a CPU",
    )


def load(args: argparse.Namespace) -> "Translator":
    from fairseq_xlnmt.runtime.translator import Translator

    return Translator.load(args.model, args.engine, args.threads, args.reranker)


def search(args: argparse.Namespace) -> dict[str, Any]:
    return {"beam": args.beam, "lenpen": args.lenpen, "batch_size": args.batch_size}
