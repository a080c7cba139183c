"""Word induction and sentence retrieval (Song et al. 2022): is a text's nearest neighbour its translation?"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

Embed = Callable[[list[str]], np.ndarray]  # texts -> (texts, width)
# Bounds the table of similarities, which would otherwise grow with the square of the list.
_QUERIES_AT_ONCE = 256


def retrieval_accuracy(pairs: Sequence[tuple[str, str]], embed: Embed, cosine: bool = True) -> tuple[float, int]:
    """The percentage of distinct left sides whose nearest right side is one of their own, and their number."""
    candidates = {text: index for index, text in enumerate(dict.fromkeys(right for _, right in pairs))}
    answers = defaultdict(list)
    for left, right in pairs:
        answers[left].append(candidates[right])
    queries, targets = embed(list(answers)), embed(list(candidates))
    if cosine:  # a query's own length changes none of its ranks
        targets = unit_length(targets)
    right_answers, hits = list(answers.values()), 0
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        rows = queries[start : start + _QUERIES_AT_ONCE] @ targets.T
        for row, own in zip(rows, right_answers[start : start + _QUERIES_AT_ONCE], strict=True):
            hits += bool(row[own].max() >= row.max() - 1e-6 * abs(row.max()))
    return 100 * hits / len(queries), len(queries)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
