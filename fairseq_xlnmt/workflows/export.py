"""From a checkpoint and its data folder to a model folder, which needs neither."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairseq_xlnmt.corpus.data_folder import DataFolder, direction_name, is_data_folder
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import replacing_folder, write_lines
from fairseq_xlnmt.metrics.scoring import score
from fairseq_xlnmt.runtime import model_folder
from fairseq_xlnmt.runtime.checkpoint import Checkpoint
from fairseq_xlnmt.runtime.model_card import Scores, model_card, without_paths
from fairseq_xlnmt.runtime.translator import Translator
from fairseq_xlnmt.runtime.weights import build_model, write_weights
from fairseq_xlnmt.text.pipeline import Pipeline


def export(run_or_checkpoint: Path, out: Path, data: Path | None = None, scores: bool = True) -> Path:
    """Write the model folder `out`. With `scores`, its card has the folder's own validation and test scores."""
    config = out / model_folder.CONFIG
    if config.exists() and model_folder.FORMAT.encode() not in config.read_bytes():
        raise UserError(f"{out} exists and is not a model folder; choose a new or empty folder")
    checkpoint = Checkpoint.read(run_or_checkpoint)
    corpus = _find_data(checkpoint, data)
    task, model = build_model(checkpoint.task, checkpoint.model, corpus.path, checkpoint.weights, checkpoint.path)
    # A bilingual model may have been trained on one direction of a multilingual folder.
    corpus = replace(corpus, directions=task.directions)
    settings = {"task": checkpoint.task, "model": checkpoint.model, "decoding": task.decoding_defaults(model)}
    with replacing_folder(out, model_folder.CONFIG) as draft:
        write_weights(model, draft / model_folder.WEIGHTS)
        _write_vocabularies(replace(task.pipeline, directions=task.directions), corpus, draft)
        _write_engine(task, model, corpus, draft)
        model_folder.write_config(draft, settings)
        translator = Translator.load(draft)  # what cannot be loaded is not shipped
        command = checkpoint.path.with_name("command.txt")
        card = model_card(
            translator.folder.pipeline,
            _score(translator, corpus) if scores else {},
            architecture=checkpoint.model["_name"],
            parameters=sum(parameter.numel() for parameter in model.parameters()),
            averaged=checkpoint.averaged,
            updates=checkpoint.updates,
            counts=corpus.report["splits"],
            back_translated=sum(corpus.report["synthetic"].values()),
            teacher=corpus.report.get("teacher"),
            engine=translator.engine_name,
            beam=translator.search_options().beam,
            command=command.is_file() and without_paths(command.read_text(encoding="utf-8"), checkpoint.data),
        )
        write_lines(draft / "README.md", card.splitlines())
    return out


def _find_data(checkpoint: Checkpoint, given: Path | None) -> DataFolder:
    # A relative path was relative to where training ran: most likely here, or in a folder above the run.
    homes = [Path(), *checkpoint.path.resolve().parents]
    places = [given] if given else [home / checkpoint.data for home in homes]
    for place in places:
        if is_data_folder(place):
            return DataFolder.open(place)
    for place in places:
        if any(place.glob("dict.*.txt")):
            raise UserError(
                f"{place} has fairseq's dictionaries but no pipeline/, the record of how text becomes tokens, "
                "which a model folder needs; decode with fairseq-generate, or train on a folder from xlnmt prepare"
            )
    raise UserError(f"the data folder of {checkpoint.path} is not at {places[0]}; say where it is with --data")


def _write_vocabularies(pipeline: Pipeline, corpus: DataFolder, folder: Path) -> None:
    pipeline.save(folder / "pipeline", portable=True)
    for language in pipeline.languages:
        shutil.copyfile(corpus.path / f"dict.{language}.txt", folder / f"dict.{language}.txt")
    if len(corpus.directions) == 1 and pipeline.codec(corpus.directions[0][1]).has_unknowns:
        from fairseq_xlnmt.smt.dictionary import write_dictionary

        write_dictionary(corpus, folder / model_folder.ALIGNMENT_DICTIONARY)


def _write_engine(task: Any, model: Any, corpus: DataFolder, folder: Path) -> None:
    from fairseq_xlnmt.runtime.onnx_engine.export import NotExportable, export_engine

    try:
        export_engine(task, model, folder / model_folder.ENGINE, corpus.path)
    except NotExportable as error:
        shutil.rmtree(folder / model_folder.ENGINE, ignore_errors=True)
        print(f"This model will translate with the slower fairseq engine: {error}", file=sys.stderr)


def _score(translator: Translator, corpus: DataFolder) -> Scores:
    scores: Scores = {}
    sets = [(split, direction) for split in ("valid", "test") for direction in translator.directions]
    for split, direction in tqdm(sets, desc="scoring for the model card", unit="set", disable=None, leave=False):
        if corpus.text_paths(split, direction)[0].exists() and (sources := corpus.sources(split, direction)):
            found = score(translator.translate(sources, *direction), corpus.references(split, direction), direction[1])
            scores.setdefault(split, {})[direction_name(direction)] = found
    return scores
