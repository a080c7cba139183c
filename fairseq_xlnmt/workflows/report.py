"""The HTML report of ``xlnmt compare``. A section whose inputs are absent is left out."""

import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.metrics.analysis import bleu_by_length, telling_examples
from fairseq_xlnmt.metrics.comparison import Comparison
from fairseq_xlnmt.metrics.inputs import Inputs
from fairseq_xlnmt.metrics.scoring import measure
from fairseq_xlnmt.pages import charts, language_name, render
from fairseq_xlnmt.runtime.model_folder import CONFIG, ModelFolder
from fairseq_xlnmt.text.languages import parse_language

_HISTORY = "history.jsonl"
_EXAMPLES = 12


def write_report(
    page: Path,
    comparison: Comparison,
    inputs: Inputs,
    language: str,
    runs: Mapping[str, Path],
    source_language: str | None = None,
) -> None:
    """`runs` are training runs or model folders, by name. One that has a system's name gets its colour."""
    for run in runs.values():
        if not ((run / _HISTORY).exists() or _has_model(run)):
            raise UserError(f"{run} has no {_HISTORY} and no model; give the folder that xlnmt train wrote")
    language = parse_language(language)
    measures = {result.key: result for result in comparison.measures}
    if missing := [key for key in ("bleu", "chrf") if key not in measures]:
        measures |= {result.key: result for result in measure(inputs, language, missing)}
    colours = charts.assign_colours([*comparison.names, *runs])
    groups, scores = bleu_by_length(measures["bleu"])
    html = render(
        "report",
        comparison=comparison,
        inputs=inputs,
        language=language,
        language_name=language_name(language),
        colours=colours,
        length_chart=charts.length_chart(groups, dict(zip(comparison.names, scores, strict=True)), colours),
        examples=telling_examples(measures["chrf"], inputs, _EXAMPLES),
        **_training_sections(runs, colours),
        **_model_sections(runs, inputs.sources, (source_language, language), colours),
    )
    write_lines(page, [html])


def _has_model(run: Path) -> bool:
    return (run / CONFIG).exists() or (run / "model" / CONFIG).exists()


def _training_sections(runs: Mapping[str, Path], colours: Mapping[str, str]) -> dict[str, Any]:
    histories = {name: history for name, run in runs.items() if (history := _read_history(run / _HISTORY))}
    # The encoder thaws straight after the last validation of stage 1.
    unfrozen = {
        name: before["update"]
        for name, history in histories.items()
        for before, after in pairwise(history)
        if before.get("stage") == 1 < after.get("stage", 1)
    }
    curves = [
        charts.learning_curve(histories, key, label, unfrozen, colours)
        for key, label in (("bleu", "BLEU"), ("loss", "Loss"))
        if any(entry.get(key) is not None for history in histories.values() for entry in history)
    ]
    return {"curves": curves, "unfrozen": unfrozen, "run_names": list(histories)}


def _read_history(path: Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    try:
        return sorted(map(json.loads, filter(str.strip, read_lines(path))), key=lambda entry: entry["update"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}); delete its broken line, or leave this run out") from error


def _model_sections(
    runs: Mapping[str, Path], sources: list[str] | None, tags: tuple[str | None, str], colours: Mapping[str, str]
) -> dict[str, Any]:
    layers, attention = {}, {}
    for name, run in runs.items():
        if not sources or not _has_model(run):
            continue
        from fairseq_xlnmt.runtime.inspection import Inspector

        folder = ModelFolder.open(run)
        try:
            direction = folder.pipeline.direction(*tags)
        except UserError as error:
            known = ", ".join(map("-".join, folder.pipeline.directions))
            raise UserError(f"{run} translates {known}; choose one with --source-lang and --lang") from error
        inspector = Inspector(folder, direction, sources)
        if (weights := inspector.layer_weights()) is not None:
            layers[name] = weights
        if maps := inspector.attention():
            attention[name] = maps
    return {
        "layer_chart": layers and charts.layer_chart(layers, colours),
        "layer_names": layers,
        "attention": attention,
    }
