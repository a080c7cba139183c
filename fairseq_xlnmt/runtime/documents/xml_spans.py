"""An XML tree that remembers where each element lies in the file. No entity is expanded and nothing is fetched."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from fairseq_xlnmt.errors import UserError

MAX_DEPTH = 100

_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")


@dataclass(slots=True)
class Element:
    """`start` to `end` are its bytes, and `inner_start` to `inner_end` those between its tags."""

    tag: str
    attributes: dict[str, str]
    start: int
    inner_start: int
    inner_end: int = 0
    end: int = 0
    content: "list[Element | str]" = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.tag.rpartition(":")[2]

    @property
    def prefix(self) -> str:
        return self.tag.removesuffix(self.name)

    @property
    def children(self) -> "list[Element]":
        """Those with its own namespace prefix; the others are some tool's extensions."""
        return [child for child in self.content if isinstance(child, Element) and child.prefix == self.prefix]

    def child(self, name: str) -> "Element | None":
        return next((child for child in self.children if child.name == name), None)

    @property
    def is_blank(self) -> bool:
        return all(isinstance(part, str) and not part.strip() for part in self.content)


def parse(data: bytes, path: Path) -> Element:
    """The root element of `data`, which is UTF-8 whatever it declares."""
    parser = expat.ParserCreate("utf-8")
    stack = [Element("", {}, 0, 0)]

    def refuse(cause: str) -> NoReturn:
        raise UserError(f"{path}, line {parser.CurrentLineNumber}: {cause}")

    def tag_end() -> int:
        return _TAG.match(data, parser.CurrentByteIndex).end()  # type: ignore[union-attr]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_DEPTH:
            refuse(f"elements are nested more than {MAX_DEPTH} deep; export the file again from its tool")
        element = Element(tag, attributes, parser.CurrentByteIndex, tag_end())
        stack[-1].content.append(element)
        stack.append(element)

    def end(tag: str) -> None:
        element = stack.pop()
        if data.endswith(b"/>", element.start, element.inner_start):
            element.inner_end = element.end = element.inner_start
        else:
            element.inner_end, element.end = parser.CurrentByteIndex, tag_end()

    def entity(*_: object) -> None:
        refuse("XML entities of the file's own are not expanded, for safety; replace them by their text")

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda text: stack[-1].content.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        refuse(f"this is not well-formed XML ({expat.ErrorString(error.code)}); export the file again from its tool")
    return next(part for part in stack[0].content if isinstance(part, Element))
