"""From corpora to a data folder: read, clean, split, learn the vocabulary, binarise."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fairseq_xlnmt.corpus.cleaning import drop_duplicates
from fairseq_xlnmt.corpus.columns import store_lines, stream_lines
from fairseq_xlnmt.corpus.data_folder import SPLITS, Direction
from fairseq_xlnmt.corpus.reading import read_corpora
from fairseq_xlnmt.corpus.selection import Limits, Selection
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.encoder_codec import EncoderCodec
from fairseq_xlnmt.text.learning import PipelineOptions, learn_pipeline
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.workflows.binarize import check_destination, write_data_folder


def prepare(
    directions: Sequence[Direction],
    train: Sequence[str],
    out: Path,
    *,
    valid: Sequence[str] = (),
    test: Sequence[str] = (),
    synthetic: Sequence[str] = (),
    options: PipelineOptions | None = None,
    limits: Limits | None = None,
    vocabulary_from: Path | None = None,
) -> dict[str, Any]:
    """Write the data folder `out`, and return its report. On any failure, an earlier `out` stays as it was."""
    options, limits = options or PipelineOptions(), limits or Limits()
    check_destination(out)
    options.check(directions)
    pipeline = _reuse_pipeline(vocabulary_from, directions, options) if vocabulary_from else None
    # Beside the result rather than in /tmp, which is often small and held in memory.
    place = next(parent for parent in out.resolve().parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=".xlnmt-prepare-", dir=place) as folder:
        scratch = Path(folder)
        given = {"train": train, "valid": valid, "test": test, "synthetic": synthetic}
        corpora = {split: read_corpora(list(map(str, names)), directions, scratch) for split, names in given.items()}
        selection = Selection(corpora, limits, scratch)
        pipeline = pipeline or learn_pipeline(_training_texts(selection, scratch), directions, options)
        report = selection.report() | _encoder_report(pipeline, selection)
        texts = {(split, direction): selection.splits[split, direction] for split in SPLITS for direction in directions}
        return write_data_folder(
            out, pipeline, texts, report, synthetic=selection.synthetic, max_tokens=limits.max_tokens
        )


def _reuse_pipeline(folder: Path, directions: Sequence[Direction], options: PipelineOptions) -> Pipeline:
    if options != PipelineOptions():
        raise UserError("--vocabulary-from takes the vocabulary as it is; drop --encoder and the segmentation options")
    homes = [home for home in (folder / "pipeline", folder / "model" / "pipeline") if home.is_dir()]
    if not homes:
        raise UserError(f"{folder} has no vocabulary; give --vocabulary-from a model folder, a run or a data folder")
    pipeline = Pipeline.load(homes[0])
    for source, target in directions:
        if source not in pipeline.languages or target not in pipeline.languages:
            known = ", ".join(pipeline.languages)
            raise UserError(f"{folder} has a vocabulary for {known}, not for {source}-{target}; use those names")
        if isinstance(pipeline.codec(target), EncoderCodec):
            raise UserError(
                f"{folder} reads {target} with a pretrained encoder, and cannot write it; learn a new vocabulary"
            )
    return replace(pipeline, directions=list(directions))


def _training_texts(selection: Selection, scratch: Path) -> dict[str, Path]:
    """Each language's training lines. Machine-made sources are left out, since they are not how people write."""
    sides: dict[str, list[Path]] = {}
    for direction in selection.directions:
        for language, path in zip(direction, selection.splits["train", direction].paths, strict=True):
            sides.setdefault(language, []).append(path)
        if synthetic := selection.synthetic.get(direction):
            sides[direction[1]].append(synthetic.paths[1])
    return {language: paths[0] if len(paths) == 1 else _distinct(paths, scratch) for language, paths in sides.items()}


def _distinct(paths: Sequence[Path], scratch: Path) -> Path:
    # A sentence that serves several directions counts once.
    lines = chain.from_iterable(map(stream_lines, paths))
    return store_lines((row[0] for row in drop_duplicates(zip(lines, strict=True), Counter())), scratch)[0]


def _encoder_report(pipeline: Pipeline, selection: Selection) -> dict[str, Any]:
    direction = selection.directions[0]
    codec = pipeline.codec(direction[0])
    if not isinstance(codec, EncoderCodec):
        return {}
    shares = {}
    for split in SPLITS:
        rows = selection.splits[split, direction]
        shares[split] = codec.coverage(list(islice(stream_lines(rows.paths[0]), 0, None, 1 + rows.count // 100_000)))
    return {"encoder": {"name": codec.vocabulary.name, "share_of_lines": shares}}
