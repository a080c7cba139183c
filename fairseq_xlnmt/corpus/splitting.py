"""Drawing held-out pairs, and thinning a corpus, so that the same input always gives the same split."""

import heapq
import random
import zlib
from collections.abc import Iterable, Iterator

from fairseq_xlnmt.corpus.cleaning import HeldOut, fingerprint
from fairseq_xlnmt.corpus.columns import Row
from fairseq_xlnmt.corpus.data_folder import Direction


def held_out_size(pairs: int) -> int:
    return min(max(pairs // 20, 1), 1000)


def draw(rows: Iterable[Row], direction: Direction, size: int, same: HeldOut, other: HeldOut) -> list[Row]:
    """Up to `size` rows with different sources, in the order read.

    Rows with a sentence that the `same` split already holds in another direction come first, so
    that a multi-way corpus gives up each sentence once. None has a sentence of the `other` split.
    """
    same_sources, same_targets = (same.sentences[language] for language in direction)
    other_sources, other_targets = (other.sentences[language] for language in direction)

    def ranked() -> Iterator[tuple[int, int, int, Row]]:
        for position, row in enumerate(rows):
            source = fingerprint(row[0])
            target = fingerprint(row[1]) if same.multilingual else ""
            if source not in other_sources and target not in other_targets:
                yield (
                    (source not in same_sources) + (target not in same_targets),
                    zlib.crc32(source.encode()),
                    position,
                    row,
                )

    chosen: dict[str, tuple[int, Row]] = {}
    for *_, position, row in heapq.nsmallest(10 * size, ranked()):
        if len(chosen) < size:
            chosen.setdefault(fingerprint(row[0]), (position, row))
    return [row for _, row in sorted(chosen.values())]


def thin(rows: Iterable[Row], total: int, size: int) -> Iterator[Row]:
    """`size` of the `total` rows, from all over the corpus, in their order."""
    kept = set(random.Random(1).sample(range(total), size))
    return (row for position, row in enumerate(rows) if position in kept)
