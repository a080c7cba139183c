"""Two corpora that share a third language, joined into one of their other two."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fairseq_xlnmt.corpus.columns import CONTEXT, Columns, Row, read_rows
from fairseq_xlnmt.corpus.data_folder import Direction

_QUOTES = re.compile("[\"'“”‘’]")


def shared_language(left: Columns, right: Columns) -> str | None:
    shared = [language for language in left.languages if language in right.languages]
    return "en" if "en" in shared else next(iter(shared), None)


def _digest(key: list[str]) -> int:
    # Spreadsheets eat quotation marks, so two exports of one text often differ in those alone.
    return hash(_QUOTES.sub("", "\n".join(key)))


def join(left: Columns, right: Columns, pivot: str, direction: Direction) -> Iterator[Row]:
    """Pairs whose `pivot` text is the same, in the order of `left`, which has the source.

    Where a pivot text comes several times, its first translation on the left meets its first on
    the right, its second the second, and so on round. That keeps parallel documents aligned, and
    never gives more pairs than `left` has rows.
    """
    keys = [pivot, CONTEXT] if CONTEXT in left.files and CONTEXT in right.files else [pivot]
    source, target = direction

    def paths(corpus: Columns, language: str) -> list[Path]:
        return [corpus.files[name][0] for name in (language, *keys)]

    # Only hashes and file offsets are held, so memory does not depend on the sentences' length.
    offsets: dict[int, list[int]] = {}
    offset = 0
    for text, *key in read_rows(paths(right, target)):
        if text and key[0]:
            offsets.setdefault(_digest(key), []).append(offset)
        offset += len(text.encode()) + 1

    met: Counter[int] = Counter()
    with right.files[target][0].open("rb", buffering=1024) as targets:
        for text, *key in read_rows(paths(left, source)):
            if text and (found := offsets.get(digest := _digest(key))):
                targets.seek(found[met[digest] % len(found)])
                if len(found) > 1:
                    met[digest] += 1
                yield text, targets.readline()[:-1].decode()
