"""Compressed files, opened as if they were not."""

import bz2
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from fairseq_xlnmt.errors import UserError

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
# Text packs to a third of its size, and the most repetitive XML to a fiftieth.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 100_000_000


@contextmanager
def _open_zstandard(file: IO[bytes]) -> Iterator[Any]:
    from compression import zstd  # an optional part of a Python build

    try:
        with zstd.open(file) as stream:
            yield stream
    except zstd.ZstdError as error:
        raise OSError(str(error)) from error


_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstandard,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_UNSUPPORTED = {
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"Rar!\x1a": "a RAR archive; unpack it first",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Office file; save it as .xlsx, without a password",
    b"PAR1\x15": "a Parquet file; save it as JSON Lines",
    b"%PDF-": "a PDF file; save its text as UTF-8",
}
_DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


def plain_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in SUFFIXES else path


def check_expansion(path: Path, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * packed_bytes):
        raise UserError(f"{path} unpacks to over {MAX_EXPANSION} times its size; if it is real text, unpack it first")


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a file, a pipe or an archive of one file, in a stream that can be rewound.

    An archive is unpacked whole before anyone parses it, so that a damaged or swollen one is refused at once.
    """
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        with refusing_damage(path):
            if packed := _open_packed(file, path):
                archive, file = file, stack.enter_context(tempfile.TemporaryFile())
                with packed as stream:
                    while block := stream.read(1 << 20):
                        file.write(block)
                        check_expansion(path, archive.tell(), file.tell())
        head = peek(file, 262)
        if head[257:] == b"ustar":
            raise UserError(f"{path} is a tar archive; unpack it and name the files inside")
        for magic, problem in _UNSUPPORTED.items():
            if head.startswith(magic):
                raise UserError(f"{path} is {problem}")
        yield file


@contextmanager
def refusing_damage(archive: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # bz2 reports damage as an OSError too, but without a number
            raise
        raise UserError(f"{archive} is a damaged or encrypted archive ({error}); get it again") from error


def peek(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head


def _open_packed(file: IO[bytes], path: Path) -> AbstractContextManager[IO[bytes]] | None:
    head = peek(file, 10)
    for magic, opener in _OPENERS.items():
        if head.startswith(magic):
            return opener(file)
    if not head.startswith(b"PK\x03\x04"):
        return None
    archive = zipfile.ZipFile(file)
    if "[Content_Types].xml" in archive.namelist():  # a workbook, which has a reader of its own
        check_expansion(path, file.seek(0, io.SEEK_END), sum(member.file_size for member in archive.infolist()))
        return None
    members = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith((".", "README", "LICENSE"))
    ]
    if len(members) != 1:
        raise UserError(f"{path} holds {len(members)} files ({', '.join(members[:4])}); unpack it and name the corpus")
    return archive.open(members[0])
