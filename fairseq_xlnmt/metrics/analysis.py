"""Looking behind a corpus score: by sentence length, and sentence by sentence."""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import regex

from fairseq_xlnmt.metrics.inputs import Inputs
from fairseq_xlnmt.metrics.measure import Measure

_LENGTH_GROUPS = 5
# A group whose sentences have no 4-grams would have a BLEU of 0, however good they are.
_SHORTEST_GROUP_END = 5
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = regex.compile(rf"[[\w\u180e]--[{_UNSPACED}]]+|.", regex.V1 | regex.DOTALL)


@dataclass(frozen=True)
class Example:
    index: int
    scores: list[float]  # each system's sentence chrF
    spans: list[list[tuple[str, bool]]]  # each system's output in parts; True marks words that no reference has


def bleu_by_length(bleu: Measure) -> tuple[list[str], np.ndarray]:
    """The names of the length groups, and the scores: (systems, groups)."""
    lengths = bleu.statistics[0, :, 1]  # sacreBLEU's second statistic is the reference's length
    quantiles = np.quantile(lengths, np.linspace(0, 1, _LENGTH_GROUPS + 1)[1:], method="lower")
    ends = sorted({max(int(end), _SHORTEST_GROUP_END) for end in quantiles})
    groups = {}
    for start, end in pairwise([-1, *ends]):
        members = (start < lengths) & (lengths <= end)
        if members.any():
            low, high = lengths[members].min(), lengths[members].max()
            groups[f"{low}–{high}" if low < high else str(low)] = bleu.scores(members)
    return list(groups), np.column_stack(list(groups.values()))


def telling_examples(chrf: Measure, inputs: Inputs, count: int) -> list[Example]:
    """The sentences on which the systems differ most; for a lone system, its worst."""
    scores = chrf.formula(chrf.statistics)  # (systems, sentences)
    gaps = np.ptp(scores, axis=0) if len(scores) > 1 else 100 - scores[0]
    # Unweighted, the list would hold only one-word sentences, which score either 0 or 100.
    interest = gaps * np.log1p([len(line) for line in inputs.references[0]])
    examples = []
    for index in np.argsort(-interest, kind="stable")[:count].tolist():
        if interest[index] > 1e-6:
            known = {word for lines in inputs.references for word in _WORD.findall(lines[index].casefold())}
            spans = [_spans(lines[index], known) for lines in inputs.systems]
            examples.append(Example(index, scores[:, index].tolist(), spans))
    return examples


def _spans(line: str, known: set[str]) -> list[tuple[str, bool]]:
    runs = groupby(_WORD.findall(line), lambda word: not word.isspace() and word.casefold() not in known)
    return [("".join(words), novel) for novel, words in runs]
