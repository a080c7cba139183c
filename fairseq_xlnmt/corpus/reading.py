"""From what the user typed as a CORPUS to its pairs, whatever the format."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path

from fairseq_xlnmt.corpus.archives import open_unpacked, peek, plain_name
from fairseq_xlnmt.corpus.columns import Columns, Row, Unit, store_lines, store_units, stream_lines, with_progress
from fairseq_xlnmt.corpus.data_folder import Direction, direction_name
from fairseq_xlnmt.corpus.formats.sgml import SegmentSet, align_segments, read_segments
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.joining import join, shared_language
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.corpus.locating import files_of_prefix, split_files, unpack_prefix
from fairseq_xlnmt.corpus.recognition import assign_languages, identify, languages_in_name
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.languages import normalize, same_language, sentence_gap
from fairseq_xlnmt.text.mongolian import count_menksoft

# How a format starts, and its reader. Each is imported when it is needed, with its library.
_XML = r"(?:\s|<\?[^>]*+>|<!--(?:(?!-->).)*+-->|<!DOCTYPE[^>\[]*+(?:\[(?:(?!\]\s*>).)*+\]\s*)?>)*+<(?:\w+:)?"
_READERS = {
    _XML + r"tmx\b": "markup.read_tmx",
    _XML + r"xliff\b": "markup.read_xliff",
    _XML + r"dataset\b": "markup.read_wmt_xml",
    _XML + r"(?:srcset|refset|tstset|mteval)\b": "sgml",
    r'(?:\s|#[^\r\n]*+)*+(?:msgid|msgctxt)\s+"': "gettext.read_po",
    r'\s*+\[?\s*+\{\s*+"[^"\n]*+"\s*+:': "json_lines.read_json_lines",
}
_READERS_BY_SUFFIX = {".po": "gettext.read_po", **dict.fromkeys((".json", ".jsonl"), "json_lines.read_json_lines")}


@dataclass(frozen=True)
class Corpus:
    """The rows of one direction, from one corpus or from two that were joined."""

    name: str
    rows: Callable[[], Iterator[Row]]
    references: int = 1
    menksoft_characters: int = 0  # strays in Unicode Mongolian, which are kept


def read_pairs(corpus: str | Path, direction: Direction) -> list[tuple[str, str]]:
    """The pairs of one corpus, such as a glossary: normalised, and without those that have an empty side."""
    with tempfile.TemporaryDirectory() as scratch:
        found = read_corpora([str(corpus)], [direction], Path(scratch))[direction]
        return [(row[0], row[1]) for part in found for row in part.rows() if row[0] and row[1]]


def read_corpora(names: Sequence[str], directions: Sequence[Direction], scratch: Path) -> dict[Direction, list[Corpus]]:
    """What the named corpora have for each direction, in the order given. A corpus that serves none is an error.

    A corpus with only the source language of a direction is joined to each that has only its
    target language, if the two share a third.
    """
    wanted = tuple(dict.fromkeys(language for direction in directions for language in direction))
    read = [columns for name in names for columns in _read(name, wanted, scratch)]
    found: dict[Direction, list[Corpus]] = {direction: [] for direction in directions}
    unused = {id(columns): columns for columns in read}
    for columns in read:
        _check_labels(columns)
    strays = {id(columns): _count_menksoft(columns) for columns in read}
    for direction in directions:
        source, target = direction
        for left in read:
            if left.has(direction):
                rows = partial(left.rows, direction)
                found[direction].append(Corpus(left.name, rows, len(left.files[target]), strays[id(left)]))
                unused.pop(id(left), None)
                continue
            for right in read if source in left.files else ():
                if target in right.files and source not in right.files and (pivot := shared_language(left, right)):
                    name = f"{left.name} + {right.name} (joined on {pivot})"
                    rows = partial(join, left, right, pivot, direction)
                    found[direction].append(Corpus(name, rows, 1, strays[id(left)] + strays[id(right)]))
                    unused.pop(id(left), None)
                    unused.pop(id(right), None)
    for columns in unused.values():
        has = f"has text in {', '.join(columns.languages)}" if columns.languages else "has no translated text"
        if columns.origins and (missing := [language for language in wanted if language not in columns.files]):
            has += f" but no file such as {columns.name}.{missing[0]}"
        raise UserError(
            f"{columns.name} {has}, and so no {' or '.join(map(direction_name, directions))} pairs; check the "
            "languages and the file names, or add a corpus that shares a third language with it"
        )
    return found


def _check_labels(columns: Columns) -> None:
    """Refuse two sides under each other's names, where the script leaves no doubt."""

    def is_chinese(language: str) -> bool:
        return identify(list(islice(filter(None, stream_lines(columns.files[language][0])), 200))) == {"zh"}

    if "zh" in columns.files and not is_chinese("zh"):
        for language in filter(sentence_gap, columns.languages):  # those that do not use Chinese characters
            if is_chinese(language):
                raise UserError(
                    f"{columns.name}: the {language} side is Chinese and the zh side is not; swap their names"
                )


def _count_menksoft(columns: Columns) -> int:
    paths = [
        path for language in columns.languages if same_language(language, "mn") for path in columns.files[language]
    ]
    return sum(count_menksoft(stream_lines(path), str(columns.origins.get(path, columns.name))) for path in paths)


