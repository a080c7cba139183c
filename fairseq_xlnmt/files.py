"""Writes that happen whole or not at all, and our own UTF-8 line files."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError


def _sibling(path: Path, purpose: str) -> Path:
    # Beside its destination, since a rename is atomic only within one file system.
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.{purpose}")


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _sibling(path, "partial")
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path, marker: str) -> Iterator[Path]:
    """Yield an empty folder to fill, which takes the place of `path` only if the block succeeds.

    `marker` is a file that every folder of this kind holds. A folder without it is someone's
    own work and is never replaced. Whatever else the user keeps in the old folder moves over.
    """
    path = path.resolve()
    if path.exists() and not (path / marker).exists() and (path.is_file() or any(path.iterdir())):
        raise UserError(f"{path} exists and was not written by this command; choose a new or empty folder")
    draft = _sibling(path, "partial")
    draft.mkdir(parents=True)
    try:
        yield draft
        _swap_in(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap_in(draft: Path, path: Path) -> None:
    manifest = ".contents"
    write_lines(draft / manifest, sorted(entry.name for entry in draft.iterdir()))
    if not path.exists():
        draft.rename(path)
        return
    ours = set(read_lines(path / manifest)) if (path / manifest).exists() else set()
    old = path.rename(_sibling(path, "old"))
    draft.rename(path)
    for entry in old.iterdir():
        if entry.name not in ours and not (path / entry.name).exists():
            entry.rename(path / entry.name)
    shutil.rmtree(old)


def read_lines(path: Path) -> list[str]:
    """The lines of a file that we wrote: UTF-8, with only LF ending a line."""
    with path.open(encoding="utf-8", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing_file(path) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({error}); restore it or make it again") from error


def write_json(path: Path, value: Any) -> None:
    write_lines(path, [json.dumps(value, ensure_ascii=False, indent=2)])
