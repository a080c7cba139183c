"""JSON Lines in Hugging Face's layout, `{"translation": {"zh": ..., "ms": ...}}`, or with the languages at the top."""

import json
from collections.abc import Iterator

from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.recognition import language_of_heading
from fairseq_xlnmt.errors import UserError


def read_json_lines(source: SourceFile) -> Iterator[Unit]:
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            try:
                value = json.loads(line, strict=False, parse_int=str, parse_float=str)
                units = [_unit(record, source) for record in (value if isinstance(value, list) else [value])]
            except (ValueError, RecursionError) as error:
                raise UserError(
                    f'{source.path}, line {number}: {error}; write one {{"translation": {{...}}}} object a line'
                ) from error
            yield from units


def _unit(record: object, source: SourceFile) -> Unit:
    texts = record.get("translation", record) if isinstance(record, dict) else None
    if not isinstance(texts, dict):
        raise ValueError("no object of texts by language")
    items = texts.items()
    if isinstance(texts.get("language"), list):  # Hugging Face's TranslationVariableLanguages
        items = zip(texts["language"], texts.get("translation") or (), strict=True)  # type: ignore[assignment]
    unit = []
    for key, value in items:
        if language := language_of_heading(str(key), source.wanted):
            for text in value if isinstance(value, list) else [value or ""]:
                if not isinstance(text, str):
                    raise ValueError(f"{key} is not text")
                text.encode()  # JSON can spell half a surrogate pair, which no file can hold
                unit.append((language, text))
    return unit