def _read(name: str, wanted: tuple[str, ...], scratch: Path) -> list[Columns]:
    path = Path(name).expanduser()
    path = unpack_prefix(path, wanted, scratch) or path
    if path.exists() and not path.is_dir():
        if columns := _read_bilingual(path, wanted, scratch, or_table=True):
            return [columns]
        raise UserError(f"{path} has one language; give it with its counterpart, as SOURCE,REFERENCE")
    if files := files_of_prefix(path, wanted):
        return [_aligned(name, {language: _store(paths, wanted, scratch) for language, paths in files.items()})]
    paths = split_files(name, wanted)
    catalogues = [columns for path in paths if (columns := _read_bilingual(path, wanted, scratch, or_table=False))]
    if len(catalogues) == len(paths):
        return catalogues
    kinds = {_kind(source) for source in _opened(paths, wanted)}
    if len(kinds) > 1:
        raise UserError(f"{name}: these files are of different formats; give two of one kind as SOURCE,TARGET")
    if kinds == {"sgml"}:
        sets = [read_segments(source) for source in _opened(paths, wanted)]
        return [store_units(name, align_segments(sets, _languages_of_sets(sets, wanted)), scratch)]
    stored = _store(paths, wanted, scratch)
    languages = _languages_of_files(paths, [list(islice(stream_lines(file.copy), 200)) for file in stored], wanted)
    grouped = {key: [file for file, own in zip(stored, languages, strict=True) if own == key] for key in languages}
    return [_aligned(name, grouped)]


def _opened(paths: Sequence[Path], wanted: tuple[str, ...]) -> Iterator[SourceFile]:
    for path in paths:
        with open_unpacked(path) as file:
            yield SourceFile(path, file, wanted)


def _kind(source: SourceFile) -> str | None:
    if peek(source.file, 4) == b"PK\x03\x04":
        return "workbook.read_workbook"
    if not (head := next(source.blocks(), "")).strip():
        raise UserError(f"{source.path} is empty; check how it was made")
    kind = next((kind for start, kind in _READERS.items() if re.match(start, head, re.DOTALL | re.IGNORECASE)), None)
    suffix = plain_name(source.path).suffix.lower()
    kind = kind or _READERS_BY_SUFFIX.get(suffix)  # a file that starts badly gets its own parser's complaint
    if not kind and (head.startswith("<?xml") or suffix in (".xml", ".tmx", ".xliff", ".xlf")):
        raise UserError(f"{source.path} does not begin as TMX, XLIFF or a WMT test set does; convert it to one of them")
    return kind


def _read_bilingual(path: Path, wanted: tuple[str, ...], scratch: Path, or_table: bool) -> Columns | None:
    with open_unpacked(path) as file:
        source = SourceFile(path, file, wanted)
        kind = _kind(source) or ("delimited.read_delimited" if or_table else None)
        if kind is None or kind == "sgml":
            return None
        module, function = kind.split(".")
        reader: Callable[[SourceFile], Iterator[Unit]]
        reader = getattr(import_module(f"{__package__}.formats.{module}"), function)
        return store_units(str(path), reader(source), scratch)


@dataclass(frozen=True)
class _Stored:
    path: Path
    copy: Path
    lines: int
    filled_lines: int


def _store(paths: Sequence[Path], languages: Sequence[str], scratch: Path) -> list[_Stored]:
    texts = ((path, with_progress(read_text_lines(path, languages), f"reading {path}")) for path in paths)
    return [_Stored(path, *store_lines(map(normalize, lines), scratch)) for path, lines in texts]


def _aligned(name: str, stored: dict[str, list[_Stored]]) -> Columns:
    files = [file for group in stored.values() for file in group]
    longest, shortest = max(files, key=lambda file: file.filled_lines), min(files, key=lambda file: file.lines)
    if longest.filled_lines > shortest.lines:
        raise UserError(
            f"{longest.path} has {longest.filled_lines} lines and {shortest.path} has {shortest.lines}; "
            "find the lost or added line, since each must translate the one beside it"
        )
    copies = {language: [file.copy for file in group] for language, group in stored.items()}
    return Columns(name, copies, {file.copy: file.path for file in files})


def _languages_of_sets(sets: Sequence[SegmentSet], wanted: tuple[str, ...]) -> list[str]:
    if all(part.language for part in sets):
        return [part.language for part in sets if part.language]
    samples = [[texts[0] for texts in islice(part.segments.values(), 200)] for part in sets]
    return _languages_of_files([part.path for part in sets], samples, wanted, [part.language for part in sets])


def _languages_of_files(
    paths: Sequence[Path], samples: Sequence[list[str]], wanted: tuple[str, ...], declared: Sequence[str | None] = ()
) -> list[str]:
    """The languages of SOURCE,TARGET[,REFERENCE...]: what the files say, or else what their text and order do."""
    named = [
        (declared[index] if declared else None) or next(reversed(languages_in_name(path, wanted)), None)
        for index, path in enumerate(paths)
    ]
    if all(named) and len(set(named)) > 1:
        return [language for language in named if language]
    if (found := assign_languages(samples[:2], wanted)) and found[0] and found[1]:
        return [found[0], *[found[1]] * (len(paths) - 1)]
    raise UserError(f"cannot tell the languages of {paths[0]} and {paths[1]}; end their names in .{', .'.join(wanted)}")
