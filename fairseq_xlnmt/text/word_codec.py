"""Closed vocabularies of words, whole or cut by a `Cutter`: the three segmentations of Bao and Zhao's study."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Self

import regex

from fairseq_xlnmt.files import read_json, write_json
from fairseq_xlnmt.text.codec import MASK_PATTERN, MASKS, RESERVED, UNK, WORD_START, Codec, escape
from fairseq_xlnmt.text.cutters import CUTTERS, Cutter
from fairseq_xlnmt.text.languages import UNSPACED, bleu_tokenizer, normalize, sentence_gap
from fairseq_xlnmt.text.mongolian import JOINT

DEFAULT_CAP = 50_000
_LETTER = rf"(?!{JOINT.pattern})[[\w\p{{Cf}}]--[_{UNSPACED}]]\p{{M}}*+"
# A joint or a hyphen (Cyrillic "Chrome-ийн") starts the token of the suffix that it attaches.
_WORD = rf"{MASK_PATTERN}|[-\u202f\u180e]?(?:{_LETTER}){{1,80}}|.\p{{M}}*+"
_UNIT = regex.compile(rf"(?P<space> )?(?:(?P<han>\p{{Han}}{{1,1000}})|(?P<word>{_WORD}))", regex.VERSION1)


def split_words(line: str, language: str) -> Iterator[tuple[str, str]]:
    """Each word, suffix or punctuation mark, escaped, after the mark that says whether a space precedes it."""
    for unit in _UNIT.finditer((sentence_gap(language) + normalize(line)).rstrip(" ")):
        first, *rest = _han_words(unit["han"], language) if unit["han"] else [escape(unit["word"])]
        yield WORD_START if unit["space"] else "", first
        yield from (("", word) for word in rest)


def _han_words(run: str, language: str) -> list[str]:
    if bleu_tokenizer(language) != "zh":
        return list(run)
    import rjieba

    return rjieba.cut(run)


class WordCodec(Codec):
    kind = "words"
    has_unknowns = True

    def __init__(self, language: str, cutter: Cutter, symbols: list[str]) -> None:
        self.language, self.symbols, self._cutter = language, symbols, cutter
        self._cut = lru_cache(maxsize=200_000)(self._cut_word)

    def __reduce__(self) -> tuple[type[Self], tuple[str, Cutter, list[str]]]:
        """Without the cache, which cannot be pickled for fairseq's data workers."""
        return type(self), (self.language, self._cutter, self.symbols)

    @classmethod
    def learn(
        cls, language: str, lines: Iterable[str], learn_cutter: Callable[[Counter[str]], Cutter], cap: int | None
    ) -> Self:
        """Keep the `cap` commonest pieces of the lines' words, as cut by what `learn_cutter` makes of their counts."""
        tokens = Counter(token for line in lines for token in split_words(line, language))
        words: Counter[str] = Counter()
        for (_, word), count in tokens.items():
            if word not in MASKS:
                words[word] += count
        draft = cls(language, learn_cutter(words), [])
        pieces: Counter[str] = Counter()
        for token, count in tokens.items():
            for piece in draft._cut(*token):
                pieces[piece] += count
        ranked = sorted(pieces.keys() - {*RESERVED, WORD_START}, key=lambda piece: (-pieces[piece], piece))
        return cls(language, draft._cutter, [*RESERVED, WORD_START, *ranked[: cap or DEFAULT_CAP]])

    def _cut_word(self, space: str, word: str) -> list[str]:
        if word in MASKS:
            return [space, word] if space else [word]
        first, *rest = self._cutter.cut(word)
        return [space + first, *rest]

    def pieces(self, line: str) -> list[str]:
        return [piece for token in split_words(line, self.language) for piece in self._cut(*token)]

    def encode(self, line: str) -> list[int]:
        return [self.index.get(piece, UNK) for piece in self.pieces(line)]

    def save(self, folder: Path) -> None:
        cutter = {"kind": self._cutter.kind, "rules": self._cutter.rules}
        write_json(folder / "words.json", {"language": self.language, "cutter": cutter, "symbols": self.symbols})

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = read_json(folder / "words.json")
        return cls(saved["language"], CUTTERS[saved["cutter"]["kind"]](saved["cutter"]["rules"]), saved["symbols"])
