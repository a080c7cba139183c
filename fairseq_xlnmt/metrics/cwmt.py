"""The scores of the China Workshop on Machine Translation: a reconstruction of its scorer, `mteval_sbp`.

BLEU-SBP is BLEU with the strict brevity penalty of Chiang et al. (2008). Scores are not percentages.
"""

import math
import re
import string
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, zip_longest

import numpy as np
from rapidfuzz.distance import Levenshtein
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from fairseq_xlnmt import __version__
from fairseq_xlnmt.metrics.measure import Measure, Texts, ratio, reference_count
from fairseq_xlnmt.metrics.ngrams import count_ngrams

_BLEU_ORDERS = (4, 5)
_NIST_ORDER = 6
# Chosen so that an output two thirds as long as the references loses half its score.
_NIST_BETA = math.log(2) / math.log(1.5) ** 2

_CJK = "\u2e80-\u31ff\u3d00-\ua4cf\uac00-\ud7a3\uf900-\ufaff\uff00-\uffef"
_WORD = re.compile(rf"[^\s{_CJK}]+|\S")
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def cwmt(systems: Texts, sentence_references: Texts, language: str) -> list[Measure]:
    """The scorer treats every language alike: CJK text by character, the rest by word."""
    encode = _token_numbering()
    references = [[encode(line) for line in lines] for lines in sentence_references]
    counted = [_statistics([encode(line) for line in lines], references) for lines in systems]
    settings = f"nrefs:{reference_count(sentence_references)}|case:lc|tok:cwmt"

    def measure(label: str, details: str, columns: list[str], formula: Callable, lower: bool = False) -> Measure:
        table = np.stack([np.column_stack([statistics[name] for name in columns]) for statistics in counted])
        signature = f"{settings}|{details}|xlnmt:{__version__}"
        return Measure(label.lower().replace("-", "_"), label, signature, table, formula, 4, lower)

    def by_order(order: int, *names: str) -> list[str]:
        return [f"{name}{n}" for name in names for n in range(1, order + 1)]

    bleus = [
        measure(
            f"BLEU{order}{suffix}",
            f"order:{order}|bp:{penalty}|smooth:none",
            [length, "shortest", *by_order(order, "matches", "ngrams")],
            _bleu,
        )
        for suffix, penalty, length in (("", "shortest", "length"), ("-SBP", "strict", "clipped_length"))
        for order in _BLEU_ORDERS
    ]
    error_rate = partial(measure, formula=_error_rate, lower=True)
    nist_columns = ["length", "mean_length", *by_order(_NIST_ORDER, "information", "ngrams")]
    return [
        *bleus,
        measure(f"NIST{_NIST_ORDER}", f"order:{_NIST_ORDER}", nist_columns, _nist),
        measure("GTM", "refs:pooled", ["pooled_matches", "length", "mean_length"], _gtm),
        error_rate("mWER", "refs:nearest", ["edits", "length", "edits_length"]),
        error_rate("mPER", "refs:nearest", ["unshared", "length", "unshared_length"]),
    ]


def _token_numbering() -> Callable[[str], list[int]]:
    """A tokeniser that gives each distinct token a number."""
    numbers: dict[str, int] = {}
    split_13a = Tokenizer13a()

    # No 13a rule looks across a space, so each distinct word needs splitting only once.
    @cache
    def encode_word(word: str) -> list[int]:
        return [numbers.setdefault(token, len(numbers)) for token in split_13a(word.translate(_LOWER_ASCII)).split()]

    return lambda line: list(chain.from_iterable(map(encode_word, _WORD.findall(line))))


def _statistics(outputs: list[list[int]], references: list[list[list[int]]]) -> dict[str, np.ndarray]:
    """One system's statistics, each of shape (sentences,). `references` is by sentence."""
    texts = list(zip_longest(*references, fillvalue=()))
    length = np.array([len(tokens) for tokens in outputs])
    # (references, sentences), NaN where a sentence has fewer references than others
    present = np.arange(len(texts))[:, None] < [len(lines) for lines in references]
    reference_lengths = np.where(present, [[len(tokens) for tokens in text] for text in texts], np.nan)
    shortest, mean_length = np.nanmin(reference_lengths, axis=0), np.nanmean(reference_lengths, axis=0)
    statistics = {
        "length": length,
        "clipped_length": np.minimum(length, shortest),
        "shortest": shortest,
        "mean_length": mean_length,
    }

    def add_nearest(name: str, distances: np.ndarray) -> None:
        nearest = np.nanargmin(np.where(present, distances, np.nan), axis=0), np.arange(len(outputs))
        statistics[name], statistics[f"{name}_length"] = distances[nearest], reference_lengths[nearest]

    add_nearest("edits", np.array([list(map(Levenshtein.distance, outputs, text)) for text in texts]))
    for order, counts in enumerate(count_ngrams([outputs, *texts], _NIST_ORDER), start=1):
        matches = np.minimum(counts.output, counts.references.max(axis=0))
        statistics[f"ngrams{order}"] = (length - order + 1).clip(min=0)
        statistics[f"matches{order}"] = counts.sum_by_sentence(matches)
        statistics[f"information{order}"] = counts.sum_by_sentence(matches * counts.information)
        if order == 1:
            pooled = counts.sum_by_sentence(np.minimum(counts.output, counts.references.sum(axis=0)))
            statistics["pooled_matches"] = np.minimum(pooled, mean_length)
            shared = [counts.sum_by_sentence(np.minimum(counts.output, row)) for row in counts.references]
            add_nearest("unshared", np.maximum(length, reference_lengths) - shared)
    return statistics


def _bleu(sums: np.ndarray) -> np.ndarray:
    length, reference_length = sums[..., 0], sums[..., 1]
    precisions = ratio(*np.split(sums[..., 2:], 2, axis=-1))
    penalty = np.exp(1 - ratio(reference_length, length)).clip(max=1)
    return precisions.prod(axis=-1) ** (1 / precisions.shape[-1]) * penalty


def _nist(sums: np.ndarray) -> np.ndarray:
    brevity = ratio(sums[..., 0], sums[..., 1]).clip(1e-9, 1)
    return ratio(*np.split(sums[..., 2:], 2, axis=-1)).sum(axis=-1) * np.exp(-_NIST_BETA * np.log(brevity) ** 2)


def _gtm(sums: np.ndarray) -> np.ndarray:
    return ratio(2 * sums[..., 0], sums[..., 1] + sums[..., 2])


def _error_rate(sums: np.ndarray) -> np.ndarray:
    return ratio(sums[..., 0], sums[..., 1:].max(axis=-1))
