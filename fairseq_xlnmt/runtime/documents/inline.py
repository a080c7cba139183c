"""XLIFF's inline elements, carried through translation as tags, which come out as often as they went in."""

import re
from xml.sax.saxutils import escape

from fairseq_xlnmt.runtime.documents.xml_spans import Element

# These hold text to translate. Any other element is a code, and is copied whole.
_CONTAINERS = ("g", "pc", "mrk")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TOKEN = re.compile(r"<xlnmt(\d+)/>")


class InlineText:
    """The content of an element as `text` to translate, and the way back from a translation to XML."""

    def __init__(self, element: Element, data: bytes) -> None:
        self._data = data
        self._markup: list[str] = []
        self._partner: dict[int, int] = {}  # a closing code's number -> that of the code it closes
        self._open: dict[str, int] = {}  # the id of a code that a later element closes -> its number
        self._protected: str | None = None  # the id of the open marker, if any, that forbids translation
        self.text = self._flatten(element)

    def _code(self, markup: str) -> str:
        self._markup.append(markup)
        return f"<xlnmt{len(self._markup) - 1}/>"

    def _copy(self, start: int, end: int) -> str:
        return self._code(self._data[start:end].decode())

    def _flatten(self, element: Element) -> str:
        return "".join(self._words(part) if isinstance(part, str) else self._element(part) for part in element.content)

    def _words(self, text: str) -> str:
        if self._protected is not None:
            return self._code(escape(text))
        return _TOKEN.sub(lambda lookalike: self._code(escape(lookalike[0])), text)

    def _element(self, element: Element) -> str:
        attributes, number = element.attributes, len(self._markup)
        protected = attributes.get("translate") == "no" or attributes.get("mtype") == "protected"
        if element.name in _CONTAINERS and element.content and not protected:
            text = self._copy(element.start, element.inner_start) + self._flatten(element)
            self._partner[len(self._markup)] = number
            return text + self._copy(element.inner_end, element.end)
        link = attributes.get("startRef") or attributes.get("rid") or attributes.get("id", "")
        if element.name in ("bpt", "bx", "sc", "sm"):
            self._open[link] = number
            if protected and self._protected is None:
                self._protected = link
        elif element.name in ("ept", "ex", "ec", "em") and link in self._open:
            self._partner[number] = self._open.pop(link)
            if link == self._protected:
                self._protected = None
        return self._copy(element.start, element.end)

    def to_xml(self, translation: str) -> str:
        parts = _TOKEN.split(translation)  # text at even places, code numbers at odd ones
        codes = [int(number) for number in parts[1::2]]
        if not self._nests(codes):
            codes.sort()  # the source's order, in the places that the model chose
        parts[::2] = [escape(_NOT_XML.sub("", text), {"\r": "&#13;"}) for text in parts[::2]]
        parts[1::2] = [self._markup[code] for code in codes]
        return "".join(parts)

    def _nests(self, codes: list[int]) -> bool:
        opening, stack = set(self._partner.values()), []
        for code in codes:
            if code in opening:
                stack.append(code)
            elif code in self._partner and (not stack or stack.pop() != self._partner[code]):
                return False
        return True
