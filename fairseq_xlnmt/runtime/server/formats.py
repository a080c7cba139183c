"""A request's text or HTML as lines to translate, and the way back."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal


class PlainText:
    def __init__(self, text: str) -> None:
        parts = re.split("(\r?\n)", text)
        self.lines, self._endings = parts[::2], [*parts[1::2], ""]

    def assemble(self, translations: Sequence[str]) -> str:
        return "".join(line + ending for line, ending in zip(translations, self._endings, strict=True))


# A parser would rewrite the markup when it serialises; here it is only located, and comes back byte for byte.
# Whatever is left unclosed runs to the end, as in a browser, which also keeps the time linear.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z) | <[!?][^>]*+>?
    | <(?P<raw>script|style|textarea)(?=[\s/>]).*?(?:</(?P=raw)\s*>|\Z)
    | <(?P<slash>/?)(?P<name>[a-z][^\s/>]*+)(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+>?""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_OPTED_OUT = re.compile(r"""\stranslate\s*=\s*["']?no\b|\sclass\s*=\s*(?:"[^"]*|'[^']*)?\bnotranslate\b""", re.I)
_INLINE = re.compile(
    "a|abbr|b|bdi|bdo|cite|code|data|del|dfn|em|font|i|img|ins|kbd|mark|q|s|samp|small|span|strong|su[bp]|time|tt|u|var|wbr"
)
_VOID = re.compile("area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_UNTRANSLATED = re.compile("code|kbd|math|pre|samp|svg|var")
_END_TAG_OPTIONAL = re.compile("d[dt]|li|option|p|t[dhr]")


@dataclass(frozen=True)
class _Token:
    source: str
    kind: Literal["text", "start", "end", "whole", "block"]  # all but the last belong inside a sentence
    name: str = ""

    @property
    def has_words(self) -> bool:
        return self.kind == "text" and bool(html.unescape(self.source).strip())


def _tokens(document: str) -> Iterator[_Token]:
    position = 0
    while match := _MARKUP.search(document, position):
        yield _Token(document[position : match.start()], "text")
        name, position = (match["name"] or "").lower(), match.end()
        whole = bool(_VOID.fullmatch(name)) or match[0].endswith("/>")
        if name and not whole and not match["slash"] and (_UNTRANSLATED.fullmatch(name) or _OPTED_OUT.search(match[0])):
            position, whole = _element_end(document, name, position), True
        source = document[match.start() : position]
        if _INLINE.fullmatch(name) or source.startswith("<!--"):
            yield _Token(source, "whole" if whole or not name else "end" if match["slash"] else "start", name)
        else:
            yield _Token(source, "block")
    yield _Token(document[position:], "text")


def _element_end(document: str, name: str, position: int) -> int:
    depth = 1
    for match in _MARKUP.finditer(document, position):
        if (match["name"] or "").lower() == name:
            if not match["slash"] and _END_TAG_OPTIONAL.fullmatch(name):
                return match.start()
            depth += -1 if match["slash"] else 1
            if depth == 0:
                return match.end()
    return len(document)


def _is_nested(tokens: Sequence[_Token]) -> bool:
    opened = []
    for token in tokens:
        if token.kind == "start":
            opened.append(token.name)
        elif token.kind == "end" and (not opened or opened.pop() != token.name):
            return False
    return not opened


class _Passage:
    """Text between two block tags. Its inline markup passes through the model as placeholders."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._before = self._after = ""
        words = [index for index, token in enumerate(tokens) if token.has_words]
        first, last = words[0], words[-1] + 1
        # Markup around the whole text, as in a link or a bold heading, need not trouble the model.
        if _is_nested(tokens[first:last]):
            self._before, self._after = ("".join(t.source for t in part) for part in (tokens[:first], tokens[last:]))
            tokens = tokens[first:last]
        source = "".join(token.source for token in tokens)
        self._before += source[: len(source) - len(source.lstrip())]
        self._after = source[len(source.rstrip()) :] + self._after

        # Escaped text such as "&lt;x0/&gt;" must not be taken for one of our stand-ins.
        taken = set(re.findall(r"<x(\d+)-", html.unescape(source)))
        name = next(f"x{number}" for number in range(len(taken) + 1) if str(number) not in taken)
        self._stand_in = re.compile(rf"(<{name}-\d+/>)")
        self._markup = {f"<{name}-{index}/>": token for index, token in enumerate(tokens) if token.kind != "text"}
        self.line = "".join(
            html.unescape(token.source) if token.kind == "text" else f"<{name}-{index}/>"
            for index, token in enumerate(tokens)
        )

    def assemble(self, translation: str) -> str:
        parts = self._stand_in.split(translation)
        markup = [self._markup[stand_in] for stand_in in parts[1::2]]
        # The model may move an element, but if it tangles the tags they go back into the source's order.
        parts[1::2] = [token.source for token in (markup if _is_nested(markup) else self._markup.values())]
        parts[::2] = [html.escape(text, quote=False) for text in parts[::2]]
        return "".join([self._before, *parts, self._after])


class Html:
    def __init__(self, document: str) -> None:
        self._parts: list[str | _Passage] = []
        for _, run in groupby(_tokens(document), lambda token: token.kind == "block"):
            tokens = list(run)
            has_words = any(token.has_words for token in tokens)
            self._parts.append(_Passage(tokens) if has_words else "".join(token.source for token in tokens))
        self.lines = [part.line for part in self._parts if isinstance(part, _Passage)]

    def assemble(self, translations: Sequence[str]) -> str:
        remaining = iter(translations)
        return "".join(part if isinstance(part, str) else part.assemble(next(remaining)) for part in self._parts)


FORMATS: dict[str, type[PlainText | Html]] = {"text": PlainText, "html": Html}
