"""Masking a source for translation, and putting what was masked into the output whatever the model made of it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairseq_xlnmt.text.glossary import Glossary, inside_word
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.text.placeholders import PLACEHOLDER, UNNUMBERED, find_placeholders, insert_token, match_placeholders

MASK = re.compile(r"\{([1-9][0-9]{0,6})\}")
_TAG = re.compile(r"<(/?)([^\s>/]+)")
# Characters with a meaning to whatever fills in a placeholder that holds them.
_SYNTAX = "%{}<>$"
_FINAL_PUNCTUATION = ".!?:…。！？："


@dataclass(frozen=True)
class Masked:
    text: str  # has {1}, {2}... from left to right
    values: Sequence[str]  # what the output gets for each of them

    def restore(self, output: str) -> str:
        """Fill in the model's output, with each value exactly once and no placeholder besides."""
        if not self.values:
            return normalize(_without_placeholders(output))
        texts, numbers = self._parse(output)
        numbers = self._in_safe_order(numbers)
        values = [self.values[number] for number in numbers]
        wanted = Counter(found for value in values for found in find_placeholders(value))
        # Side by side, text and a value can read as another placeholder: "$" and "{n}", a URL and the next word.
        line = _interleave(texts, values, pad=False)
        if Counter(find_placeholders(line)) != wanted:
            line = _interleave(texts, values, pad=True)
        if Counter(find_placeholders(line)) != wanted:
            line = _interleave([re.sub("[%{}<>$&@/]", " ", text) for text in texts], values, pad=True)
        return line

    def _parse(self, output: str) -> tuple[list[str], list[int]]:
        """The output as n + 1 texts around n value numbers (from 0), with the model's mistakes repaired."""
        parts = MASK.split(output)
        missing = sorted(set(range(len(self.values))) - {int(number) - 1 for number in parts[1::2]})
        unused = set(range(len(self.values)))
        stray = {ord(c): None for c in _SYNTAX if c in "".join(self.values) and c not in MASK.sub("", self.text)}
        clean = [_without_placeholders(_without_placeholders(text).translate(stray)) for text in parts[::2]]
        line = clean[0]
        for written, text in zip(parts[1::2], clean[1:], strict=True):
            number = int(written) - 1
            if number not in unused:  # a repeated or invented token still shows where something belongs
                number = missing.pop(0) if missing else -1
            unused.discard(number)
            line = f"{line}{{{number + 1}}}{text}" if number >= 0 else _closed_up(line, text)
        for number in missing:
            line = self._reinsert(line, number)
        parts = MASK.split(line)
        return parts[::2], [int(number) - 1 for number in parts[1::2]]

    def _reinsert(self, line: str, number: int) -> str:
        """Put a dropped token as far through the output as it was through the source."""
        token = f"{{{number + 1}}}"
        before, _, after = (MASK.sub("", part).strip() for part in self.text.partition(token))
        body = line.rstrip(_FINAL_PUNCTUATION) if after else line
        share = len(before) / max(1, len(before) + len(after.rstrip(_FINAL_PUNCTUATION)))
        return insert_token(body, token, share) + line[len(body) :]

    def _in_safe_order(self, numbers: list[int]) -> list[int]:
        """Keep the model's order unless it would swap unnumbered arguments or break the nesting of tags."""
        unnumbered = [number for number in numbers if UNNUMBERED.search(self.values[number].replace("%%", ""))]
        tags = [number for number in numbers if _TAG.match(self.values[number])]
        if unnumbered == sorted(unnumbered) and self._nesting(tags) == self._nesting(sorted(tags)):
            return numbers
        bound = {*unnumbered, *tags}
        in_order = iter(sorted(bound))
        return [next(in_order) if number in bound else number for number in numbers]

    def _nesting(self, tags: list[int]) -> dict[int, tuple[int, ...]]:
        """For each tag, the tags that are open before it."""
        nesting: dict[int, tuple[int, ...]] = {}
        opened: list[int] = []
        for number in tags:
            nesting[number] = tuple(opened)
            if not self.values[number].startswith("</"):
                opened += [] if self.values[number].endswith("/>") else [number]
            elif opened:
                opened.pop()
            else:  # it was opened in an earlier part of the line, so nothing may cross it
                nesting[number] = tuple(sorted(nesting))
        return nesting


def mask_source(line: str, glossary: Glossary | None = None, *, protect: bool = True) -> Masked:
    """Mask the placeholders of a normalised line, and the glossary's terms between them."""
    parts, values, done = [], [], 0
    spans = [
        (match.start(), match.end(), match[0])
        for match in (match_placeholders(line) if protect else MASK.finditer(line))
    ]
    if glossary:
        gaps = zip([0] + [end for _, end, _ in spans], [start for start, _, _ in spans] + [len(line)], strict=True)
        spans += [
            (at + start, at + end, term) for at, stop in gaps for start, end, term in glossary.find(line[at:stop])
        ]
    for start, end, value in sorted(spans):
        values.append(value)
        parts += [line[done:start], f"{{{len(values)}}}"]
        done = end
    return Masked("".join(parts) + line[done:], values)


def join_parts(parts: Sequence[str], gap: str) -> str:
    """Join the translated parts of a line, so that no placeholder appears or changes at a seam."""
    seams = (gap or " " * inside_word(left[-1:] + right[:1], 1) for left, right in pairwise(parts))
    line = normalize(parts[0] + "".join(seam + part for seam, part in zip(seams, parts[1:], strict=True)))
    wanted = [found for part in parts for found in find_placeholders(part)]
    return line if find_placeholders(line) == wanted else normalize(" ".join(parts))


def _without_placeholders(text: str) -> str:
    """Take out the placeholders that a model made up."""
    while match := next(match_placeholders(text), None):  # taking one out can join its neighbours into another
        before, after = text[: match.start()], text[match.end() :]
        if match[0][1:].isdigit():  # "$5" may well be a price, so it is only made harmless
            text = f"{before}{match[0][0]} {match[0][1:]}{after}"
        else:
            text = _closed_up(before, after)
    return text


def _closed_up(before: str, after: str) -> str:
    """The text around something that was taken out, with no space left before punctuation."""
    if after and after[0] in ",.;:!?)":
        return before.rstrip(" ") + after
    return before + " " * inside_word(before[-1:] + after[:1], 1) + after


def _interleave(texts: Sequence[str], values: Sequence[str], *, pad: bool) -> str:
    line = texts[0]
    for value, text in zip(values, texts[1:], strict=True):
        is_term = not PLACEHOLDER.fullmatch(value)
        for part in (value, text):
            glued = is_term and inside_word(line[-1:] + part[:1], 1)
            line += f" {part}" if pad or glued else part
    return normalize(line)
