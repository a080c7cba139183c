"""Finding what must pass through translation untouched, and hiding it behind the mask tokens {1}, {2}..."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from fairseq_xlnmt.text.languages import UNSPACED, normalize

# Every repetition is bounded or possessive and starts at a boundary, so that matching takes linear time.
_FORMAT = r"[-+#0',]{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh|ll|[hlLqjzt])?[diuoxXeEfFgGcspr@S]"
_URL_CHARACTER = rf"(?:[-.~:/?#@!$&*+,;=%]|[^\W{UNSPACED}]|\{{\w{{1,40}}\}}|\([-\w.,%]{{0,80}}\))"
# Chinese runs straight on after a URL, so it is part of one only as a whole step of the path.
_URL_STEP = rf"(?<=[/=#_])(?:(?=\w)[{UNSPACED}]){{1,80}}+(?![^ -~])"
_ATTRIBUTE = r""" [-\w:.@]{1,60}+(?: ?= ?(?:"[^"]{0,2000}+"|'[^']{0,2000}+'|[^\s<>"']{1,2000}+))?"""
_KINDS = {
    "tag": rf"</?(?:[A-Za-z][-A-Za-z0-9_:.]{{0,60}}+(?:(?=[^<>]{{1,200}}=)(?:{_ATTRIBUTE}){{1,40}}+)?|\d{{1,2}}) ?/?>",
    "entity": r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#\d{1,7}|#[xX][0-9A-Fa-f]{1,6});",
    "url": rf"(?<![A-Za-z0-9])(?:[A-Za-z][A-Za-z0-9+]{{1,19}}://|www\.(?=\w))"
    rf"(?:{_URL_CHARACTER}|{_URL_STEP})+(?<![.,;:!?*])",
    "email": r"(?<![-A-Za-z0-9._+])[-A-Za-z0-9._+]{1,64}+@(?:[-A-Za-z0-9]{1,63}+\.){1,8}[A-Za-z]{2,24}+",
    "percent": rf"%%|%(?:\d{{1,2}}\$|\([-\w.]{{1,60}}\)){_FORMAT}|%[A-Z][A-Z_]{{2,40}}%",
    # In "100%sure" the sign belongs to the number.
    "printf": rf"(?<!\d)%{_FORMAT}|%{_FORMAT}(?![A-Za-z])",
    "qt_or_date": r"(?<!\d)%(?:L?[1-9]\d?(?!\d)|-?[A-Za-z](?![A-Za-z]))",
    "brace": r"\{\{[^{}]{1,100}+\}\}|\{ [-$]?[-\w.]{1,60}+ \}"
    r"|[$%]?\{[-\w.\[\]$]{0,60}+(?:![rsa])?(?:[:,][^{}]{0,40}+)?\}",
    # "$5.99" and "$20" are prices.
    "dollar": r"\$(?:[1-9](?!\d|[.,]\d)|\([A-Za-z_]\w{0,60}\)|[A-Za-z_][A-Za-z0-9_]{0,60}+(?:\$(?![A-Za-z0-9_{(]))?)",
}
PLACEHOLDER = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()))
_HINT = re.compile(r"[<&@%{$]|://|www\.")
# A program fills these from left to right, wherever they stand; a tag or a URL may hold one too.
UNNUMBERED = re.compile(rf"%{_FORMAT}|\{{(?:[:!][^{{}}]*+)?\}}")


def match_placeholders(line: str) -> Iterator[re.Match[str]]:
    return PLACEHOLDER.finditer(line) if _HINT.search(line) else iter(())


def find_placeholders(line: str) -> list[str]:
    return [match[0] for match in match_placeholders(line)]


def mask(line: str) -> str:
    """A normalised source line as the model reads it: its placeholders become {1}, {2}... from left to right."""
    numbers = count(1)
    return PLACEHOLDER.sub(lambda _: f"{{{next(numbers)}}}", line) if _HINT.search(line) else line


def mask_pair(source: str, target: str) -> tuple[str, str]:
    """Mask a normalised pair, so that a placeholder has the same token on both sides."""
    tokens: dict[str, list[str]] = {}
    for number, match in enumerate(match_placeholders(source), 1):
        tokens.setdefault(match[0], []).append(f"{{{number}}}")
    if not tokens:
        return source, target
    return mask(source), PLACEHOLDER.sub(lambda match: (tokens.get(match[0]) or [match[0]]).pop(0), target)


def placeholders_kept(sources: Iterable[str], outputs: Iterable[str]) -> tuple[int, int]:
    """How many placeholders came through, and out of how many. One that was repeated or invented counts as broken."""
    kept = total = 0
    for source, output in zip(sources, outputs, strict=True):
        wanted, found = (Counter(find_placeholders(normalize(line))) for line in (source, output))
        kept += (wanted & found).total()
        total += (wanted | found).total()
    return kept, total


_BOUNDARY = re.compile(rf"^|$| |(?<=[{UNSPACED}])(?=[{UNSPACED}])")


def nearest_boundary(text: str, share: float) -> int:
    """The position between words, or at either end, that is closest to `share` of the way through the text."""
    return min((match.start() for match in _BOUNDARY.finditer(text)), key=lambda at: abs(at - share * len(text)))


def insert_token(text: str, token: str, share: float) -> str:
    """Put a mask token between two words, with spaces unless its neighbours are written without them."""
    position = nearest_boundary(text, share)
    gap = "" if re.search(f"[{UNSPACED}]", text[max(0, position - 1) : position + 1]) else " "
    return normalize(f"{text[:position]}{gap}{token}{gap}{text[position:]}")


class TrainingMasker:
    """Masks training pairs in turn, and sees to it that a model meets mask tokens even if the corpus has none.

    The aim is a mask in 5% of the pairs, or in up to 15% of a small corpus, where 5% would be too few to learn from.
    Short of that, numbers and names that both sides share are masked. Far short of it, tokens are inserted at
    matching places instead, which at least teaches the model to copy them.
    """

    _NAME = re.compile(r"(?<![A-Za-z0-9])[A-Z0-9][A-Za-z0-9]*+(?:[-.][A-Za-z0-9]++)*+" rf"(?![^\W{UNSPACED}])")
    _GRACE = 50  # pairs to wait for real placeholders; a handful of pairs is left as it is

    def __init__(self) -> None:
        self._seen = self._masked = 0
        self._random = random.Random(1)

    def __call__(self, source: str, target: str) -> tuple[str, str]:
        self._seen += 1
        due = self._seen - self._GRACE
        wanted = max(0.05 * due, min(0.15 * due, 500))
        if any(match_placeholders(source)):
            source, target = mask_pair(source, target)
        elif self._masked < wanted and (names := self._shared_names(source, target)):
            source, target = (self._NAME.sub(lambda m: names.get(m[0], m[0]), side) for side in (source, target))
        elif self._masked < 0.6 * wanted:
            places = sorted(
                self._random.choice((0, 1, self._random.random())) for _ in range(self._random.randint(1, 2))
            )
            source, target = (self._with_tokens(side, places) for side in (source, target))
        else:
            return source, target
        self._masked += 1
        return source, target

    def _shared_names(self, source: str, target: str) -> dict[str, str]:
        in_source, in_target = Counter(self._NAME.findall(source)), Counter(self._NAME.findall(target))
        names = [name for name in in_source if in_source[name] == in_target[name] == 1]
        return {name: f"{{{number}}}" for number, name in enumerate(names[:4], 1)}

    @staticmethod
    def _with_tokens(text: str, places: list[float]) -> str:
        for place in places:
            text = insert_token(text, "{1}", place)
        return mask(text)
