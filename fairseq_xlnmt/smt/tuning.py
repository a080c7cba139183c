"""Choose the decoder's weights for BLEU on the validation set.

Decoding is the slow part, so it happens only once a round. In between, SciPy searches for the
weights that rank the best of all the candidates seen so far first, as in minimum error rate training.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import differential_evolution
from tqdm import trange

from fairseq_xlnmt.metrics.measure import Measure
from fairseq_xlnmt.smt.decoder import FEATURES, FIRST_WEIGHTS, PhraseDecoder

NBEST = 20


def tune(
    decoder: PhraseDecoder,
    sources: Sequence[list[str]],
    measure: Callable[[list[list[list[str]]]], Measure],
    rounds: int,
) -> tuple[list[float], float]:
    """The weights whose own decoding scored best, and that score. `measure` takes tokens by rank, then by sentence."""
    weights, tried = FIRST_WEIGHTS, []
    features, statistics = [], []  # a round each: (ranks, sentences, columns)
    for round_ in trange(rounds + 1, desc="tuning", unit="round", disable=None):
        nbest = NBEST if round_ < rounds else 1
        lists = decoder.search(sources, weights, nbest)
        ranks = [[found[min(rank, len(found) - 1)] for found in lists] for rank in range(nbest)]
        measured = measure([[candidate.tokens for candidate in rank] for rank in ranks])
        tried.append((weights, float(measured.scores()[0])))
        features.append(np.array([[candidate.features for candidate in rank] for rank in ranks]))
        statistics.append(measured.statistics)
        if round_ < rounds:
            weights = _rerank(
                np.concatenate(features), replace(measured, statistics=np.concatenate(statistics)), weights
            )
    return max(tried, key=lambda trial: trial[1])


def _rerank(features: np.ndarray, pool: Measure, start: list[float]) -> list[float]:
    sentences = np.arange(features.shape[1])

    def loss(weights: np.ndarray) -> float:
        return -float(pool.formula(pool.statistics[(features @ weights).argmax(axis=0), sentences].sum(axis=0)))

    bounds = [limits for _, *limits in FEATURES.values()]
    return differential_evolution(loss, bounds, x0=start, seed=1, popsize=6, maxiter=30, tol=0, polish=False).x.tolist()
