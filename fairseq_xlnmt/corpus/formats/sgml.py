"""The test sets of WMT (until 2020), NIST and CWMT: a file of sources and a file of references.

They look like XML but leave `&` and `<` bare, so no parser takes them; like NIST's scorer, we match the tags.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_xlnmt.corpus.columns import Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.errors import UserError

_TAG = re.compile(r"<(/?(?:seg|doc|srcset|refset|tstset))\b([^<>]*)>", re.IGNORECASE)
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


@dataclass
class SegmentSet:
    path: Path
    language: str | None
    segments: dict[tuple[str, str], list[str]]  # (document, segment) -> one text for each translator


def read_segments(source: SourceFile) -> SegmentSet:
    found = SegmentSet(source.path, None, {})
    text = "\n".join(source.whole_lines())
    document, opened, position = "", None, 0
    for tag in _TAG.finditer(text):
        name = tag[1].lower()
        if opened and name != "/seg":
            break
        if name == "seg":
            opened, position = tag, position + 1
        elif name == "/seg" and opened:
            segment = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text[opened.end() : tag.start()])
            found.segments.setdefault((document, _attribute(opened, "id") or str(position)), []).append(segment)
            opened = None
        elif name == "doc":
            document, position = _attribute(tag, "docid"), 0
        elif name.endswith("set") and not found.language:
            found.language = source.language(
                _attribute(tag, "srclang" if name == "srcset" else "trglang").removeprefix("any")
            )
    if opened:
        line = text.count("\n", 0, opened.start()) + 1
        raise UserError(f"{source.path}, line {line}: this <seg> is never closed; repair the file")
    return found


def align_segments(sets: Sequence[SegmentSet], languages: Sequence[str]) -> Iterator[Unit]:
    """Units in the first file's order, matched by document and segment, since the files' orders may differ."""
    first = sets[0]
    for other in sets[1:]:
        if stray := first.segments.keys() ^ other.segments.keys():
            document, segment = min(stray)
            raise UserError(
                f"{first.path} has {len(first.segments)} segments and {other.path} has {len(other.segments)}, and "
                f"only one has segment {segment} of document {document}; give two files of one test set"
            )
    for key in first.segments:
        yield [(language, text) for part, language in zip(sets, languages, strict=True) for text in part.segments[key]]


def _attribute(tag: re.Match[str], name: str) -> str:
    match = re.search(rf"""\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", tag[2], re.IGNORECASE)
    return "".join(filter(None, match.groups())) if match else ""
