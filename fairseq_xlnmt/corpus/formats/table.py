"""Rows of cells, from delimited text or a worksheet: finding the header and the columns that hold the languages."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise

from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.recognition import (
    assign_languages,
    is_traditional_chinese,
    language_of_heading,
    languages_in_name,
    role_of_heading,
)
from fairseq_xlnmt.errors import UserError

SAMPLE_ROWS = 200
MAX_CELLS = 1000
_TITLE_ROWS = 10
_LABEL = re.compile(r"[\W\d_]*|(?=\D*\d)[\w.:/#-]+|https?://\S+", re.ASCII)

NumberedRow = tuple[int, list[str]]


class UnknownColumnsError(UserError):
    """Nothing shows which columns of a table hold the languages."""


@dataclass
class Layout:
    start: int  # the first row of pairs, in the sample
    width: int
    languages: dict[int, str] = field(default_factory=dict)  # by column
    tagged: dict[int, int] = field(default_factory=dict)  # column -> the column that has its language tag


def read_table(
    rows: Iterable[NumberedRow], source: SourceFile, name: str, *, delimited: bool, by_order: bool = True
) -> Iterator[Unit]:
    filled = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(islice(filled, SAMPLE_ROWS))
    cells = [row[:MAX_CELLS] for _, row in sample]
    layout = find_header(cells, source) or _without_header(cells, source, by_order)
    if not layout or len(layout.languages) + len(layout.tagged) < 2:
        raise UnknownColumnsError(
            f"{name}: cannot tell which columns hold {' and '.join(source.wanted)}; "
            f"put a header row above them, such as {','.join(source.wanted)}"
        )
    header = cells[layout.start - 1] if layout.start else None
    for number, row in chain(sample[layout.start :], filled):
        if len(row) < layout.width:
            row = row + [""] * (layout.width - len(row))
        elif delimited and len(row) > layout.width and any(map(str.strip, row[layout.width :])):
            raise UserError(
                f"{name}, line {number}: {len(row)} cells where the other rows have {layout.width}; "
                "remove the stray separator, or put that cell in quotation marks"
            )
        if row != header:  # files that were joined end to end repeat it
            unit = [(language, row[column]) for column, language in layout.languages.items()]
            unit += [(tag, row[column]) for column, at in layout.tagged.items() if (tag := source.language(row[at]))]
            yield unit


def find_header(rows: Sequence[list[str]], source: SourceFile) -> Layout | None:
    full_rows = [(index, row[:MAX_CELLS]) for index, row in enumerate(rows[:_TITLE_ROWS]) if _count_filled(row) >= 2]
    for index, row in full_rows:
        named = {at: language for at, cell in enumerate(row) if (language := language_of_heading(cell, source.wanted))}
        roles = {role: at for at, cell in reversed(list(enumerate(row))) if (role := role_of_heading(cell))}
        languages = set(named.values())
        # Below another full row it may be data, such as a glossary's `to,de`, and needs more to count.
        if len(languages if index == full_rows[0][0] else languages & {*source.wanted, "en"}) >= 2:
            return Layout(index + 1, len(row), _best_columns(row, named))
        if len(roles) == len(named) == 1:  # such as `原文,马来文`
            roles.setdefault("target" if "source" in roles else "source", *named)
        if len(roles) == 2:
            return _by_roles(row, rows[index + 1 :], roles, Layout(index + 1, len(row)), source)
    return None


def _best_columns(header: list[str], named: dict[int, str]) -> dict[int, str]:
    """For each language its plainest heading: `Malay`, not `Malay notes`. `Malay 1` and `Malay 2` are references."""
    stems = {at: re.sub(r"[\W\d_]", "", header[at]).casefold() for at in named}
    best: dict[str, str] = {}
    for at in sorted(named, key=lambda at: (is_traditional_chinese(header[at]), len(stems[at]))):
        best.setdefault(named[at], stems[at])
    return {at: language for at, language in named.items() if stems[at] == best[language]}


def _by_roles(
    header: list[str], rows: Sequence[list[str]], roles: dict[str, int], layout: Layout, source: SourceFile
) -> Layout:
    for at, heading in enumerate(header):
        rest, found = re.subn(r"(?i)lang(uage)?|locale", "", heading)
        if found and (role := role_of_heading(rest)) and all(map(source.language, _column(rows, at))):
            layout.tagged[roles[role]] = at
    if len(layout.tagged) < 2:
        layout.tagged = {}
        layout.languages = _by_text(rows, [roles["source"], roles["target"]], source, by_order=True)
    return layout


def _without_header(rows: Sequence[list[str]], source: SourceFile, by_order: bool) -> Layout | None:
    full = [row for row in rows if _count_filled(row) >= 2]
    if not full or 2 * len(full) < len(rows) - _TITLE_ROWS:
        return None
    width = Counter(map(len, full)).most_common(1)[0][0]
    columns = [at for at in range(width) if 2 * len(_column(full, at)) > len(full)]
    labels = [at for at in columns if all(map(_LABEL.fullmatch, _column(full[1:], at)))] if len(full) > 1 else []
    start = next(index for index, row in enumerate(rows) if _count_filled(row) >= 2)
    if len(columns) > 2 or any(_counts_up(_column(full[1:], at)) for at in labels):
        columns = [at for at in columns if at not in labels]
        # A word above a column of numbers is a heading, though its row names no language that we know.
        start += any(not _LABEL.fullmatch(cell) for at in labels for cell in _column(full[:1], at))
    return Layout(start, width, _by_text(full, columns, source, by_order))


def _counts_up(cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    return len(numbers) > 2 and all(following == number + 1 for number, following in pairwise(numbers))


def _by_text(rows: Sequence[list[str]], columns: list[int], source: SourceFile, by_order: bool) -> dict[int, str]:
    in_name = languages_in_name(source.path, source.wanted)
    expected = in_name if len(in_name) == len(columns) else source.wanted
    languages = assign_languages([_column(rows, at) for at in columns[:20]], expected, by_order) or []
    return {at: language for at, language in zip(columns, languages, strict=False) if language}


def _column(rows: Sequence[list[str]], at: int) -> list[str]:
    return [cell for row in rows if at < len(row) and (cell := row[at].strip())]


def _count_filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
