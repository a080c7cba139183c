"""The rate of repeated tokens: the typical fault of a decoder that writes all its words at once."""

from itertools import pairwise

import numpy as np
from sacrebleu.metrics import BLEU

from fairseq_xlnmt.metrics.measure import Measure, Texts, ratio
from fairseq_xlnmt.text.languages import bleu_tokenizer


def repeats(systems: Texts, sentence_references: Texts, language: str) -> list[Measure]:
    """The percentage of BLEU's tokens that equal the token before. The signature has the references' own rate."""
    tokenize = BLEU(tokenize=bleu_tokenizer(language)).tokenizer

    def count(line: str) -> tuple[int, int]:
        tokens = tokenize(line).split()
        return sum(first == second for first, second in pairwise(tokens)), len(tokens)

    def percentage(sums: np.ndarray) -> np.ndarray:
        return 100 * ratio(sums[..., 0], sums[..., 1])

    in_references = percentage(np.sum([count(line) for lines in sentence_references for line in lines], axis=0))
    statistics = np.array([[count(line) for line in lines] for lines in systems])
    signature = f"tok:{tokenize.signature()}|references:{in_references:.2f}"
    return [Measure("repeats", "Repeats %", signature, statistics, percentage, lower_is_better=True)]
