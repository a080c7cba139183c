"""From outputs and references to scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairseq_xlnmt import __version__
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.metrics.cwmt import cwmt
from fairseq_xlnmt.metrics.inputs import Inputs
from fairseq_xlnmt.metrics.measure import Measure, ratio, references_by_sentence
from fairseq_xlnmt.metrics.repeats import repeats
from fairseq_xlnmt.metrics.sacre import bleu, chrf
from fairseq_xlnmt.text.languages import parse_language
from fairseq_xlnmt.text.placeholders import find_placeholders, placeholders_kept

METRICS = {"bleu": bleu, "chrf": chrf, "cwmt": cwmt, "repeats": repeats}
DEFAULT_METRICS = ("bleu", "chrf")


def measure(inputs: Inputs, language: str, metrics: Sequence[str] = DEFAULT_METRICS) -> list[Measure]:
    """The measures of every system, and last the share of placeholders kept if the text has any."""
    if unknown := set(metrics) - set(METRICS):
        raise UserError(f"unknown metric {min(unknown)!r}; choose from {', '.join(METRICS)}")
    arguments = inputs.systems, references_by_sentence(inputs.references), parse_language(language)
    return [result for name in dict.fromkeys(metrics) for result in METRICS[name](*arguments)] + _placeholders(inputs)


def score(
    outputs: list[str], references: list[list[str]], language: str, metrics: Sequence[str] = DEFAULT_METRICS
) -> dict[str, dict[str, Any]]:
    """One system's scores, as `xlnmt score --json` prints them. `references` has one list of lines per reference."""
    return summarise(measure(Inputs([outputs], references), language, metrics))


def summarise(measures: Sequence[Measure]) -> dict[str, dict[str, Any]]:
    return {result.key: {"score": result.scores().item(), "signature": result.signature} for result in measures}


def _placeholders(inputs: Inputs) -> list[Measure]:
    # A reference has the placeholders of its source, so it stands in when no source is given.
    expected, against = (inputs.sources, "source") if inputs.sources else (inputs.references[0], "reference")
    if not any(map(find_placeholders, expected)):
        return []
    counts = [
        [placeholders_kept([wanted], [output]) for wanted, output in zip(expected, lines, strict=True)]
        for lines in inputs.systems
    ]
    signature = f"against:{against}|xlnmt:{__version__}"
    return [Measure("placeholders", "Placeholders %", signature, np.array(counts), _share_kept)]


def _share_kept(sums: np.ndarray) -> np.ndarray:
    kept, total = sums[..., 0], sums[..., 1]
    return 100 - 100 * ratio(total - kept, total)
