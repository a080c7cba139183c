"""Greedy and beam search over a batch, making the same choices as fairseq's `SequenceGenerator`.

As there, a translation has at least one token, never holds padding, and must end at its limit. `limits` and
`source_lengths` (sentences,) count tokens without EOS.
"""

from itertools import count

import numpy as np

from fairseq_xlnmt.runtime.onnx_engine.graph import Arrays, Graph
from fairseq_xlnmt.runtime.onnx_engine.layout import FIRST, NEXT, STATE
from fairseq_xlnmt.runtime.onnx_engine.stepper import Stepper
from fairseq_xlnmt.text.codec import EOS, PAD
from fairseq_xlnmt.text.translation import Hypothesis

# Among this many more of a row's best words than the beam, enough are neither padding nor EOS.
SPARE_CANDIDATES = 2


def greedy_alone(loop: Graph, arrays: Arrays, limit: int, source_length: int, lenpen: float) -> Hypothesis | None:
    """One sentence without a return to Python at each step. None if the model wanted a word that is forbidden."""
    first_state = {FIRST + name: array for name, array in arrays.items() if name.startswith(STATE)}
    found = loop({**arrays, **first_state, "steps": np.array(limit + 1)})
    *ids, last = found["all.words"].ravel().tolist()
    if len(ids) < limit and (last != EOS or not ids):
        return None
    total = float(found["all.scores"].ravel()[:-1].sum() + found["all.eos_scores"][-1, 0])
    attention = found.get("all.attention")
    alignment = None if attention is None else _align(attention[:-1, 0], np.array([source_length])).tolist()
    return Hypothesis(ids, total / (len(ids) + 1) ** lenpen, alignment)


def greedy_search(
    stepper: Stepper, limits: np.ndarray, source_lengths: np.ndarray, lenpen: float
) -> list[list[Hypothesis]]:
    """Beam search of width 1, with next to no work in a step at which no sentence ends."""
    results: list[list[Hypothesis]] = [[] for _ in limits]
    alive = np.arange(len(limits))
    ids = np.empty((len(limits), limits.max() + 1), dtype=np.int64)  # a row for each of `alive`
    scores, aligned = np.empty(ids.shape, dtype=np.float32), np.empty_like(ids)
    tokens, first_limit = np.full(len(limits), EOS), int(limits.min())
    for step in count():
        best, words, eos_scores, attention, *_ = stepper.step(tokens, best_only=step > 0)
        tokens = ids[:, step] = words[:, 0]
        scores[:, step] = best[:, 0]
        if stepper.aligns:
            aligned[:, step] = _align(attention, source_lengths[alive])
        chosen = tokens.tolist()
        if PAD in chosen or (step == 0 and EOS in chosen):
            choice = np.arange(len(alive)), np.argmin(_forbidden(words, step), axis=1)
            tokens = ids[:, step] = words[choice]
            scores[:, step] = best[choice]
        elif EOS not in chosen and step < first_limit:
            continue
        finished = (tokens == EOS) | (limits[alive] <= step)
        for row in np.flatnonzero(finished).tolist():
            total = float(scores[row, :step].sum() + eos_scores[row])
            alignment = aligned[row, :step].tolist() if stepper.aligns else None
            results[alive[row]] = [Hypothesis(ids[row, :step].tolist(), total / (step + 1) ** lenpen, alignment)]
        if finished.all():
            break
        places = stepper.drop(finished, state_too=True)
        alive, tokens, ids, scores, aligned = (array[places] for array in (alive, tokens, ids, scores, aligned))
        first_limit = int(limits[alive].min())
    return results


