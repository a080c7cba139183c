"""What a reader is handed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fairseq_xlnmt.corpus.lines import decode_blocks, split_lines
from fairseq_xlnmt.corpus.recognition import language_of_tag
from fairseq_xlnmt.errors import UserError

MAX_WHOLE_FILE_BYTES = 50_000_000


@dataclass(frozen=True)
class SourceFile:
    path: Path
    file: IO[bytes]
    wanted: tuple[str, ...]  # the languages that the user asked for, source first

    def blocks(self) -> Iterator[str]:
        return decode_blocks(self.file, self.path, self.wanted)

    def lines(self) -> Iterator[str]:
        return split_lines(self.blocks(), self.path)

    def whole_lines(self) -> Iterator[str]:
        """The lines, for a format whose parser holds the whole file in memory."""
        if self.file.seek(0, 2) > MAX_WHOLE_FILE_BYTES:
            raise UserError(
                f"{self.path} is over {MAX_WHOLE_FILE_BYTES // 10**6} MB, the limit for its format; "
                "split it, or convert it to TSV or JSON Lines"
            )
        return self.lines()

    def language(self, tag: str | None) -> str | None:
        return language_of_tag(tag, self.wanted) if tag else None
