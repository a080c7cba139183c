"""From the corpora that were read to clean training, validation and test pairs that do not overlap."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_xlnmt.corpus.cleaning import REASONS, HeldOut, drop_duplicates, drop_empty, drop_misshapen
from fairseq_xlnmt.corpus.columns import Row, StoredRows, with_progress
from fairseq_xlnmt.corpus.data_folder import Direction, direction_name
from fairseq_xlnmt.corpus.reading import Corpus
from fairseq_xlnmt.corpus.splitting import draw, held_out_size, thin
from fairseq_xlnmt.errors import UserError

HELD_OUT_SPLITS = ("valid", "test")


@dataclass(frozen=True)
class Limits:
    max_tokens: int = 1000  # fairseq's models have 1,024 positions
    max_ratio: float = 4.0
    max_pairs: int | None = None  # for each direction, not counting synthetic pairs
    held_out: int | None = None  # the size of a split that is drawn

    @property
    def max_characters(self) -> int:
        """More than `max_tokens` tokens could spell; it keeps such lines from the subword learner."""
        return 20 * self.max_tokens


class Selection:
    """`corpora` has `train`, and may have `valid`, `test` and `synthetic`. A held-out split that it lacks is drawn."""

    def __init__(
        self, corpora: Mapping[str, Mapping[Direction, Sequence[Corpus]]], limits: Limits, scratch: Path
    ) -> None:
        self._corpora, self._limits, self._scratch = corpora, limits, scratch
        self.directions = list(corpora["train"])
        self.splits: dict[tuple[str, Direction], StoredRows] = {}
        self.synthetic: dict[Direction, StoredRows] = {}
        self._read: list[dict[str, Any]] = []
        self._dropped: dict[tuple[str, Direction], Counter[str]] = defaultdict(Counter)
        self._drawn: list[tuple[str, Direction]] = []
        self._held_out = HeldOut(multilingual=len(self.directions) > 1)

        missing = [
            (split, direction)
            for split in HELD_OUT_SPLITS
            for direction in self.directions
            if not self._take_held_out(split, direction)
        ]
        for direction in self.directions:
            self.splits["train", direction] = self._clean("train", direction)
        if missing:
            self._draw(missing)
        for direction in self.directions:
            self._thin(direction)
            if corpora.get("synthetic", {}).get(direction):
                self.synthetic[direction] = self._clean("synthetic", direction)

    def report(self) -> dict[str, Any]:
        dropped: dict[str, dict[str, dict[str, int]]] = defaultdict(dict)
        for (split, direction), reasons in self._dropped.items():
            dropped[split][direction_name(direction)] = dict(reasons)
        drawn = {split: [direction_name(d) for s, d in self._drawn if s == split] for split in HELD_OUT_SPLITS}
        return {"read": self._read, "dropped": dict(dropped), "drawn": drawn}

    def _rows(self, split: str, direction: Direction, corpus: Corpus) -> Iterator[Row]:
        total = 0
        for row in with_progress(corpus.rows(), f"cleaning {corpus.name}"):
            total += 1
            yield row
        if not total:
            raise UserError(f"{corpus.name} gives no {direction_name(direction)} pairs; check it, or leave it out")
        name = corpus.name.encode(errors="replace").decode()  # a file's name need not be UTF-8, but the report is
        entry = {"split": split, "direction": direction_name(direction), "corpus": name, "pairs": total}
        self._read.append(entry | {"menksoft_characters": corpus.menksoft_characters})

    def _take_held_out(self, split: str, direction: Direction) -> bool:
        if not (corpora := self._corpora.get(split, {}).get(direction)):
            return False
        width = 1 + max(corpus.references for corpus in corpora)
        rows = (row for corpus in corpora for row in self._rows(split, direction, corpus))
        # No score changes when the first reference stands in for a missing one.
        filled = (
            tuple(text or row[1] for text in row) + row[1:2] * (width - len(row))
            for row in drop_empty(rows, self._dropped[split, direction])
        )
        self._keep(split, direction, filled, width)
        self._held_out.add(self.splits[split, direction], direction)
        return True

    def _clean(self, split: str, direction: Direction) -> StoredRows:
        dropped = self._dropped["train", direction]
        corpora = self._corpora[split][direction]
        if not corpora:
            raise UserError(
                f"no training corpus has {direction_name(direction)} pairs; add one, or drop that direction"
            )

        def cleaned(corpus: Corpus) -> Iterator[Row]:
            rows = drop_empty((row[:2] for row in self._rows(split, direction, corpus)), dropped)
            return drop_misshapen(rows, self._limits.max_characters, self._limits.max_ratio, dropped)

        rows = drop_duplicates((row for corpus in corpora for row in cleaned(corpus)), dropped)
        return StoredRows.store(
            self._held_out.exclude(rows, direction, dropped, split == "synthetic"), 2, self._scratch
        )

    def _draw(self, missing: Sequence[tuple[str, Direction]]) -> None:
        taken = {split: HeldOut(self._held_out.multilingual) for split in HELD_OUT_SPLITS}
        for (split, direction), rows in self.splits.items():
            if split in taken:
                taken[split].add(rows, direction)
        for split, direction in missing:
            train = self.splits["train", direction]
            size = self._limits.held_out or held_out_size(min(train.count, self._limits.max_pairs or train.count))
            other = taken["test" if split == "valid" else "valid"]
            chosen = draw(train, direction, size, taken[split], other)
            self._keep(split, direction, chosen)
            self._drawn.append((split, direction))
            for held_out in (taken[split], self._held_out):
                held_out.add(chosen, direction)
        for direction in self.directions:
            dropped = self._dropped["train", direction]
            self._keep("train", direction, self._held_out.exclude(self.splits["train", direction], direction, dropped))
            # These were moved, not dropped.
            dropped["held_out"] -= sum(self.splits[key].count for key in missing if key[1] == direction)

    def _thin(self, direction: Direction) -> None:
        train, size = self.splits["train", direction], self._limits.max_pairs
        if size and train.count > size:
            self._dropped["train", direction]["max_pairs"] = train.count - size
            self._keep("train", direction, thin(train, train.count, size))
        self._check("train", direction)

    def _keep(self, split: str, direction: Direction, rows: Iterable[Row], width: int = 2) -> None:
        self.splits[split, direction] = StoredRows.store(rows, width, self._scratch)
        self._check(split, direction)

    def _check(self, split: str, direction: Direction) -> None:
        if not self.splits[split, direction].count:
            reasons = self._dropped[split, direction] or self._dropped["train", direction]
            why = ", ".join(f"{count} {REASONS[reason]}" for reason, count in reasons.items())
            raise UserError(
                f"no {direction_name(direction)} pairs are left for the {split} split{f' ({why})' if why else ''}; "
                "give more pairs, and --valid and --test sets that differ from them"
            )
