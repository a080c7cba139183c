"""Masking a source for translation, and putting what was masked into the output whatever the model made of it."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise
from typing import Self

from fairseq_xlnmt.text.glossary import Glossary
from fairseq_xlnmt.text.languages import UNSPACED, inside_word, normalize
from fairseq_xlnmt.text.placeholders import PLACEHOLDER, UNNUMBERED, find_placeholders, insert_token, match_placeholders

_MASK = re.compile(r"\{([1-9][0-9]{0,6})\}")
_TAG = re.compile(r"</?\w")
_BRACKETED_WORDS = re.compile(r"<\w[^<>]*+>")
_GAP_IN_UNSPACED = re.compile(f"[{UNSPACED}] [{UNSPACED}]")
# Characters with a meaning to whatever fills in a placeholder that holds them.
_SYNTAX = "%{}<>$"
_FINAL_PUNCTUATION = ".!?:…。！？："


@dataclass(frozen=True)
class Masked:
    """A normalised source in which placeholders and glossary terms are {1}, {2}... from left to right."""

    text: str
    values: Sequence[str] = ()  # what the output gets for each mask token
    protected: bool = True  # if not, nothing is masked and the model's output is left as it is

    @classmethod
    def of(cls, line: str, glossary: Glossary | None = None, *, protect: bool = True) -> Self:
        """Terms travel as placeholders do, so a glossary implies `protect`."""
        line = normalize(line)
        if not protect and not glossary:
            return cls(line, protected=False)
        parts, values, done = [], [], 0
        spans = [(*match.span(), match[0]) for match in match_placeholders(line)]
        if glossary:
            for (_, at, _), (stop, _, _) in pairwise([(0, 0, ""), *spans, (len(line), 0, "")]):
                spans += [(at + start, at + end, term) for start, end, term in glossary.find(line[at:stop])]
        for start, end, value in sorted(spans):
            values.append(value)
            parts += [line[done:start], f"{{{len(values)}}}"]
            done = end
        return cls("".join(parts) + line[done:], values)

    @property
    def plain_text(self) -> str:
        """What is left for the model to translate."""
        return (_MASK.sub("", self.text) if self.values else self.text).strip()

    def excerpt(self, text: str) -> Self:
        """A stretch of `self.text` as a source of its own, numbered from 1 again."""
        if not self.values:
            return type(self)(text, (), self.protected)
        numbers = count(1)
        values = [self.values[int(number) - 1] for number in _MASK.findall(text)]
        return type(self)(_MASK.sub(lambda _: f"{{{next(numbers)}}}", text), values)

    def restore(self, output: str) -> str:
        """Fill in the model's output, with each value exactly once and no placeholder besides."""
        if not self.values:
            return normalize(self._without_inventions(output) if self.protected else output)
        parts = _MASK.split(self._with_each_token_once(output))
        numbers = self._in_safe_order([int(number) - 1 for number in parts[1::2]])
        return _assemble(parts[::2], [self.values[number] for number in numbers])

    def _with_each_token_once(self, output: str) -> str:
        parts = _MASK.split(output)
        # One stray "%" or "{" beside real placeholders is enough to crash a formatting call.
        stray = {ord(sign): None for sign in _SYNTAX if sign in "".join(self.values) and sign not in self.plain_text}
        line, *texts = (
            self._without_inventions(self._without_inventions(text).translate(stray)) for text in parts[::2]
        )
        written = [int(number) for number in parts[1::2]]
        unused = set(range(1, len(self.values) + 1))
        missing = sorted(unused.difference(written))
        for number, text in zip(written, texts, strict=True):
            if number in unused:
                unused.remove(number)
                line += f"{{{number}}}{text}"
            elif missing:  # a repeated or invented token still shows where something belongs
                line += f"{{{missing.pop(0)}}}{text}"
            else:
                line = _closed_up(line, text)
        for number in missing:
            line = self._reinsert(line, f"{{{number}}}")
        return line

    def _reinsert(self, line: str, token: str) -> str:
        """Put a dropped token as far through the output as it was through the source."""
        before, _, after = (_MASK.sub("", part).strip() for part in self.text.partition(token))
        body = line.rstrip(_FINAL_PUNCTUATION) if after else line
        share = len(before) / max(1, len(before) + len(after.rstrip(_FINAL_PUNCTUATION)))
        return insert_token(body, token, share) + line[len(body) :]

    def _without_inventions(self, text: str) -> str:
        while match := next(match_placeholders(text), None):  # taking one out can join its neighbours into another
            before, found, after = text[: match.start()], match[0], text[match.end() :]
            # "$5" may be a price, and "<tiada>" the translation of "<无>": these are made harmless, not lost.
            if found[1:].isdigit():
                text = f"{before}{found[0]} {found[1:]}{after}"
            elif match.lastgroup == "tag" and _BRACKETED_WORDS.search(self.text):
                text = f"{before}< {found[1:-1]} >{after}"
            else:
                text = _closed_up(before, after)
        return text

    def _in_safe_order(self, numbers: list[int]) -> list[int]:
        """Keep the model's order unless it would swap unnumbered arguments or break the nesting of tags."""
        unnumbered = [number for number in numbers if UNNUMBERED.search(self.values[number].replace("%%", ""))]
        tags = [number for number in numbers if _TAG.match(self.values[number])]
        if unnumbered == sorted(unnumbered) and self._nesting(tags) == self._nesting(sorted(tags)):
            return numbers
        bound = {*unnumbered, *tags}
        in_order = iter(sorted(bound))
        return [next(in_order) if number in bound else number for number in numbers]

    def _nesting(self, tags: list[int]) -> dict[int, list[int]]:
        """For each tag, the tags that are open before it."""
        nesting: dict[int, list[int]] = {}
        opened: list[int] = []
        for number in tags:
            if not self.values[number].startswith("</"):
                nesting[number] = opened
                opened = opened if self.values[number].endswith("/>") else [*opened, number]
            elif opened:
                nesting[number], opened = opened, opened[:-1]
            else:  # it was opened in an earlier part of the line, so no tag may cross it
                nesting[number] = sorted(nesting)
        return nesting


