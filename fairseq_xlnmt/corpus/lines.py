"""Users' text files as lines, however they were saved."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from fairseq_xlnmt.corpus.archives import open_unpacked, peek
from fairseq_xlnmt.errors import UserError

MAX_LINE_CHARACTERS = 5_000_000
_BLOCK_BYTES = 1 << 20

# The code pages that people's editors and spreadsheets use. Too many candidates make a short file a lottery.
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CODE_PAGES = {
    "gb18030": "zh mn mong",
    "cp950": "zh",
    "cp932": "ja",
    "cp949": "ko",
    "cp874": "th",
    "cp1250": "cs pl sk sl hr hu ro",
    "cp1251": "ru uk be bg sr mk mn kk",
    "cp1253": "el",
    "cp1254": "tr",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
}


def read_text_lines(path: Path, languages: Sequence[str] = ()) -> Iterator[str]:
    """The lines of a plain-text file, compressed or not, in any usual encoding; `languages` narrows the encodings.

    Only LF or CRLF ends a line, unless the file has CR alone throughout.
    """
    with open_unpacked(path) as file:
        yield from split_lines(decode_blocks(file, path, languages), path)


def decode_blocks(file: IO[bytes], path: Path, languages: Sequence[str] = ()) -> Iterator[str]:
    """The text of an open file from its start, in blocks, without a byte-order mark."""
    decoder = codecs.getincrementaldecoder(_encoding(file, path, languages))()
    file.seek(0)
    line = 1
    try:
        while block := file.read(_BLOCK_BYTES):
            text = decoder.decode(block)
            yield text.lstrip("\ufeff") if file.tell() <= _BLOCK_BYTES else text
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise _damaged(path, line + error.object.count(b"\n", 0, error.start)) from error


def split_lines(blocks: Iterator[str], path: Path) -> Iterator[str]:
    ending, rest, count = "", "", 0
    for block in blocks:
        text = rest + block
        ending = ending or ("\n" if "\n" in text else "\r" if "\r" in text[:-1] else "")
        # Files that were joined end to end have a byte-order mark at each seam.
        lines = text.replace("\r\n", "\n").replace("\n\ufeff", "\n").split(ending or "\n")
        if len(lines[0]) > MAX_LINE_CHARACTERS:
            raise UserError(f"{path}, line {count + 1}: over {MAX_LINE_CHARACTERS:,} characters; split it into lines")
        rest = lines.pop()
        count += len(lines)
        yield from lines
    if rest:
        yield rest.removesuffix("\r")


def _encoding(file: IO[bytes], path: Path, languages: Sequence[str]) -> str:
    sample, candidates = peek(file, _BLOCK_BYTES), _WIDE_ENCODINGS
    # UTF-16 has a zero byte in every space and line end; other text has a stray one at most.
    is_wide = sample.count(0) > max(1, sample.count(b"\n") // 2, len(sample) // 500)
    if not is_wide and not sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # ASCII reads the same in all that remain, so the evidence is in the first other lines.
        block = next((block for block in iter(partial(file.read, _BLOCK_BYTES), b"") if not block.isascii()), b"")
        sample = b"\n".join(line for line in (block + file.readline(_BLOCK_BYTES)).splitlines() if not line.isascii())
        if _is_meant_as_utf8(sample):
            return "utf-8"
        names = {*languages} or {"zh", "ru"}
        candidates = [*(page for page, users in _CODE_PAGES.items() if names.intersection(users.split())), "cp1252"]

    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=candidates, threshold=0.5, preemptive_behaviour=False)
    if not matches:
        raise _damaged(path)
    # A few quotation marks in Latin text fit several code pages equally well; then the likelier wins.
    return min(matches, key=lambda match: (round(match.chaos, 1), candidates.index(match.encoding))).encoding


def _is_meant_as_utf8(sample: bytes) -> bool:
    """UTF-8 with a few bad bytes is damaged UTF-8, though some code page would take every byte of it."""
    valid = sample.decode(errors="ignore")
    return len(valid) - len(valid.encode("ascii", "ignore")) >= len(sample.decode(errors="replace")) - len(valid)


def _damaged(path: Path, line: int | None = None) -> UserError:
    place = f"{path}, line {line}" if line else path
    return UserError(f"{place}: the text is damaged or in an unknown encoding; repair it and save it as UTF-8")
