"""The files that a prefix, or a list such as `SOURCE,TARGET`, stands for."""

import re
import tempfile
import zipfile
from pathlib import Path

from fairseq_xlnmt.corpus.archives import SUFFIXES, check_expansion, plain_name, refusing_damage
from fairseq_xlnmt.corpus.recognition import language_of_tag
from fairseq_xlnmt.errors import UserError

_ENDING = re.compile(r"(?P<tag>[A-Za-z]{2,4}(?:[-_][A-Za-z]{2,4})*?)(?:\.?(?:ref)?(?P<number>\d{1,3}))?(?:\.txt)?")


def files_of_prefix(prefix: Path, wanted: tuple[str, ...]) -> dict[str, list[Path]]:
    """`P.zh`, then its further references `P.zh.1`, `P.zh.2`..., and the same for each other language.

    Languages that were not asked for are left out, except English where one is missing: it may serve a join.
    """
    start = prefix.name.removesuffix(".") + "."
    candidates: dict[tuple[str, int], list[tuple[tuple[bool, ...], Path]]] = {}
    for path in sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else ():
        ending = path.name.startswith(start) and _ENDING.fullmatch(plain_name(path).name[len(start) :])
        if ending and (language := language_of_tag(ending["tag"], wanted)) and not path.is_dir():
            rank: tuple[bool, ...] = (ending["tag"] != language, path.suffix.lower() in SUFFIXES)
            candidates.setdefault((language, int(ending["number"] or -1)), []).append((rank, path))
    present = {language for language, _ in candidates}
    found = present.intersection(wanted)
    if len(found) == 1:
        found |= {"en"} & present if "en" in present else {language for language in present if _is_pivot(language)}
        if len(found) == 1:
            missing = next(language for language in wanted if language not in found)
            raise UserError(f"{prefix.parent / start}{missing} does not exist; a prefix needs a file for each language")
    files: dict[str, list[Path]] = {}
    for (language, _), paths in sorted(candidates.items()):
        if language in found:
            (rank, best), *others = sorted(paths)
            if others and others[0][0] == rank:
                raise UserError(f"both {best} and {others[0][1]} are {language}; name the files as SOURCE,TARGET")
            files.setdefault(language, []).append(best)
    return files


def unpack_prefix(archive: Path, wanted: tuple[str, ...], scratch: Path) -> Path | None:
    """If `archive` is a zip of one prefix's files, as OPUS's Moses downloads are, unpack them and return the prefix."""
    if archive.suffix.lower() != ".zip" or not archive.is_file():
        return None
    with refusing_damage(archive), zipfile.ZipFile(archive) as packed:
        names = {member: Path(member.filename) for member in packed.infolist()}
        sides = {
            member: name
            for member, name in names.items()
            if language_of_tag(name.suffix[1:], wanted) in (*wanted, "en") and not name.name.startswith(".")
        }
        if len(sides) < 2 or len({name.with_suffix("") for name in sides.values()}) > 1:
            return None
        check_expansion(archive, archive.stat().st_size, sum(member.file_size for member in sides))
        folder = Path(tempfile.mkdtemp(dir=scratch)) / archive.name
        unpacked = [Path(packed.extract(member, folder)) for member in sides]
    return unpacked[0].with_suffix("")


def _is_pivot(language: str) -> bool:
    return len(language) == 2 and language != "id"  # `P.id` and `P.idx` are metadata


def split_files(name: str, wanted: tuple[str, ...]) -> list[Path]:
    paths = [Path(part.strip()).expanduser() for part in name.split(",")]
    if len(paths) == 1:
        problem = "is a folder" if paths[0].is_dir() else "does not exist"
        beside = " and ".join(f"{name}.{language}" for language in wanted[:2])
        raise UserError(f"{name} {problem}, and there are no {beside}; give a corpus file, a prefix or SOURCE,TARGET")
    for path in paths:
        if not path.is_file():
            raise UserError(f"{path} is not a file; check the names in {name}")
    return paths
