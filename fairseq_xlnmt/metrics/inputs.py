"""Reading outputs and references, and refusing those whose score would mislead."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.languages import parse_language

logger = logging.getLogger(__name__)

# A mark, and where its tool puts it.
_SUBWORD_MARKS = {
    "@@": re.compile(r"\S@@(?:\s|$)"),  # subword-nmt
    "▁": re.compile(r"(?:^|\s)▁"),  # SentencePiece
    "##": re.compile(r"\S ##[^\s#]"),  # WordPiece
    "Ġ": re.compile(r"\sĠ"),  # byte-level BPE
    "</w>": re.compile(r"\S</w>(?:\s|$)"),
}
# Segmented text has marks on far more lines than this; a stray one is just a bad translation.
_STRAY_SHARE = 0.01
_TOKENISED = re.compile("|".join([r"\w \.$", *(pattern.pattern for pattern in _SUBWORD_MARKS.values())]))


@dataclass(frozen=True)
class Inputs:
    """Texts of equal length, each a list of lines."""

    systems: list[list[str]]
    references: list[list[str]]
    sources: list[str] | None = None


def read_inputs(systems: Sequence[Path], references: Sequence[Path], source: Path | None, language: str) -> Inputs:
    paths = [*references, *systems, *([source] if source else [])]
    languages = [parse_language(language)]
    texts = _aligned(
        {path: list(read_text_lines(path, () if path == source else languages)) for path in dict.fromkeys(paths)}
    )
    honest = [texts[path] for path in paths if path not in systems or path in references]
    for path in systems:
        _refuse_subwords(path, texts[path], honest)
    for path in dict.fromkeys([*references, *systems]):
        sample = texts[path][:1000]
        if sum(bool(_TOKENISED.search(line)) for line in sample) > max(10, len(sample) / 3):
            logger.warning("%s looks tokenised; only scores on plain text compare with other people's", path)
    sources = texts[source] if source else None
    return Inputs([texts[path] for path in systems], [texts[path] for path in references], sources)


def _aligned(texts: dict[Path, list[str]]) -> dict[Path, list[str]]:
    """The texts, less the blank lines that an editor left at the end of only some of them."""
    for path, lines in texts.items():
        if not any(map(str.strip, lines)):
            raise UserError(f"{path} is empty, so there is nothing to score; check the step that wrote it")
    shortest = min(texts, key=lambda path: len(texts[path]))
    size = len(texts[shortest])
    for path, lines in texts.items():
        if any(map(str.strip, lines[size:])):
            raise UserError(
                f"{shortest} has {size} lines but {path} has {len(lines)}; "
                "give files with one line for each sentence of the same test set"
            )
    return {path: lines[:size] for path, lines in texts.items()}


def _refuse_subwords(path: Path, outputs: list[str], honest: list[list[str]]) -> None:
    """Refuse marks that the references and the source do not account for."""
    for mark, pattern in _SUBWORD_MARKS.items():
        marked = [index for index, line in enumerate(outputs) if mark in line and pattern.search(line)]
        if not marked:
            continue
        expected = {index for text in honest for index, line in enumerate(text) if mark in line}
        unexpected = [index for index in marked if index not in expected]
        if len(unexpected) > max(len(expected), _STRAY_SHARE * len(outputs)):
            raise UserError(
                f"{path} still has the subword mark {mark} (on {len(unexpected)} of {len(outputs)} lines, first on "
                f"line {unexpected[0] + 1}); join the subwords first, as xlnmt translate and "
                "fairseq-generate --post-process do"
            )
