"""TMX, XLIFF and WMT's XML, streamed, without entity expansion or network access."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from fairseq_xlnmt.corpus.columns import CONTEXT, Unit
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.recognition import assign_languages, is_traditional_chinese, languages_in_name
from fairseq_xlnmt.errors import UserError

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# Elements that stand for the original document's own codes, not for text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}
_VARIABLE = re.compile(r"%[\w$().#+@-]+|\$?\{\{? ?[\w.]+ ?\}\}?|\$\w+\$?")
_BREAK = re.compile(r"<br\b|^(lb|x-br|\\n|\s+)$")


def read_tmx(source: SourceFile) -> Iterator[Unit]:
    for element in _elements(source, "tu"):
        variants = [(tuv.get(_XML_LANG) or tuv.get("lang") or "", tuv) for tuv in element.iterchildren("{*}tuv")]
        texts: dict[str, str] = {}
        for tag, variant in sorted(variants, key=lambda item: is_traditional_chinese(item[0])):
            if language := source.language(tag):
                texts.setdefault(language, _text(variant.find("{*}seg")))
        yield list(texts.items())


def read_xliff(source: SourceFile) -> Iterator[Unit]:
    for element in _elements(source, "trans-unit", "segment"):
        original, target = element.find("{*}source"), element.find("{*}target")
        translation = _text(target)
        if original is None or not translation.strip() or _is_unreviewed(element, target):
            continue
        languages = [
            source.language(side.get(_XML_LANG) or _inherited(element, *names))
            for side, names in ((original, ("source-language", "srcLang")), (target, ("target-language", "trgLang")))
        ]
        unit = element.getparent() if element.tag.endswith("segment") else element
        yield [
            (languages[0] or "en", _text(original)),
            (languages[1] or catalogue_language(source, languages[0], []), translation),
            (CONTEXT, unit.get("resname") or ""),
        ]


def catalogue_language(source: SourceFile, original: str | None, translations: list[str]) -> str:
    """The language of a catalogue that does not declare it: from its name or folder, or else its text."""
    others = [language for language in source.wanted if language != original]
    for place in (source.path, *source.path.parents[:2]):
        if named := [language for language in languages_in_name(place, source.wanted) if language in others]:
            return named[-1]
    if len(others) == 1:
        return others[0]
    if (found := assign_languages([translations], others)) and found[0]:
        return found[0]
    raise UserError(f"{source.path} does not say what language it is in; put the language in its header or its name")


def read_wmt_xml(source: SourceFile) -> Iterator[Unit]:
    for document in _elements(source, "doc"):
        units: dict[str, list[tuple[str, str]]] = {}
        for side in document.iterchildren("src", "ref"):  # `hyp` is a system's output
            if language := source.language(side.get("lang")):
                for position, segment in enumerate(side.iter("seg"), 1):
                    units.setdefault(segment.get("id", str(position)), []).append((language, _text(segment)))
        yield from units.values()


def _is_unreviewed(unit: Any, target: Any) -> bool:
    """XLIFF's counterparts of gettext's fuzzy flag."""
    return (
        unit.get("translate") == "no"
        or target.get("state") in ("new", "needs-translation")
        or (target.get("state-qualifier") == "mt-suggestion" and target.get("state", "").startswith("needs"))
    )


def _inherited(element: Any, *names: str) -> str | None:
    return next((value for parent in element.iterancestors() for name in names if (value := parent.get(name))), None)


def _text(element: Any) -> str:
    if element is None:
        return ""
    parts = [element.text or ""]
    for child in element:
        name = child.tag.rpartition("}")[2]
        if name not in _CODES:
            parts.append(_text(child))
        elif _VARIABLE.fullmatch(code := child.text or child.get("equiv-text") or child.get("equiv") or ""):
            parts.append(code if name in ("ph", "x") else "")  # a variable is part of the sentence
        elif _BREAK.search(code or child.get("ctype") or child.get("type") or ""):
            parts.append(" ")
        parts.append(child.tail or "")
    return "".join(parts)


def _elements(source: SourceFile, *names: str) -> Iterator[Any]:
    """Each element with one of these names, which is freed once the caller has read it."""
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        encoding="utf-8",  # whatever the declaration says: editors change the encoding and leave it as it was
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    try:
        for number, block in enumerate(source.blocks()):
            if number == 0 and "<!ENTITY" in block.partition("]>")[0] and "<!DOCTYPE" in block:
                raise _entity_error(source)
            parser.feed((block.lstrip() if number == 0 else block).encode())
            for _, element in parser.read_events():
                if next(element.iter(etree.Entity), None) is not None:
                    raise _entity_error(source)
                yield element
                element.clear()
                for node in (element, *element.iterancestors()):
                    while (previous := node.getprevious()) is not None and node.getparent() is not None:
                        node.getparent().remove(previous)
        parser.close()
    except etree.XMLSyntaxError as error:
        cause = re.split(r",? (?:use|try) XML_|, line \d", error.msg)[0].strip()
        raise UserError(
            f"{source.path}, line {error.lineno}: the XML is damaged or past a limit ({cause}); export it again"
        ) from error


def _entity_error(source: SourceFile) -> UserError:
    return UserError(f"{source.path} uses XML entities of its own, which are never expanded; write out their text")
