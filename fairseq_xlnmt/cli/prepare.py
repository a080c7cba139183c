import argparse
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError

EXAMPLE = "xlnmt prepare --src zh --tgt ms --train corpus.tsv memory.tmx --valid dev --out data"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--src", metavar="L", help="the source language, as a BCP 47 tag")
    add("--tgt", metavar="L", help="the target language")
    add("--pairs", metavar="S-T,...", help="several directions with one vocabulary, in place of --src and --tgt")
    add("--out", type=Path, required=True, metavar="DATA", help="the data folder to write")

    add = parser.add_argument_group(
        "corpora",
        "A CORPUS is a file (TSV, CSV, Excel, TMX, XLIFF, PO, JSON Lines, WMT XML), a prefix P with P.zh and P.ms\n"
        "beside it, or SOURCE,TARGET; compressed or not. Two that share a third language are joined on it.",
    ).add_argument
    corpora: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "CORPUS"}
    add("--train", required=True, **corpora)
    add("--valid", help="drawn from the training pairs if not given", **corpora)
    add("--test", help="likewise; further references are P.ms.1, P.ms.2... or SOURCE,REF1,REF2", **corpora)
    add("--synthetic", help="back-translated pairs, whose sources are tagged as such", **corpora)

    add = parser.add_argument_group("selection").add_argument
    add("--max-pairs", type=_positive, metavar="N", help="train on a sample of at most N pairs in each direction")
    add("--held-out", type=_positive, metavar="N", help="the size of a drawn split (default: 5%%, from 1 to 1,000)")
    add("--max-length", type=_positive, default=1000, metavar="N", help="drop pairs over N tokens (default: 1000)")
    add("--max-ratio", type=float, default=4, metavar="R", help="drop pairs R times out of proportion (default: 4)")

    add = parser.add_argument_group("vocabulary").add_argument
    add("--encoder", metavar="NAME", help="a Hugging Face encoder, by name or folder, that will read the source")
    add("--segmentation", choices=["sentencepiece", "bpe", "word", "stem-suffix"], default="sentencepiece")
    add("--vocabulary-size", type=_positive, metavar="N", help="sentencepiece: pieces (default: fitted to the corpus)")
    add("--merges", type=_positive, metavar="N", help="bpe: merges for each language (default: fitted to the corpus)")
    add("--max-source-vocabulary", type=_positive, metavar="N", help="not sentencepiece: keep the N commonest pieces")
    add("--max-target-vocabulary", type=_positive, metavar="N", help="the same for the target")
    add("--suffixes", type=Path, metavar="FILE", help="stem-suffix: the suffixes, one a line, in place of Morfessor")
    add("--vocabulary-from", type=Path, metavar="FOLDER", help="reuse the vocabulary of a model or data folder")


def run(args: argparse.Namespace) -> None:
    from fairseq_xlnmt.corpus.lines import read_text_lines
    from fairseq_xlnmt.corpus.selection import Limits
    from fairseq_xlnmt.text.learning import PipelineOptions
    from fairseq_xlnmt.workflows.prepare import prepare

    directions = _directions(args)
    if not args.max_ratio > 1:
        raise UserError(f"--max-ratio must be above 1, not {args.max_ratio}; `inf` keeps every pair")
    suffixes = tuple(filter(None, map(str.strip, read_text_lines(args.suffixes)))) if args.suffixes else ()
    if args.suffixes and not suffixes:
        raise UserError(f"{args.suffixes} is empty; list one suffix a line")
    options = PipelineOptions(
        segmentation=args.segmentation,
        encoder=args.encoder,
        vocabulary_size=args.vocabulary_size,
        merges=args.merges,
        max_source_vocabulary=args.max_source_vocabulary,
        max_target_vocabulary=args.max_target_vocabulary,
        suffixes=suffixes,
    )
    report = prepare(
        directions,
        args.train,
        args.out,
        valid=args.valid,
        test=args.test,
        synthetic=args.synthetic,
        options=options,
        limits=Limits(args.max_length, args.max_ratio, args.max_pairs, args.held_out),
        vocabulary_from=args.vocabulary_from,
    )
    _print(report)
    print(f"Wrote {args.out}")


def _directions(args: argparse.Namespace) -> list[tuple[str, str]]:
    from fairseq_xlnmt.text.languages import parse_language

    if args.pairs and not (args.src or args.tgt):
        tags = [pair.strip().split("-") for pair in args.pairs.split(",") if pair.strip()]
    elif args.src and args.tgt and not args.pairs:
        tags = [[args.src, args.tgt]]
    else:
        raise UserError("give either --src and --tgt, or --pairs")
    if not tags or any(len(pair) != 2 for pair in tags):
        raise UserError(f"cannot read --pairs {args.pairs}; write en-de,de-en, with any region as in en-pt_BR")
    directions = list(dict.fromkeys((parse_language(source), parse_language(target)) for source, target in tags))
    for source, target in directions:
        if source == target:
            raise UserError(f"the source and the target are both {source}; give two different languages")
    return directions


def _print(report: dict[str, Any]) -> None:
    from fairseq_xlnmt.corpus.cleaning import REASONS

    for entry in report["read"]:
        strays = f", keeping {count:,} stray Menksoft characters" if (count := entry["menksoft_characters"]) else ""
        print(f"Read {entry['pairs']:,} {entry['direction']} pairs from {entry['corpus']}{strays}")
    for split, sizes in report["splits"].items():
        for direction, size in sizes.items():
            line = f"{split:5} {direction}: {size:,} pair{'s' * (size != 1)}"
            if direction in report["drawn"].get(split, ()):
                line += ", drawn from the training pairs"
            if split == "train" and report["synthetic"][direction]:
                line += f", {report['synthetic'][direction]:,} of them back-translated"
            if dropped := report["dropped"][split][direction]:
                line += "; dropped " + ", ".join(f"{count:,} {REASONS[reason]}" for reason, count in dropped.items())
            for language, tokens in report["tokens"][split][direction].items():
                if tokens["unknown"]:
                    line += f"; {tokens['unknown'] / tokens['total']:.1%} of {language} tokens unknown"
            print(line)
    print("Vocabulary: " + ", ".join(f"{language} {size:,}" for language, size in report["vocabulary"].items()))
    if encoder := report.get("encoder"):
        share = encoder["share_of_lines"]["train"]
        print(
            f"{encoder['name']} would lose a character in {share['unknown_to_encoder']:.1%} of training lines; "
            f"none is lost: {share['folded']:.1%} have an equivalent, {share['added_pieces']:.1%} a new trainable piece"
        )
