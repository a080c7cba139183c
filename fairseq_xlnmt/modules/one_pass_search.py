"""The choices around a one-pass decoder: which lengths to try, and how to read the filled slots.

NumPy only, so that fairseq's generator and the fast engine make the same choices.
"""

from typing import NamedTuple

import numpy as np

# CTC outputs have no use for BOS, so its id stands for the blank.
BLANK = 0
# With CTC, neighbours in the length beam differ by this much in the blank's log-probability.
BLANK_STEP = 0.5


class Candidate(NamedTuple):
    ids: np.ndarray  # without BOS and EOS
    token_scores: np.ndarray  # natural log, one for each id and one for EOS
    score: float  # natural log, per token


def beam_offsets(beam: int) -> np.ndarray:
    """0, 1, -1, 2, -2...: a wider beam holds every narrower one."""
    steps = np.arange(1, beam + 1)
    return steps // 2 * np.where(steps % 2, -1, 1)


def candidate_lengths(predicted: np.ndarray, beam: int, limits: np.ndarray) -> np.ndarray:
    """Slot counts (batch, beam) around `predicted` (batch,), which count BOS and EOS too.

    Each leaves room for at least one token and at most `limits` (batch,).
    """
    longest = limits[:, None] + 2
    centre = np.clip(predicted[:, None], 3, longest)
    return np.clip(centre + beam_offsets(beam), 3, longest)


def read_slots(words: np.ndarray, word_scores: np.ndarray) -> Candidate:
    """One unpadded canvas between its BOS and EOS. Those are given, so the score leaves them out."""
    scores = word_scores[1:-1]
    return Candidate(words[1:-1], np.append(scores, np.float32(0)), float(scores.mean()) if len(scores) else 0.0)


def read_ctc_slots(
    words: np.ndarray, word_scores: np.ndarray, blank_scores: np.ndarray, beam: int, limit: int
) -> list[Candidate]:
    """One unpadded canvas, given each slot's best word and the log-probabilities of that word and of the blank.

    The first candidate is the most probable path. The others favour or penalise the blank, which makes them shorter
    or longer without another pass; their scores are the model's own.
    """
    candidates = []
    for offset in beam_offsets(beam):
        emits = word_scores > blank_scores - BLANK_STEP * offset
        path = np.where(emits, words, BLANK)
        starts = emits & (path != np.append(BLANK, path[:-1]))
        ids = path[starts][:limit]
        # A token answers for its own slots and the blanks before it, and EOS for what is left.
        owners = np.minimum(np.cumsum(starts) - emits, len(ids))
        scores = np.bincount(owners, np.where(emits, word_scores, blank_scores), minlength=len(ids) + 1)
        candidates.append(Candidate(ids, scores.astype(np.float32), float(scores.mean())))
    return candidates


def rank(candidates: list[Candidate]) -> list[Candidate]:
    """Best first, and each translation once."""
    best: dict[bytes, Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        best.setdefault(candidate.ids.tobytes(), candidate)
    return list(best.values())
