"""From a file or standard input to a file or standard output: plain text, PO or XLIFF."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from fairseq_xlnmt.corpus.archives import open_unpacked, plain_name
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.documents import po, xliff
from fairseq_xlnmt.runtime.documents.messages import Direction, MessageTranslator
from fairseq_xlnmt.runtime.glossary import load_glossary
from fairseq_xlnmt.runtime.streams import arriving_chunks, chunks, count_lines, open_output
from fairseq_xlnmt.text.translation import Translation

if TYPE_CHECKING:
    from fairseq_xlnmt.runtime.translator import Translator

DOCUMENTS = {"po": po.fill, "xliff": xliff.fill}
MAX_DOCUMENT_BYTES = 100_000_000

_SUFFIXES = dict.fromkeys((".po", ".pot"), "po") | dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff"), "xliff")


def translate_file(
    translator: "Translator",
    source: Path | None,
    destination: Path | None,
    src: str | None = None,
    tgt: str | None = None,
    *,
    format: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """None is standard input or output. `options` are those of `Translator.alternatives`."""
    format = format or (_SUFFIXES.get(plain_name(source).suffix.lower(), "text") if source else "text")
    if format not in ("text", *DOCUMENTS):
        raise UserError(f"unknown format {format!r}; choose from text, {', '.join(DOCUMENTS)}")
    if format != "text" and (as_json or options.pop("nbest", 1) != 1 or not options.get("protect", True)):
        raise UserError(
            "a PO or XLIFF entry holds one translation, with its placeholders; drop --json, --nbest and --no-protect"
        )
    with open_output(destination) as output:
        if format != "text":
            output.write(_translate_document(translator, source, format, src, tgt, options))
            output.flush()
            return
        for text in _translate_text(translator, source, translator.direction(src, tgt), as_json, options):
            output.write(text.encode())
            output.flush()


def _translate_text(
    translator: "Translator", source: Path | None, direction: Direction, as_json: bool, options: dict[str, Any]
) -> Iterator[str]:
    options = options | {"glossary": load_glossary(options.get("glossary"), direction)}
    translator.alternatives([], *direction, **options)  # a bad option is refused before any input is awaited
    number = 0
    for chunk in input_chunks(source, direction[0]):
        rows = []
        for line, found in zip(chunk, translator.alternatives(chunk, *direction, **options), strict=True):
            number += 1
            if as_json:
                rows.append(_json_row(line, found))
            elif options.get("nbest", 1) > 1:
                rows += [f"{number}\t{translation.score:.4f}\t{translation.text}" for translation in found]
            else:
                rows.append(found[0].text)
        yield "".join(f"{row}\n" for row in rows)


def input_chunks(source: Path | None, language: str) -> Iterator[list[str]]:
    if source is None:
        yield from arriving_chunks(sys.stdin.buffer, "standard input")  # type: ignore[arg-type]
    elif source.is_fifo() or source.is_char_device():
        with source.open("rb") as stream:
            yield from arriving_chunks(stream, str(source))
    else:
        yield from _with_progress(chunks(read_text_lines(source, [language])), count_lines(source, language))


def _with_progress(parts: Iterator[list[str]], total: int) -> Iterator[list[str]]:
    with tqdm(total=total, unit=" lines", disable=None, leave=False) as progress:
        for chunk in parts:
            yield chunk
            progress.update(len(chunk))


def _json_row(line: str, found: list[Translation]) -> str:
    best, *others = ({"translation": translation.text, "score": round(translation.score, 4)} for translation in found)
    row = json.dumps({"source": line, **best, "alternatives": others}, ensure_ascii=False)
    # JSON allows these raw, but many readers of JSON Lines take them for line ends.
    return row.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})


def _translate_document(
    translator: "Translator",
    source: Path | None,
    format: str,
    src: str | None,
    tgt: str | None,
    options: dict[str, Any],
) -> bytes:
    path = source or Path("standard input")
    if source is None:
        data = sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
    else:
        with open_unpacked(source) as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise UserError(f"{path} is over {MAX_DOCUMENT_BYTES // 10**6} MB; split it into smaller files")
    glossaries: dict[Direction, Any] = {}

    def translate_lines(lines: list[str], direction: Direction) -> list[str]:
        if direction not in glossaries:
            glossaries[direction] = load_glossary(options.get("glossary"), direction)
        settings = options | {"glossary": glossaries[direction]}
        parts = _with_progress(chunks(lines), len(lines))
        return [text for chunk in parts for text in translator.translate(chunk, *direction, **settings)]

    return DOCUMENTS[format](data, path, MessageTranslator(path, src, tgt, translator.direction, translate_lines))
