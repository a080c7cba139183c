"""Cutting a line that is too long for the model: at sentences, then at clauses, then between words, then anywhere."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import regex

from fairseq_xlnmt.text.languages import UNSPACED

_CLOSERS = r"""["'”’」』»)）\]】]{0,4}+"""
# A full stop after a short capitalised word ("Dr.", "J.") or before a small letter seldom ends a sentence.
_SENTENCE_END = regex.compile(
    rf"[。！？᠃᠉।؟።။។](?![。！？]){_CLOSERS} ?"
    rf"|(?:[!?…]|(?<!\b\p{{Lu}}\p{{Ll}}{{0,2}}|\.\p{{L}}|^\d{{1,2}})\.){_CLOSERS} (?!\p{{Ll}})"
    rf"|(?<=[{UNSPACED}])[!?](?![!?]){_CLOSERS}"
)
_FINER_CUTS = [
    re.compile(rf"[，；：、᠂᠈،؛]{_CLOSERS} ?|[,;:]{_CLOSERS} |(?<=[{UNSPACED}])[,;]| [-–—] "),
    re.compile(" "),
    # A mask token or a character with its marks.
    regex.compile(r"\{\d+\}|\P{M}\p{M}{0,8}|\p{M}"),
]


def _cut(text: str, pattern: re.Pattern[str] | regex.Pattern[str]) -> list[str]:
    ends = dict.fromkeys([0, *(match.end() for match in pattern.finditer(text)), len(text)])
    return [text[start:end] for start, end in pairwise(ends)]


def split_sentences(text: str) -> list[str]:
    """Parts that add up to the text exactly."""
    return _cut(text, _SENTENCE_END)


def split_to_fit(text: str, fits: Callable[[str], bool], level: int = 0) -> Iterator[str]:
    """Parts that add up to the text exactly and each fit, cut at the strongest boundaries that will do."""
    if level == len(_FINER_CUTS) or fits(text):
        yield text
        return
    units, start = _cut(text, _FINER_CUTS[level]), 0
    while start < len(units):
        # Doubling and halving the step finds the longest run that fits with few calls.
        end, step = start, 1
        while step:
            if end + step <= len(units) and fits("".join(units[start : end + step])):
                end, step = end + step, step * 2 if end + 1 - start == step else step // 2
            else:
                step //= 2
        if end == start:
            yield from split_to_fit(units[start], fits, level + 1)
        else:
            yield "".join(units[start:end])
        start = max(end, start + 1)
