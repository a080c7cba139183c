"""Sequence-level distillation (Kim and Rush 2016): a student learns from a teacher's translations."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq_xlnmt.corpus.columns import Row, stream_lines
from fairseq_xlnmt.corpus.data_folder import SPLITS, DataFolder, direction_name
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.runtime.translator import Translator
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.workflows.binarize import check_destination, write_data_folder
from fairseq_xlnmt.workflows.resumable import progress_folder, translate_resumably

# The pairs have passed `prepare`'s limit once, so only what exceeds fairseq's 1,024 positions is dropped now.
MAX_TOKENS = 1000


def distill(teacher: Translator, data: DataFolder, out: Path, **options: Any) -> dict[str, Any]:
    """Write a copy of `data` whose training targets are the teacher's, and return its report.

    The vocabulary, the validation and test sets and any back-translated pairs stay as they are.
    """
    if out.exists() and out.samefile(data.path):
        raise UserError(f"--out is {data.path} itself, whose real translations would be lost; choose a new folder")
    check_destination(out)
    taught = {direction: teacher.direction(*direction) for direction in data.directions}
    pipeline, report = Pipeline.load(data.pipeline_path), data.report
    texts = {(split, pair): _rows(data.text_paths(split, pair)) for split in SPLITS for pair in data.directions}
    synthetic = {}
    with progress_folder(out) as folder:
        for direction in data.directions:
            name = direction_name(direction)
            real = report["splits"]["train"][name] - report["synthetic"][name]  # the synthetic pairs come last
            synthetic[direction] = islice(texts["train", direction], real, None)
            sources = folder / f"sources.{name}"
            write_lines(sources, islice(stream_lines(data.text_paths("train", direction)[0]), real))
            targets = translate_resumably(teacher, sources, taught[direction], folder, **options)
            texts["train", direction] = _rows([sources, targets])
        report["teacher"] = {"architecture": teacher.folder.config["model"]["_name"], "id": teacher.folder.fingerprint}
        return write_data_folder(out, pipeline, texts, report, synthetic=synthetic, max_tokens=MAX_TOKENS)


def _rows(paths: list[Path]) -> Iterator[Row]:
    return zip(*map(stream_lines, paths), strict=True)
