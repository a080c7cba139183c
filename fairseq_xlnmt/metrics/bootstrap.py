"""Confidence intervals and the paired bootstrap test (Koehn 2004), with the samples and conventions of sacreBLEU."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.metrics.measure import Measure

SAMPLES = 1000
MIN_SAMPLES, MAX_SAMPLES = 100, 100_000
SEED = 12345
SIGNIFICANCE_LEVEL = 0.05
_SAMPLES_AT_ONCE = 50


@dataclass(frozen=True)
class Estimate:
    score: float
    low: float  # the ends of the 95% interval
    high: float
    p_value: float | None  # against the baseline; None for the baseline itself

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL


def bootstrap(measures: Sequence[Measure], samples: int = SAMPLES, seed: int = SEED) -> dict[str, list[Estimate]]:
    """For each measure's key, an estimate per system. The first system is the baseline."""
    if not MIN_SAMPLES <= samples <= MAX_SAMPLES or seed < 0:
        raise UserError(f"--samples must be from {MIN_SAMPLES} to {MAX_SAMPLES}, and --seed must not be negative")
    table = np.concatenate([measure.statistics for measure in measures], axis=-1, dtype=float)
    column_ends = np.cumsum([measure.statistics.shape[-1] for measure in measures])
    sums = np.split(_resampled_sums(table, samples, seed), column_ends[:-1], axis=-1)
    return {
        measure.key: _estimates(measure.scores(), measure.formula(columns))
        for measure, columns in zip(measures, sums, strict=True)
    }


def _resampled_sums(table: np.ndarray, samples: int, seed: int) -> np.ndarray:
    """(systems, sentences, columns) -> (systems, samples, columns)"""
    size = table.shape[1]
    generator = np.random.default_rng(seed)
    blocks = []
    for done in range(0, samples, _SAMPLES_AT_ONCE):
        draws = generator.choice(size, (min(_SAMPLES_AT_ONCE, samples - done), size))
        # A sample's sums are one matrix product: how often it drew each sentence, times their statistics.
        blocks.append(np.array([np.bincount(row, minlength=size) for row in draws], dtype=float) @ table)
    return np.concatenate(blocks, axis=1)


def _estimates(scores: np.ndarray, sampled: np.ndarray) -> list[Estimate]:
    """`scores` is (systems,) and `sampled` is (systems, samples)."""
    samples = sampled.shape[1]
    lows, highs = np.sort(sampled)[:, [samples // 40, samples - samples // 40 - 1]].T
    gaps = np.abs(sampled - sampled[0])
    # sacreBLEU counts with ">", which calls a system significantly different from a copy of itself.
    by_chance = gaps - gaps.mean(axis=1, keepdims=True) >= np.abs(scores - scores[0])[:, None] - 1e-12
    p_values = ((by_chance.sum(axis=1) + 1) / (samples + 1)).tolist()
    return list(map(Estimate, scores.tolist(), lows.tolist(), highs.tolist(), [None, *p_values[1:]]))
