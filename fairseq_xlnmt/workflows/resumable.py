"""Translating a large file in such a way that an interrupted run loses one chunk at most."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from fairseq_xlnmt.corpus.columns import stream_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.model_folder import file_digest
from fairseq_xlnmt.runtime.streams import chunks
from fairseq_xlnmt.runtime.translator import Translator

_MARKER = ".xlnmt"


@contextmanager
def progress_folder(out: Path) -> Iterator[Path]:
    """A folder beside `out` for unfinished work, which stays if the block fails after translating anything."""
    out = out.resolve()
    folder = out.with_name(f"{out.name}.unfinished")
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise UserError(f"{folder} exists and was not written by this command; move it, or choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    try:
        with FileLock(folder / "lock", blocking=False):
            yield folder
    except Timeout:
        raise UserError(f"another command is writing {out}; wait for it, or choose another --out") from None
    except UserError:
        if not any(journal.stat().st_size for journal in folder.glob("*.txt")):
            shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def translate_resumably(
    translator: Translator, sources: Path, direction: tuple[str, str], folder: Path, **options: Any
) -> Path:
    """Translate `sources`, one of our own line files, into a file in `folder` with as many lines."""
    name = "-".join(direction)
    # The file is named after all that decides its content, so translations of different jobs never mix.
    search = translator.search_options(options.get("beam"), lenpen=options.get("lenpen"))
    job = (translator.fingerprint, search.beam, search.lenpen, file_digest(sources))
    path = folder / f"{name}.{hashlib.sha256(repr(job).encode()).hexdigest()[:16]}.txt"
    if not path.exists() and any(folder.glob(f"{name}.*.txt")):
        print(f"The model, its settings or the input have changed, so {name} starts again.", file=sys.stderr)
    total = sum(1 for _ in stream_lines(sources))
    with path.open("a+b") as file, tqdm(total=total, desc=name, unit=" lines", disable=None) as progress:
        file.seek(0)
        for chunk in chunks(stream_lines(sources)):
            start = file.tell()
            if sum(line.endswith(b"\n") for line in islice(file, len(chunk))) < len(chunk):
                file.truncate(start)  # a chunk that was cut short is done again whole, in the same batches
                file.seek(start)
                file.write("".join(f"{text}\n" for text in translator.translate(chunk, *direction, **options)).encode())
                file.flush()
                os.fsync(file.fileno())
            progress.update(len(chunk))
    return path