def beam_search(
    stepper: Stepper, limits: np.ndarray, source_lengths: np.ndarray, lenpen: float, beam: int
) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. It ends once it has `beam` of them."""
    results: list[list[Hypothesis]] = [[] for _ in limits]
    alive = np.arange(len(limits))
    totals = np.zeros(len(limits), dtype=np.float32)  # one for each row
    ids = aligned = np.empty((len(limits), 0), dtype=np.int64)  # (rows, step)
    first_limit = int(limits.min())
    scores, words, eos_scores, attention, *_ = stepper.step(np.full(len(limits), EOS))
    while True:
        step, candidates = ids.shape[1], words.shape[1]
        if stepper.aligns:
            aligned = np.column_stack([aligned, _align(attention, source_lengths[alive].repeat(stepper.per_sentence))])
        scores[_forbidden(words, step)] = -np.inf
        if step >= first_limit:
            ending = (limits[alive] <= step).repeat(stepper.per_sentence)
            scores[ending] = -np.inf
            scores[ending, 0], words[ending, 0] = eos_scores[ending], EOS
        scores += totals[:, None]
        scores, words = scores.ravel(), words.ravel()  # candidate i continues row i // candidates
        best = _best(scores, len(alive), beam)

        ends = words[best] == EOS
        if step >= first_limit or ends.any():
            for place, index in zip(np.nonzero(ends)[0].tolist(), best[ends].tolist(), strict=True):
                found, row = results[alive[place]], index // candidates
                if len(found) < beam and scores[index] > -np.inf:
                    alignment = aligned[row, :step].tolist() if stepper.aligns else None
                    found.append(Hypothesis(ids[row].tolist(), float(scores[index]) / (step + 1) ** lenpen, alignment))
            finished = np.array([len(results[sentence]) == beam for sentence in alive]) | (limits[alive] <= step)
            if finished.all():
                break
            scores[words == EOS] = -np.inf
            best = _best(scores, len(alive), beam)
            if finished.any():
                places = stepper.drop(finished, state_too=False)
                alive, best = alive[places], best[places]
                first_limit = int(limits[alive].min())

        parents = best // candidates
        rows, tokens, totals = parents.ravel(), words[best.ravel()], scores[best.ravel()]
        ids = np.concatenate([ids[rows], tokens[:, None]], axis=1)
        if stepper.aligns:
            aligned = aligned[rows]
        # Once a hypothesis has ended the others soon do, and entering the loop costs more than one step gains.
        if stepper.loop and len(alive) == 1 and len(rows) == beam and not results[alive[0]]:
            ahead = stepper.run_ahead(rows, tokens, totals, first_limit - step)
            scores, words, eos_scores = (ahead[f"all.{name}"][-1] for name in ("scores", "words", "eos_scores"))
            rows, tokens, sums = (ahead[f"all.{NEXT}{name}"][:-1] for name in ("rows", "tokens", "totals"))
            totals, lineage = sums[-1] if len(sums) else totals, _lineage(rows)
            ids = np.hstack([ids[lineage[0]], np.take_along_axis(tokens, lineage[1:], axis=1).T])
            if stepper.aligns:
                attention = ahead["all.attention"][-1]
                looked_at = _align(ahead["all.attention"][:-1], source_lengths[alive])
                aligned = np.hstack([aligned[lineage[0]], np.take_along_axis(looked_at, lineage[:-1], axis=1).T])
        else:
            stepper.continue_from(parents)
            scores, words, eos_scores, attention, *_ = stepper.step(tokens)
    return [sorted(found, key=lambda hypothesis: -hypothesis.score) for found in results]


def _lineage(parents: np.ndarray) -> np.ndarray:
    """From the rows that each step continued (steps, beam), those that led to the last ones (1 + steps, beam)."""
    rows = [np.arange(parents.shape[1])]
    for continued in parents[::-1]:
        rows.append(continued[rows[-1]])
    return np.array(rows[::-1])


def _forbidden(words: np.ndarray, step: int) -> np.ndarray:
    return (words == PAD) | (words == EOS) if step == 0 else words == PAD


def _best(scores: np.ndarray, sentences: int, beam: int) -> np.ndarray:
    """Where in the flat `scores` each sentence's highest are: (sentences, beam)."""
    best = (-scores).reshape(sentences, -1).argsort(axis=1, kind="stable")[:, :beam]
    return best + np.arange(0, len(scores), len(scores) // sentences)[:, None]


def _align(attention: np.ndarray, source_lengths: np.ndarray) -> np.ndarray:
    """The source token, other than EOS, to which each row attends most."""
    return np.where(np.arange(attention.shape[-1]) < source_lengths[:, None], attention, -1).argmax(axis=-1)