def join_parts(parts: Sequence[str], gap: str) -> str:
    """Join the restored parts of a line, so that no placeholder appears or changes at a seam."""
    texts: list[list[str]] = [[]]
    values = []
    for previous, part in pairwise(["", *parts]):
        texts[-1].append(gap or " " * inside_word(previous[-1:] + part[:1], 1))
        done = 0
        for match in match_placeholders(part):
            texts[-1].append(part[done : match.start()])
            texts.append([])
            values.append(match[0])
            done = match.end()
        texts[-1].append(part[done:])
    return _assemble(["".join(text) for text in texts], values)


def _closed_up(before: str, after: str) -> str:
    """The text around something that was taken out, with no space left before punctuation."""
    if after and after[0] in ",.;:!?)":
        return before.rstrip(" ") + after
    apart = inside_word(before[-1:] + after[:1], 1) or before.rfind("{") > before.rfind("}")
    return before + " " * apart + after


def _assemble(texts: Sequence[str], values: Sequence[str]) -> str:
    """Put n values between n + 1 texts.

    Side by side, a text and a value can read as another placeholder: "$" and "{n}", or a URL and the next word.
    Such values get spaces around them, and if even that fails, the texts lose the signs that could be at fault.
    """
    wanted = [found for value in values for found in find_placeholders(value)]
    parts = _interleave(texts, values, ())
    if find_placeholders(line := normalize("".join(parts))) == wanted:
        return line
    spans = list(pairwise(accumulate(map(len, parts), initial=0)))[1::2]
    intact = {match.span() for match in match_placeholders("".join(parts))}
    parts = _interleave(texts, values, {number for number, span in enumerate(spans) if span not in intact})
    if find_placeholders(line := normalize("".join(parts))) == wanted:
        return line
    texts = [re.sub(r"[%{}<>$&@/]|(?<=www)\.", " ", text) for text in texts]
    return normalize("".join(_interleave(texts, values, range(len(values)))))


def _interleave(texts: Sequence[str], values: Sequence[str], padded: Container[int]) -> list[str]:
    parts = [texts[0]]
    for number, (value, text) in enumerate(zip(values, texts[1:], strict=True)):
        before = parts.pop()
        if number in padded:
            before, text = f"{before} ", f" {text}"
        elif not PLACEHOLDER.fullmatch(value):  # a glossary term is spaced as a word is, not as a placeholder
            before = before[:-1] if _GAP_IN_UNSPACED.match(before[-2:] + value[0]) else before
            text = text[1:] if _GAP_IN_UNSPACED.match(value[-1] + text[:2]) else text
            last = (before or "".join(parts[-1:]))[-1:]
            before += " " * inside_word(last + value[0], 1)
            text = " " * inside_word(value[-1] + text[:1], 1) + text
        parts += [before, value, text]
    return parts
