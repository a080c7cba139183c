"""The dictionary behind unknown-word replacement: for each source token, the target token most often aligned to it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.corpus.lines import read_text_lines
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.smt.alignment import TokenPair, align, training_pairs
from fairseq_xlnmt.text.codec import MASKS, WORD_START


def most_aligned(pairs: Iterable[TokenPair], alignments: Iterable[np.ndarray]) -> dict[str, str]:
    """Ties go to the lowest code points."""
    counts: Counter[tuple[str, str]] = Counter()
    for (source, target), links in zip(pairs, alignments, strict=True):
        counts.update((source[row], target[column]) for row, column in np.argwhere(links).tolist())
    entries: dict[str, str] = {}
    for source_token, target_token in sorted(counts, key=lambda link: (-counts[link], link)):
        # A placeholder is never looked up, and neither it nor a bare space can stand for a word.
        if source_token not in MASKS and target_token not in (*MASKS, WORD_START):
            entries.setdefault(source_token, target_token)
    return entries


def learn_dictionary(data: DataFolder) -> dict[str, str]:
    pairs = training_pairs(data)
    return most_aligned(pairs, align(pairs)) if pairs else {}


def write_dictionary(data: DataFolder, path: Path) -> None:
    write_lines(path, map("\t".join, sorted(learn_dictionary(data).items())))


def read_dictionary(path: Path) -> dict[str, str]:
    """Read lines of `SOURCE TARGET`. As in fairseq, further columns are ignored and a word's last line wins."""
    entries = {}
    for number, line in enumerate(read_text_lines(path), 1):
        # Not `split()`, which would cut a Mongolian word at its joint.
        columns = [column for column in line.replace("\t", " ").split(" ") if column]
        if len(columns) == 1:
            raise UserError(f"{path}, line {number} has one word; write a source word, a tab and its translation")
        if columns:
            entries[columns[0]] = columns[1]
    return entries
