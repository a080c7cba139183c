"""Input in chunks large enough to batch well, and output that goes out at once or whole."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import IO

from fairseq_xlnmt.corpus.archives import SUFFIXES
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import replacing_file
from fairseq_xlnmt.text.translation import MAX_LINE_CHARACTERS

# Engines sort a chunk by length, so a larger one wastes less on padding; a smaller one shows progress sooner.
CHUNK_LINES = 1000
CHUNK_SIZE = 200_000  # characters or bytes


def chunks(lines: Iterable[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for line in lines:
        chunk.append(line)
        size += len(line)
        if len(chunk) >= CHUNK_LINES or size >= CHUNK_SIZE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def arriving_chunks(stream: BufferedReader, name: str) -> Iterator[list[str]]:
    """The UTF-8 lines that have arrived, without waiting for more: one at a time from a person, many from `cat`."""
    pending, count = bytearray(), 0
    while (block := stream.read1(CHUNK_SIZE)) or pending:
        pending += block or b"\n"
        end = pending.rfind(b"\n", max(0, len(pending) - len(block) - 1)) + 1
        try:
            lines = pending[:end].decode().split("\n")[:-1]
        except UnicodeDecodeError as error:
            line = count + pending.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{name}, line {line}: not UTF-8; name the file with -i to have its encoding found"
            ) from error
        del pending[:end]
        if any("\0" in line for line in lines):
            raise UserError(f"{name} is UTF-16 or not text; name the file with -i to have its encoding found")
        if len(pending) > 4 * MAX_LINE_CHARACTERS:  # a character has at most four bytes
            raise UserError(f"{name} has a line of over {MAX_LINE_CHARACTERS:,} characters; split it into lines")
        count += len(lines)
        yield from chunks(line.removeprefix("\ufeff").removesuffix("\r") for line in lines)


def count_lines(path: Path, language: str) -> int:
    """Reading ahead also finds a damaged or overlong line before any time is spent on translating."""
    count = 0
    for count, line in enumerate(read_text_lines(path, [language]), 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(f"{path}, line {count}: over {MAX_LINE_CHARACTERS:,} characters; split it into lines")
    return count


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output, a pipe or a device as it is; or a file, which changes only if the block succeeds."""
    if path is None or path == Path("/dev/stdout"):
        yield sys.stdout.buffer
    elif path.suffix.lower() in SUFFIXES:
        raise UserError(f"translations are not written compressed; leave {path.suffix} off {path}")
    elif path.exists() and not path.is_file():
        with path.open("wb") as file:
            yield file
    else:
        with replacing_file(path) as draft, draft.open("wb") as file:
            yield file
