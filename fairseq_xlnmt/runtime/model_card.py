"""The README.md of a model folder, with the metadata that the Hugging Face Hub reads."""

import re
import shlex
from pathlib import Path
from typing import Any

import jinja2
import yaml

from fairseq_xlnmt.runtime import hub
from fairseq_xlnmt.text.pipeline import Pipeline

# split -> direction -> metric -> {"score", "signature"}
Scores = dict[str, dict[str, dict[str, dict[str, Any]]]]

_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}
_FOLDERS = re.compile(r'(^|[=:,"])(?:~|\.\.?)?/(?:[^:,"]*/)?')


def model_card(pipeline: Pipeline, scores: Scores, **facts: Any) -> str:
    encoder = pipeline.encoder.name if pipeline.encoder else None
    metadata: dict[str, Any] = {
        "language": sorted({"mn" if language == "mong" else language for language in pipeline.languages}),
        "library_name": "fairseq_xlnmt",
        "pipeline_tag": "translation",
        "tags": ["translation", "fairseq"],
    }
    if encoder and hub.is_id(encoder):
        metadata["base_model"] = encoder
    if results := [_result(split, name, found) for split, part in scores.items() for name, found in part.items()]:
        metadata["model-index"] = [{"name": facts["architecture"], "results": results}]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True)
    return templates.get_template("model_card.md.jinja").render(
        metadata=yaml.safe_dump(metadata, sort_keys=False),
        encoder=encoder,
        directions=pipeline.directions,
        scores=scores,
        split_names=_SPLIT_NAMES,
        **facts,
    )


def _result(split: str, direction: str, scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return {
        "task": {"type": "translation"},
        "dataset": {"type": "custom", "name": f"{direction} {_SPLIT_NAMES[split]} set", "split": split},
        "metrics": [{"type": metric, "value": round(found["score"], 2)} for metric, found in scores.items()],
    }


def without_paths(command: str, data: Path) -> str:
    """A training command that tells nothing of the machine it ran on."""
    words = shlex.split(command.replace("\\\n", " "))
    public = []
    for previous, word in zip(["", *words], words, strict=False):
        if previous == "--save-dir":
            public.append("RUN")
        elif Path(word) == data:
            public.append("DATA")
        else:
            public.append(_FOLDERS.sub(r"\1", word.rstrip("/")))
    return shlex.join(public)
