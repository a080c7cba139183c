"""The source vocabulary of a model with a pretrained encoder: that encoder's pieces, and ours for what it lacks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

import regex

from fairseq_xlnmt.files import read_json, write_json
from fairseq_xlnmt.text.codec import BYTE_PIECE, BYTES, MASK_PATTERN, RESERVED, UNK, WORD_START, Codec, escape
from fairseq_xlnmt.text.languages import UNSPACED, normalize
from fairseq_xlnmt.text.pretrained import PretrainedVocabulary, read_encoder

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MAX_ADDED_CHARACTERS = 5000
_LONGEST_PIECE = 24
_EQUIVALENTS = {
    character: equivalent
    for characters, equivalent in {
        "“”„‟«»「」『』〝〞″": '"',
        "‘’‚‛‹›′`´ʼ": "'",
        "‐‑‒–—―−─": "-",
        "…⋯": "...",
        "•‧・∙": "·",
        "、": ",",
        "。": ".",
        "【〔〖": "[",
        "】〕〗": "]",
    }.items()
    for character in characters
}
_UNIT = regex.compile(rf"(?P<mask>{MASK_PATTERN})|[[\w\p{{Cf}}\u202f]--[_{UNSPACED}]]+|[^ ]", regex.VERSION1)
_MASK = regex.compile(MASK_PATTERN)


def _count_marks(text: str) -> int:
    return sum(unicodedata.category(character)[0] == "M" for character in unicodedata.normalize("NFD", text))


class EncoderCodec(Codec):
    """Text that the encoder's tokenizer keeps is encoded exactly as it would do it.

    A character that it would drop, strip of a mark or call unknown is folded to an equivalent if there is one.
    Otherwise it is *foreign*, and its word is spelt from the longest pieces at hand, down to single bytes.
    """

    kind = "encoder"

    def __init__(self, tokenizer: "Tokenizer", symbols: list[str], vocabulary: PretrainedVocabulary) -> None:
        self.symbols, self.vocabulary = symbols, vocabulary
        self._tokenizer = tokenizer
        tokenizer.encode_special_tokens = True  # a typed "[SEP]" is text
        self._our_ids = dict(zip(vocabulary.ids, range(len(symbols)), strict=True))
        # Characters are judged as they are first met.
        self._kept: set[str] = {" "}
        self._folds: dict[int, str] = {}
        self._foreign: set[str] = set()

    @classmethod
    def learn(cls, name: str, lines: Iterable[str]) -> "EncoderCodec":
        """Take the vocabulary of the encoder `name`, and add a piece for each foreign character in `lines`."""
        tokenizer, pieces, vocabulary = read_encoder(name)

        def with_added(added: list[str]) -> EncoderCodec:
            symbols = list(dict.fromkeys([*RESERVED, *pieces, WORD_START, *BYTES, *added]))
            ids = [-1] * len(RESERVED) + [pieces.get(symbol, -1) for symbol in symbols[len(RESERVED) :]]
            return cls(tokenizer, symbols, replace(vocabulary, ids=ids))

        plain, counts = with_added([]), Counter(chain.from_iterable(lines))
        plain._judge(counts)
        foreign = [escape(character) for character, _ in counts.most_common() if character in plain._foreign]
        return with_added(foreign[:MAX_ADDED_CHARACTERS])

    def encode(self, line: str) -> list[int]:
        line = normalize(line)
        if not self._kept.issuperset(line):
            self._judge(line)
            line = line.translate(self._folds)
        if self._foreign.isdisjoint(line) and not _MASK.search(line):
            return self._tokenize(line)
        ids, done = [], 0
        for unit in _UNIT.finditer(line):
            if unit["mask"] or not self._foreign.isdisjoint(unit[0]):
                ids += self._tokenize(line[done : unit.start()].rstrip(" "))
                ids += [RESERVED.index(unit[0])] if unit["mask"] else self._spell(line, *unit.span())
                done = unit.end()
        return ids + self._tokenize(line[done:])

    def coverage(self, lines: Sequence[str]) -> dict[str, float]:
        """The shares of lines in which the encoder's own tokenizer would lose a character, and what we do instead."""
        counts: Counter[str] = Counter()
        for line in map(normalize, lines):
            if not self._kept.issuperset(line):
                self._judge(line)
                foreign = [escape(character) in self.index for character in self._foreign.intersection(line)]
                counts["unknown_to_encoder"] += not self._kept.issuperset(line)
                counts["folded"] += line.translate(self._folds) != line
                counts["added_pieces"] += any(foreign)
                counts["bytes"] += not all(foreign)
        names = ("unknown_to_encoder", "folded", "added_pieces", "bytes")
        return {name: counts[name] / max(1, len(lines)) for name in names}

    def _judge(self, characters: Iterable[str]) -> None:
        for character in set(characters) - self._kept - self._foreign:
            if ord(character) in self._folds:
                continue
            folds = [_EQUIVALENTS.get(character, ""), unicodedata.normalize("NFKC", character)]
            if self._survives(character):
                self._kept.add(character)
            elif fold := next((fold for fold in folds if fold.strip() and all(map(self._survives, fold))), ""):
                self._folds[ord(character)] = fold
            else:
                self._foreign.add(character)

    def _survives(self, character: str) -> bool:
        encoding = self._tokenizer.encode(character, add_special_tokens=False)
        ids = [self._our_ids.get(index, UNK) for index in encoding.ids]
        # The letter keeps a lone joint from counting as a blank line.
        text = self.decode_pieces(["a", *(self.symbols[index] for index in ids)])[1:]
        return UNK not in ids and text != "" and _count_marks(text) >= _count_marks(character)

    def _tokenize(self, text: str) -> list[int]:
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        ids = [self._our_ids.get(index, UNK) for index in encoding.ids]
        if UNK not in ids:
            return ids
        # Known characters can still make an unknown word (WordPiece) or spell a special token (Unigram).
        spans = zip(ids, encoding.offsets, strict=True)
        return [part for index, span in spans for part in (self._spell(text, *span) if index == UNK else [index])]

    def _spell(self, line: str, start: int, end: int) -> Iterator[int]:
        normalizer = self._tokenizer.normalizer  # it may lower-case
        word = "".join(
            character if character in self._foreign or not normalizer else normalizer.normalize_str(character).strip()
            for character in line[start:end].replace(" ", "")
        )
        word = WORD_START * (start == 0 or line[start - 1] == " ") + escape(word)
        position = 0
        while position < len(word):
            prefixes = (word[position : position + length] for length in range(_LONGEST_PIECE, 0, -1))
            if piece := next(filter(self._is_text_piece, prefixes), ""):
                yield self.index[piece]
            else:
                yield from (self.index[BYTES[byte]] for byte in word[position].encode())
            position += len(piece) or 1

    def _is_text_piece(self, piece: str) -> bool:
        return self.index.get(piece, UNK) >= len(RESERVED) and not BYTE_PIECE.fullmatch(piece)

    def without_path(self) -> Self:
        path = Path(self.vocabulary.name)
        name = path.name if path.is_absolute() else self.vocabulary.name
        return type(self)(self._tokenizer, self.symbols, replace(self.vocabulary, name=name))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        write_json(folder / "pieces.json", {"symbols": self.symbols, "encoder": asdict(self.vocabulary)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        from tokenizers import Tokenizer

        saved = read_json(folder / "pieces.json")
        tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        return cls(tokenizer, saved["symbols"], PretrainedVocabulary(**saved["encoder"]))
