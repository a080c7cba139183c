"""A document's messages: which direction they go in, and translating them without disturbing their layout."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fairseq_xlnmt.errors import UserError

Direction = tuple[str, str]

# Line breaks and tabs lay a message out, with the spaces beside them; so does the space at either end.
_LAYOUT = re.compile(r"(\A\s+|(?<!\s)\s++\Z|(?<!\s)[^\S\n\r\t]*+[\n\r\t]\s*)")


@dataclass(frozen=True)
class MessageTranslator:
    """`src` and `tgt` are the user's choice, which overrules the languages that the document declares."""

    path: Path
    src: str | None
    tgt: str | None
    select_direction: Callable[[str | None, str | None], Direction]
    translate_lines: Callable[[list[str], Direction], list[str]]

    def direction(self, declared_src: str | None, declared_tgt: str | None) -> Direction:
        try:
            return self.select_direction(self.src or declared_src, self.tgt or declared_tgt)
        except UserError as error:
            if not declared_src and not declared_tgt:
                raise
            raise UserError(
                f"{self.path} declares {declared_src or 'no source language'} -> {declared_tgt or 'no target language'}"
                f": {error} (--src and --tgt overrule the file)"
            ) from error

    def translate(self, texts: list[str], declared_src: str | None, declared_tgt: str | None) -> list[str]:
        """Translate each line of each text, and put the whitespace around the lines back as it was."""
        if not texts:
            return []
        split = [_LAYOUT.split(text) for text in texts]  # words at even places, layout at odd ones
        lines = list(dict.fromkeys(line for parts in split for line in parts[::2] if line))
        done = dict(zip(lines, self.translate_lines(lines, self.direction(declared_src, declared_tgt)), strict=True))
        return ["".join(part if at % 2 else done.get(part, "") for at, part in enumerate(parts)) for parts in split]
