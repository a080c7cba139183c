"""Gather an unpacked CWMT or CCMT Mongolian-Chinese distribution into OUT/{train,valid,test}.{mn,zh}.

The distribution is licensed to participants, and its layout changes from year to year. So files
are recognised by their script, paired by their names, and put in a split by words in their paths.
"""

import argparse
import re
import sys
import tempfile
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from fairseq_xlnmt.corpus.columns import Row
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.corpus.reading import read_corpora
from fairseq_xlnmt.corpus.recognition import identify
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import write_lines

DIRECTION = ("mn", "zh")
SPLIT_WORDS = {"train": r"train|训练", "valid": r"dev|valid|开发", "test": r"(?<![a-z])(test|tst)|测试"}
NOT_TEXT = re.compile(r"readme|licen[cs]e|说明|协议|^\.|\.(pdf|docx?|xlsx?|dtd|zip|rar|7z|tar|tgz|exe)$", re.IGNORECASE)


def language_of(path: Path) -> str | None:
    lines = [re.sub("<[^<>]*>", "", line) for line in islice(read_text_lines(path, DIRECTION), 200)]
    guess = identify(lines)
    return next((language for language in DIRECTION if language in guess), None)


def split_of(path: Path) -> str:
    """The split that the innermost telling part of the path names."""
    for part in reversed(path.parts):
        for split, words in SPLIT_WORDS.items():
            if re.search(words, part.lower()):
                return split
    return "train"


def find_corpora(root: Path) -> dict[Path, list[Path]]:
    """Each Mongolian file, with the Chinese files of its folder whose names are most like its own."""
    files = sorted(path for path in root.rglob("*") if path.is_file() and not NOT_TEXT.search(path.name))
    languages = {path: language_of(path) for path in files}
    corpora: dict[Path, list[Path]] = {path: [] for path in files if languages[path] == "mn"}
    for path in files:
        beside = [source for source in corpora if source.parent == path.parent]
        if languages[path] == "zh" and beside:
            corpora[max(beside, key=lambda source: SequenceMatcher(None, source.name, path.name).ratio())].append(path)
        elif path not in corpora:
            print(f"skipped {path}: not Mongolian, nor Chinese beside Mongolian", file=sys.stderr)
    return corpora


def gather(root: Path, out: Path) -> None:
    splits: dict[str, list[Row]] = {}
    for source, targets in find_corpora(root).items():
        if not targets:
            print(f"skipped {source}: no Chinese file beside it", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            (corpus,) = read_corpora([",".join(map(str, [source, *targets]))], [DIRECTION], Path(scratch))[DIRECTION]
            rows = list(corpus.rows())
        split = split_of(source.relative_to(root))
        splits.setdefault(split, []).extend(row[:2] if split == "train" else row for row in rows)
        print(f"{split}: {len(rows):,} pairs from {source} and {', '.join(path.name for path in targets)}")
    if not splits:
        raise UserError(f"{root} has no Mongolian file with a Chinese one beside it; unpack the distribution there")
    for split, rows in splits.items():
        for stale in out.glob(f"{split}.zh.[0-9]"):
            stale.unlink()
        for column, ending in enumerate(["mn", "zh", *(f"zh.{n}" for n in range(1, max(map(len, rows)) - 1))]):
            write_lines(out / f"{split}.{ending}", (row[column] if column < len(row) else "" for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("distribution", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    if args.out.resolve().is_relative_to(args.distribution.resolve()):
        sys.exit(f"{args.out} is inside the distribution, and would be read as part of it; choose another folder")
    try:
        gather(args.distribution, args.out)
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
