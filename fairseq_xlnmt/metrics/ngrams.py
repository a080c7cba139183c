"""Counting the n-grams of a whole corpus at once, with sorts in place of a dictionary per sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np


@dataclass(frozen=True)
class NgramCounts:
    """The n-grams of one order. A cell is one distinct n-gram in one sentence."""

    output: np.ndarray  # (cells,) occurrences in the output
    references: np.ndarray  # (references, cells) occurrences in each reference
    information: np.ndarray  # (cells,) NIST's weight: bits, from the counts in all the references
    sentence: np.ndarray  # (cells,)
    sentence_count: int

    def sum_by_sentence(self, values: np.ndarray) -> np.ndarray:
        """(cells,) -> (sentences,)"""
        return np.bincount(self.sentence, values, self.sentence_count)


def count_ngrams(texts: Sequence[Sequence[Sequence[int]]], max_order: int) -> Iterator[NgramCounts]:
    """Counts for the orders 1 to `max_order`. `texts` is the output, then each reference, as token ids by sentence."""
    sentence_count = len(texts[0])
    lines = list(chain.from_iterable(texts))
    lengths = np.fromiter(map(len, lines), np.int64)
    tokens = np.fromiter(chain.from_iterable(lines), np.int64)
    vocabulary_size = tokens.max(initial=0) + 1

    # These four have one entry for each place at which an n-gram of the current order starts.
    start = np.arange(len(tokens))
    line = np.repeat(np.arange(len(lines)), lengths)
    ngram = np.zeros_like(tokens)
    prefix_frequency = np.full_like(tokens, lengths[sentence_count:].sum())
    line_ends = lengths.cumsum()
    for order in range(1, max_order + 1):
        fits = start + order <= line_ends[line]
        start, line, ngram, prefix_frequency = start[fits], line[fits], ngram[fits], prefix_frequency[fits]
        text, sentence = np.divmod(line, sentence_count)
        # An n-gram is numbered by the number of its prefix and its last token.
        distinct, ngram = np.unique(ngram * vocabulary_size + tokens[start + order - 1], return_inverse=True)
        frequency = np.bincount(ngram[text > 0], minlength=len(distinct))[ngram]
        cells, cell = np.unique(sentence * len(distinct) + ngram, return_inverse=True)
        counts = np.bincount(text * len(cells) + cell, minlength=len(texts) * len(cells)).reshape(len(texts), -1)
        information = np.zeros(len(cells))
        information[cell] = np.log2(prefix_frequency.clip(min=1) / frequency.clip(min=1))
        yield NgramCounts(counts[0], counts[1:], information, cells // max(len(distinct), 1), sentence_count)
        prefix_frequency = frequency
