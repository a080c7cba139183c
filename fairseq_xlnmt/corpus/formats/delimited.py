"""TSV and CSV, with any usual separator, quoted or not."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from fairseq_xlnmt.corpus.archives import plain_name
from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.formats.table import SAMPLE_ROWS, NumberedRow, find_header, read_table
from fairseq_xlnmt.corpus.lines import MAX_LINE_CHARACTERS
from fairseq_xlnmt.errors import UserError

# The earlier wins a tie, being rarer in text.
_SEPARATORS = ("\t", "|||", ";", ",", "|")


def read_delimited(source: SourceFile) -> Iterator[Unit]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    separator = _separator(source)
    if _is_quoted(source, separator):
        rows = _quoted_rows(source.lines(), separator)
    else:
        rows = enumerate((line.split(separator) for line in source.lines()), 1)
    return read_table(rows, source, str(source.path), delimited=True)


def _separator(source: SourceFile) -> str:
    lines = list(islice(filter(str.strip, source.lines()), SAMPLE_ROWS))
    # Separators inside a quoted cell, and the cell's own line breaks, say nothing of the table's shape.
    masked = re.sub(r'(?<![^\n\t;,| ])"(?:[^"\t]|""){0,2000}"(?![^\n\t;,|])', "text", "\n".join(lines)).split("\n")
    for separator in _SEPARATORS:
        if find_header([[cell.strip('" ') for cell in line.split(separator)] for line in lines], source):
            return separator

    def regularity(separator: str) -> float:
        widths = Counter(line.count(separator) for line in masked if separator in line)
        # A tab is hardly ever text, so it need not come equally often in every line.
        return widths.total() * 1.5 if separator == "\t" else max(widths.values(), default=0)

    best = max(_SEPARATORS, key=regularity)
    # Prose has commas and semicolons too, but only a table has as many in nearly every line.
    named_csv = plain_name(source.path).suffix.lower() == ".csv"
    if regularity(best) <= (0 if named_csv else 0.75 * len(masked)):
        raise UserError(
            f"{source.path} has no columns; for one file a language, give their common prefix, or both as SOURCE,TARGET"
        )
    return best


def _quoted_rows(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    reader = csv.reader(
        (line.replace("\r", " ") + "\n" for line in lines), delimiter=separator, strict=True, skipinitialspace=True
    )
    return ((reader.line_num, row) for row in reader)


def _is_quoted(source: SourceFile, separator: str) -> bool:
    """Whether the whole file is quoted as a spreadsheet or a CSV library quotes. If not, quotation marks are text."""
    if len(separator) > 1 or not any('"' in block for block in source.blocks()):
        return False
    is_csv = separator in ",;"
    raw: list[str] = []

    def recorded() -> Iterator[str]:
        for line in source.lines():
            raw.append(line)
            yield line

    # For each mark that makes some writers quote a cell: the quoted cells that have it, and the bare ones.
    bare_marks: set[str] = set()
    quoted_marks: set[frozenset[str]] = set()
    escapes = bare_text = bare_quote = False
    number = width = merged_width = 0
    try:
        for number, row in _quoted_rows(recorded(), separator):  # noqa: B007
            text, at = "\n".join(raw), 0
            if len(raw) == 1:
                width = max(width, len(row))
            else:
                merged_width = max(merged_width, len(row))
            raw.clear()
            for cell in () if is_csv else row:
                while text.startswith(" ", at):
                    at += 1
                if text.startswith('"', at):
                    if "\n" in cell and separator in cell:
                        return False
                    escapes = escapes or any(mark in cell for mark in ('"', "\n", separator))
                    quoted_marks.add(frozenset(mark for mark in ",;" if mark in cell))
                    at += cell.count('"') + 2
                else:
                    bare_marks.update(mark for mark in ",;" if mark in cell)
                    bare_text = bare_text or any(map(str.isalpha, cell))
                    bare_quote = bare_quote or '"' in cell
                at += len(cell) + 1
    except csv.Error as error:
        if is_csv and len({line.count(separator) for line in source.lines() if separator in line}) > 1:
            raise UserError(
                f"{source.path}, line {number + 1}: a quotation mark is out of place ({error}); "
                "double it inside a quoted cell, or save the file again from a spreadsheet"
            ) from error
        return False
    if is_csv:
        return True
    if bare_quote or merged_width > width > 0:
        return False
    return escapes or not bare_text or all(marks - bare_marks for marks in quoted_marks)
