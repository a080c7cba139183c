"""Decoding with a one-pass model. Its choices are those of `modules.one_pass_search`, as in fairseq's generator."""

import numpy as np

from fairseq_xlnmt.modules.one_pass_search import Candidate, candidate_lengths, rank, read_ctc_slots, read_slots
from fairseq_xlnmt.runtime.onnx_engine.graph import Arrays, Graph
from fairseq_xlnmt.runtime.onnx_engine.layout import MEMORY, SHARED
from fairseq_xlnmt.text.translation import Hypothesis


def ctc_search(decoder: Graph, arrays: Arrays, limits: np.ndarray, beam: int) -> list[list[Hypothesis]]:
    """The sources are equally long, and so are their canvases."""
    filled = decoder(arrays)
    rows = zip(filled["words"], filled["scores"], filled["blank_scores"], limits, strict=True)
    return [_ranked(read_ctc_slots(words, scores, blanks, beam, limit)) for words, scores, blanks, limit in rows]


def length_search(decoder: Graph, arrays: Arrays, limits: np.ndarray, beam: int) -> list[list[Hypothesis]]:
    results: list[list[Hypothesis]] = [[] for _ in limits]
    lengths = candidate_lengths(arrays["slots"], beam, limits)  # (sentences, beam)
    widths = lengths.max(axis=1)
    # Sentences share a pass only if that pads no canvas further than its own sentence does.
    for width in set(widths.tolist()):
        group = np.flatnonzero(widths == width)
        feed = {**arrays, "slots": lengths[group].ravel()}
        feed |= {name: array[group] for name, array in arrays.items() if name.startswith(SHARED)}
        feed |= {name: array[group.repeat(beam)] for name, array in arrays.items() if name.startswith(MEMORY)}
        filled = decoder(feed)
        rows = zip(filled["words"], filled["scores"], feed["slots"], strict=True)
        candidates = [read_slots(words[:slots], scores[:slots]) for words, scores, slots in rows]
        for place, sentence in enumerate(group):
            results[sentence] = _ranked(candidates[place * beam : (place + 1) * beam])
    return results


def _ranked(candidates: list[Candidate]) -> list[Hypothesis]:
    return [Hypothesis(candidate.ids.tolist(), candidate.score) for candidate in rank(candidates)]
