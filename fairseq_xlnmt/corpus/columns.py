"""A corpus after reading: normalised, line-aligned scratch files, one for each language and reference."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from fairseq_xlnmt.corpus.data_folder import Direction
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.languages import normalize

MAX_COLUMNS = 200
# A catalogue's column that tells two messages with one wording apart. No language has this name.
CONTEXT = "#context"

Row = tuple[str, ...]  # source, target, further references
Unit = Sequence[tuple[str, str]]  # (language, text); a language that comes again is a further reference


@dataclass
class Columns:
    name: str
    files: dict[str, list[Path]] = field(default_factory=dict)
    origins: dict[Path, Path] = field(default_factory=dict)  # the user's file behind each of ours, if it has its own

    @property
    def languages(self) -> list[str]:
        return [language for language in self.files if language != CONTEXT]

    def has(self, direction: Direction) -> bool:
        return all(language in self.files for language in direction)

    def rows(self, direction: Direction) -> Iterator[Row]:
        source, target = direction
        return read_rows([self.files[source][0], *self.files[target]])


def with_progress[T](items: Iterable[T], description: str) -> Iterable[T]:
    bar = tqdm(items, description, unit=" lines", leave=False, disable=None, delay=0.5)
    return items if bar.disable else bar


def stream_lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        while lines := file.readlines(1 << 20):
            yield from [line[:-1] for line in lines]


def read_rows(paths: Sequence[Path]) -> Iterator[Row]:
    return zip(*map(stream_lines, paths), strict=False)  # they may differ in blank lines at the end


def scratch_file(scratch: Path) -> TextIO:
    return tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="\n", dir=scratch, delete=False)  # type: ignore[return-value]


def store_lines(lines: Iterable[str], scratch: Path) -> tuple[Path, int, int]:
    """Write lines to a new file. Returns it, their number, and their number less the blank ones at the end."""
    written = filled = 0
    with scratch_file(scratch) as file:
        for batch in batched(lines, 1000):
            text = "\n".join(batch)
            file.write(text + "\n")
            written += len(batch)
            if any(batch):
                filled = written - (len(text) - len(text.rstrip("\n")))
    return Path(file.name), written, filled


@dataclass(frozen=True)
class StoredRows:
    """Rows on disk, which can be read any number of times."""

    paths: list[Path]
    count: int

    @classmethod
    def store(cls, rows: Iterable[Row], width: int, scratch: Path) -> "StoredRows":
        count = 0
        with ExitStack() as stack:
            files = [stack.enter_context(scratch_file(scratch)) for _ in range(width)]
            for batch in batched(rows, 1000):
                count += len(batch)
                for file, lines in zip(files, zip(*batch, strict=True), strict=True):
                    file.write("\n".join(lines) + "\n")
        return cls([Path(file.name) for file in files], count)

    def __iter__(self) -> Iterator[Row]:
        return read_rows(self.paths)


def store_units(name: str, units: Iterable[Unit], scratch: Path) -> Columns:
    """Spread units over columns, with a blank line wherever a unit lacks a language."""
    columns = Columns(name)
    files: dict[tuple[str, int], TextIO] = {}
    with ExitStack() as stack:
        for number, unit in enumerate(with_progress(units, f"reading {name}")):
            cells: dict[tuple[str, int], str] = {}
            for language, text in unit:
                reference = 0
                while (language, reference) in cells:
                    reference += 1
                cells[language, reference] = normalize(text)
                if (language, reference) not in files:
                    if len(files) == MAX_COLUMNS:
                        raise UserError(f"{name} has over {MAX_COLUMNS} languages and references; export fewer")
                    file = files[language, reference] = stack.enter_context(scratch_file(scratch))
                    file.write("\n" * number)
                    columns.files.setdefault(language, []).append(Path(file.name))
            for key, file in files.items():
                file.write(cells.get(key, "") + "\n")
    return columns
