"""XLIFF 1.2 and 2: missing and empty targets are translated and marked for review."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.documents.inline import InlineText
from fairseq_xlnmt.runtime.documents.messages import MessageTranslator
from fairseq_xlnmt.runtime.documents.splicing import splice
from fairseq_xlnmt.runtime.documents.xml_spans import Element, parse

# Version 1 keeps the state on the target. Version 2 keeps it on the segment, where "translated" precedes "reviewed".
REVIEW_V1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
REVIEW_V2 = {"state": "translated", "subState": "xlnmt:needs-review"}
_CLOSED_STATES = ("reviewed", "signed-off", "final")

Edit = tuple[int, int, bytes]


def fill(data: bytes, path: Path, translator: MessageTranslator) -> bytes:
    # .NET declares UTF-16 in files that it then saves as UTF-8; real UTF-16 has a byte-order mark.
    declared = re.match(rb"(?i)<\?xml[^>]*encoding\s*=\s*['\"](?!utf-16)([\w.-]+)", data)
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = marks.get(data[:2]) or (declared[1].decode() if declared else "utf-8")
    try:
        data = data.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        raise UserError(f"{path} is not in {encoding}, as it declares; export it again as UTF-8") from error
    root = parse(data, path)
    if root.name != "xliff":
        raise UserError(f"{path} is not XLIFF, since its root element is <{root.tag}>; check the file")
    edits = [edit for file in root.children for edit in _fill_file(root, file, data, translator)]
    if edits and "srcLang" in root.attributes and "trgLang" not in root.attributes:  # required once there are targets
        language = {"trgLang": translator.direction(root.attributes["srcLang"], None)[1]}
        edits.append((root.start, root.inner_start, _with_attributes(data[root.start : root.inner_start], language)))
    return splice(data, edits).decode().encode(encoding, errors="xmlcharrefreplace")


def _fill_file(root: Element, file: Element, data: bytes, translator: MessageTranslator) -> Iterator[Edit]:
    units = [
        (unit, source, [(part, InlineText(part, data)) for part in _segments(source) or [source]])
        for unit, source in _empty_units(file, translatable=True)
    ]
    if not units:
        return
    src = file.attributes.get("source-language") or root.attributes.get("srcLang")
    tgt = file.attributes.get("target-language") or root.attributes.get("trgLang")
    translations = iter(translator.translate([inline.text for _, _, parts in units for _, inline in parts], src, tgt))
    for unit, source, parts in units:
        offset = source.inner_start
        edits = [
            (part.inner_start - offset, part.inner_end - offset, inline.to_xml(next(translations)).encode())
            for part, inline in parts
        ]
        yield from _write_target(unit, source, splice(data[offset : source.inner_end], edits), data)


def _empty_units(element: Element, translatable: bool) -> Iterator[tuple[Element, Element]]:
    """Each unit (version 1) or segment (version 2) that awaits a translation, with its source."""
    translatable = element.attributes.get("translate", "yes" if translatable else "no") == "yes"
    if element.name in ("file", "body", "group", "unit"):
        for child in element.children:
            yield from _empty_units(child, translatable)
    elif element.name in ("trans-unit", "segment") and translatable:
        source, target = element.child("seg-source") or element.child("source"), element.child("target")
        states = [holder.attributes.get("state") for holder in (element, target) if holder]
        closed = element.attributes.get("approved") == "yes" or any(state in _CLOSED_STATES for state in states)
        empty = target is None or all(part.is_blank for part in _segments(target) or [target])
        if source and not source.is_blank and empty and not closed:
            yield element, source


def _segments(element: Element) -> list[Element]:
    """Version 1's sentence markers, inside which a CAT tool expects each sentence's translation."""
    found = []
    for child in element.children:
        found += [child] if child.attributes.get("mtype") == "seg" else _segments(child)
    return found


def _write_target(unit: Element, source: Element, content: bytes, data: bytes) -> Iterator[Edit]:
    target, tag = unit.child("target"), f"{source.prefix}target".encode()
    attributes = dict(REVIEW_V1) if unit.name == "trans-unit" else {}
    if unit.name == "segment":
        yield unit.start, unit.inner_start, _with_attributes(data[unit.start : unit.inner_start], REVIEW_V2)
    if target is not None:
        opening = _with_attributes(data[target.start : target.inner_start], attributes)
        yield target.start, target.end, b"%s%s</%s>" % (opening, content, tag)
        return
    if source.attributes.get("xml:space") == "preserve":
        attributes["xml:space"] = "preserve"
    before = data[unit.inner_start : source.start]
    indent = before[len(before.rstrip()) :]
    yield source.end, source.end, b"%s%s%s</%s>" % (indent, _with_attributes(b"<%s>" % tag, attributes), content, tag)


def _with_attributes(tag: bytes, attributes: dict[str, str]) -> bytes:
    """An opening or empty tag as an opening one that has these attributes."""
    kept = re.sub(
        rb"""\s([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""",
        lambda attribute: b"" if attribute[1].decode() in attributes else attribute[0],
        tag[:-1].removesuffix(b"/").rstrip(),
    )
    return kept + "".join(f' {name}="{value}"' for name, value in attributes.items()).encode() + b">"
