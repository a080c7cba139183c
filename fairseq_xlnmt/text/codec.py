"""What every vocabulary has in common: reserved symbols, the spelling of pieces, and the way back to text."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from fairseq_xlnmt.text.languages import normalize

BOS, PAD, EOS, UNK = 0, 1, 2, 3
BACKTRANSLATED = 4
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<bt>"]
MASKS = [f"{{{number}}}" for number in range(1, 17)]
# Every vocabulary starts with these, so their ids are the same everywhere.
RESERVED = SPECIALS + MASKS
MASK_PATTERN = "|".join(map(re.escape, MASKS))

WORD_START = "▁"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
BYTE_PIECE = re.compile("(?:<0x[0-9A-F]{2}>)+")

# The two Mongolian joints are invisible, and fairseq splits at the first. Their markers belong to the Mongolian
# script, so that SentencePiece may merge them with a suffix. Text that holds a marker itself is escaped.
_ESCAPES = {"\u202f": "᠆", "\u180e": "᠇", "᠆": "␛n", "᠇": "␛m", WORD_START: "␛w", "␛": "␛e"}
_UNESCAPES = {marker: character for character, marker in _ESCAPES.items()}
_NEEDS_ESCAPE = re.compile("|".join(_ESCAPES))
_ESCAPED = re.compile("|".join([*_UNESCAPES, "␛"]))


def escape(text: str) -> str:
    """Text as it is spelt inside pieces: reversibly, with visible joints and no word-start mark."""
    return _NEEDS_ESCAPE.sub(lambda match: _ESCAPES[match[0]], text)


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: _UNESCAPES.get(match[0], ""), text)


def _piece_bytes(piece: str) -> bytes:
    if BYTE_PIECE.fullmatch(piece):
        return bytes.fromhex(piece.replace("<0x", "").replace(">", ""))
    return piece.encode()


class Codec(ABC):
    """Turns a line into ids and back.

    A piece that follows a space begins with U+2581, and any other piece has no mark. No text
    is ever encoded as one of the `SPECIALS`, except as UNK by a closed vocabulary.
    """

    kind: ClassVar[str]
    has_unknowns: ClassVar[bool] = False
    symbols: list[str]

    @abstractmethod
    def encode(self, line: str) -> list[int]:
        """The ids of a line, without EOS."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @classmethod
    @abstractmethod
    def load(cls, folder: Path) -> Self: ...

    def encode_batch(self, lines: Iterable[str]) -> list[list[int]]:
        return [self.encode(line) for line in lines]

    def pieces(self, line: str) -> list[str]:
        """One piece for each id of `encode`, spelt out even where that id is UNK."""
        return [self.symbols[index] for index in self.encode(line)]

    def decode(self, ids: Iterable[int]) -> str:
        """Plain text, without any special symbol."""
        return self.decode_pieces([self.symbols[index] for index in ids])

    def decode_pieces(self, pieces: Iterable[str]) -> str:
        # A model can stop halfway through the bytes of a character.
        text = b"".join(_piece_bytes(piece) for piece in pieces if piece not in SPECIALS).decode(errors="ignore")
        return normalize(unescape(text.replace(WORD_START, " ")))

    @cached_property
    def index(self) -> dict[str, int]:
        """The id of each symbol."""
        return {symbol: index for index, symbol in enumerate(self.symbols)}


def tag_backtranslated(source_ids: Sequence[int]) -> list[int]:
    """Mark a source as machine-made (Caswell et al. 2019, Tagged Back-Translation)."""
    return [BACKTRANSLATED, *source_ids]
