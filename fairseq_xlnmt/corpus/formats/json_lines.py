"""JSON Lines, or one JSON array, of Hugging Face's `{"translation": {"zh": ..., "ms": ...}}` or of flat records."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.formats.table import read_table
from fairseq_xlnmt.corpus.recognition import language_of_heading, role_of_heading
from fairseq_xlnmt.errors import UserError

Record = list[tuple[str, str]]  # (key, text); a key comes again for each item of a list


def read_json_lines(source: SourceFile) -> Iterator[Unit]:
    records = _records(source)
    number, first = next(records, (0, []))
    records = chain([(number, first)], records)
    keys = [key for key, _ in first]
    if {"source", "target"} <= set(map(role_of_heading, keys)):  # they name no language, so read it as a table
        rows = ((number, [dict(record).get(key, "") for key in keys]) for number, record in records)
        return read_table(chain([(0, keys)], rows), source, str(source.path), delimited=False)
    return (
        [(language, text) for key, text in record if (language := language_of_heading(key, source.wanted))]
        for _, record in records
    )


def _records(source: SourceFile) -> Iterator[tuple[int, Record]]:
    is_array = next(source.blocks()).lstrip().startswith("[")
    for number, text in enumerate(["\n".join(source.whole_lines())] if is_array else source.lines(), 1):
        try:
            if text.strip():
                value = json.loads(text, strict=False, parse_int=str, parse_float=str)
                yield from ((number, _flatten(item)) for item in (value if is_array else [value]))
        except RecursionError as error:
            raise UserError(f"{source.path}, line {number}: it is nested too deeply to be a corpus") from error
        except (ValueError, TypeError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            raise UserError(
                f"{source.path}, line {line}: {getattr(error, 'msg', error)}; "
                'write one {"translation": {...}} object a line'
            ) from error


def _flatten(item: Any) -> Record:
    if not isinstance(item, dict):
        raise ValueError("not an object")
    texts = item["translation"] if isinstance(item.get("translation"), dict) else item
    if isinstance(texts.get("language"), list):  # Hugging Face's TranslationVariableLanguages
        fields = list(zip(map(str, texts["language"]), texts.get("translation", ()), strict=True))
    else:
        fields = [
            (key, text) for key, value in texts.items() for text in (value if isinstance(value, list) else [value])
        ]
    return [(key, text) for key, text in fields if isinstance(text, str)]
