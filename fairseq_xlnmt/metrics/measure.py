"""A corpus metric as per-sentence statistics and a formula over their sums.

Scoring, resampling and scoring a subset are then the same thing: sum some rows and apply the formula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# One list of lines per system, or per reference translation.
Texts = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Measure:
    key: str
    label: str
    signature: str
    statistics: np.ndarray  # (systems, sentences, columns)
    formula: Callable[[np.ndarray], np.ndarray]  # sums (..., columns) -> scores (...)
    decimals: int = 2
    lower_is_better: bool = False

    def scores(self, sentences: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Each system's score over these sentences."""
        return self.formula(self.statistics[:, sentences].sum(axis=1))

    def format(self, score: float) -> str:
        return f"{score:.{self.decimals}f}"


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """`above / below`, and 0 where there is nothing below."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)


def references_by_sentence(references: Texts) -> list[list[str]]:
    """Each sentence's references. A blank line means that this translator skipped the sentence."""
    return [[line for line in lines if line.strip()] or [""] for lines in zip(*references, strict=True)]


def reference_count(sentences: Texts) -> str:
    """The `nrefs` field of a signature."""
    counts = set(map(len, sentences))
    return str(counts.pop()) if len(counts) == 1 else "var"
