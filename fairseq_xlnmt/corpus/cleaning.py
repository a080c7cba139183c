"""Which pairs are fit to train on. Every dropped pair is counted under its reason."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median

from fairseq_xlnmt.corpus.columns import Row
from fairseq_xlnmt.corpus.data_folder import Direction

REASONS = {
    "empty": "with an empty side",
    "duplicate": "duplicated",
    "too_long": "too long",
    "ratio": "badly proportioned",
    "held_out": "repeating a held-out sentence",
    "max_pairs": "beyond --max-pairs",
}
# Added to both lengths, since a short pair can be far out of proportion and right: 是 is "Ya, saya setuju".
_SLACK_BYTES = 15


def fingerprint(sentence: str) -> str:
    """What is left of a sentence when case and spacing do not count."""
    return sentence.casefold().replace(" ", "")


class HeldOut:
    """The sentences that training must not see, by language."""

    def __init__(self, multilingual: bool) -> None:
        self.multilingual = multilingual
        self.sentences: dict[str, set[str]] = defaultdict(set)

    def add(self, rows: Iterable[Row], direction: Direction) -> None:
        for source, *references in rows:
            self.sentences[direction[0]].add(fingerprint(source))
            self.sentences[direction[1]].update(map(fingerprint, references))

    def exclude(
        self, rows: Iterable[Row], direction: Direction, dropped: Counter[str], synthetic: bool = False
    ) -> Iterator[Row]:
        """Drop the rows that repeat a held-out source.

        A repeated target counts too where it gives the pair away: when another direction could
        reverse or bridge it, or when it was back-translated.
        """
        sources, targets = (self.sentences[language] for language in direction)
        both = self.multilingual or synthetic
        for row in rows:
            if fingerprint(row[0]) in sources or (both and fingerprint(row[1]) in targets):
                dropped["held_out"] += 1
            else:
                yield row


def drop_empty(rows: Iterable[Row], dropped: Counter[str]) -> Iterator[Row]:
    for row in rows:
        if row[0] and row[1]:
            yield row
        else:
            dropped["empty"] += 1


def drop_duplicates(rows: Iterable[Row], dropped: Counter[str]) -> Iterator[Row]:
    # 64-bit hashes in place of the text: among ten million pairs, two collide once in 400,000 runs.
    seen: set[int] = set()
    for row in rows:
        if (key := hash(row)) in seen:
            dropped["duplicate"] += 1
        else:
            seen.add(key)
            yield row


def drop_misshapen(rows: Iterable[Row], max_characters: int, max_ratio: float, dropped: Counter[str]) -> Iterator[Row]:
    """Drop overlong pairs, and those in which one side has `max_ratio` times the bytes that the other calls for.

    What it calls for is anything between an equal length, as for a name or an address, and the
    corpus's own median proportion, which makes the rule the same for every pair of scripts.
    """
    rows = iter(rows)
    sample = list(islice(rows, 5000))
    usual = median(len(row[1].encode()) / len(row[0].encode()) for row in sample) if sample else 1.0
    lowest, highest = min(usual, 1.0) / max_ratio, max(usual, 1.0) * max_ratio
    for row in chain(sample, rows):
        source, target = row
        if len(source) > max_characters or len(target) > max_characters:
            dropped["too_long"] += 1
        elif lowest <= (len(target.encode()) + _SLACK_BYTES) / (len(source.encode()) + _SLACK_BYTES) <= highest:
            yield row
        else:
            dropped["ratio"] += 1
