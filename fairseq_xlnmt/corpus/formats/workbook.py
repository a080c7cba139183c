"""Excel workbooks. Every visible sheet that holds pairs is read."""

import logging
import warnings
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.formats.table import MAX_CELLS, NumberedRow, UnknownColumnsError, read_table
from fairseq_xlnmt.errors import UserError

MAX_SHEET_ROWS = 1_048_576  # Excel's own


def read_workbook(source: SourceFile) -> Iterator[Unit]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
            book = openpyxl.load_workbook(source.file, read_only=True, data_only=True, keep_links=False)
            yield from _read_sheets([sheet for sheet in book.worksheets if sheet.sheet_state == "visible"], source)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise UserError(f"{source.path} is not a sound Excel workbook ({error}); save it again as .xlsx") from error


def _read_sheets(sheets: list[Any], source: SourceFile) -> Iterator[Unit]:
    filled = [sheet for sheet in sheets if any(_rows(sheet))]
    skipped = []
    for sheet in filled:
        name = f"{source.path}, sheet {sheet.title}"
        try:
            # Among several sheets, two columns of text may well be notes, so their order alone is not trusted.
            yield from read_table(_rows(sheet), source, name, delimited=False, by_order=len(filled) == 1)
        except UnknownColumnsError as error:
            skipped.append(error)
    if skipped and len(skipped) == len(filled):
        raise skipped[0]
    for problem in skipped:
        logging.getLogger(__name__).warning("skipped %s", problem)


def _rows(sheet: Any) -> Iterator[NumberedRow]:
    sheet.reset_dimensions()  # some writers record a wrong size, and rows beyond it would be lost
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_SHEET_ROWS:
            raise ValueError(f"over {MAX_SHEET_ROWS:,} rows")
        cells = ["" if value is None else unescape(str(value)) for value in row[:MAX_CELLS]]
        if any(cells):
            yield number, cells
