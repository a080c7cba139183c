"""Write the engine's folder for a model."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from fairseq.data.data_utils import collate_tokens
from fairseq.models.transformer import TransformerDecoderBase

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.one_pass_generator import is_one_pass
from fairseq_xlnmt.modules.stepwise import StepwiseDecoder
from fairseq_xlnmt.runtime.onnx_engine import layout
from fairseq_xlnmt.runtime.onnx_engine.export.calibrate import calibrate
from fairseq_xlnmt.runtime.onnx_engine.export.helpers import move_table_out, write_columns_graph, write_reorder_graph
from fairseq_xlnmt.runtime.onnx_engine.export.layers import Tensors, swap_layers
from fairseq_xlnmt.runtime.onnx_engine.export.loops import write_loops
from fairseq_xlnmt.runtime.onnx_engine.export.passes import OnePassPasses, StepwisePasses
from fairseq_xlnmt.runtime.onnx_engine.export.quantize import quantize_columns
from fairseq_xlnmt.runtime.onnx_engine.export.samples import sample_pairs
from fairseq_xlnmt.runtime.onnx_engine.export.shortlists import SMALLEST_VOCABULARY, learn_shortlist
from fairseq_xlnmt.runtime.onnx_engine.export.smoothing import smooth
from fairseq_xlnmt.runtime.onnx_engine.export.tracing import write_graph
from fairseq_xlnmt.runtime.onnx_engine.shortlist import Shortlist
from fairseq_xlnmt.text.codec import EOS, PAD, UNK

# A recurrent model has no limit of its own.
MOST_POSITIONS = 4096
# About forty sentences, since a pretrained encoder's large channels are the same in all.
SMOOTHING_SAMPLE_COST, SMOOTHING_LENGTH = 10_000, 32


class NotExportable(UserError):
    """The model is sound, but the engine cannot run it."""


def export_engine(task: Any, model: Any, folder: Path, data: Path | None = None, precision: str = "int8") -> None:
    """Create `folder`, leaving `model` as it is.

    int8 learns its scales and its shortlist from `data`. Precision "float32" is fairseq's own arithmetic.
    """
    if not isinstance(model.decoder, TransformerDecoderBase | StepwiseDecoder):
        raise NotExportable(f"the ONNX engine cannot run a {type(model.decoder).__name__}")
    folder.mkdir(parents=True, exist_ok=True)
    for optional in (*layout.LOOPS, layout.TABLE):
        (folder / optional).unlink(missing_ok=True)  # the engine uses any that it finds
    try:
        with torch.no_grad():
            _Exporter(task, model, folder, precision).write(data if precision == "int8" else None)
    except OSError:
        raise
    except Exception as error:  # a layer that cannot be traced fails with any kind of exception
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise NotExportable(f"the ONNX engine cannot run this {type(model).__name__} ({cause})") from error


class _Exporter:
    def __init__(self, task: Any, model: Any, folder: Path, precision: str) -> None:
        self.task, self.folder, self.precision = task, folder, precision
        self.languages = list(task.languages) if hasattr(model.encoder, "embed_languages") else []
        self.search = "stepwise" if not is_one_pass(model) else "ctc" if model.ctc else "lengths"
        self.max_source, self.max_target = (int(min(limit, MOST_POSITIONS)) for limit in model.max_positions())
        # The copy shares the weights, which nothing here changes, and the dictionaries.
        shared = (*model.parameters(), task.source_dictionary, task.target_dictionary)
        self.model = copy.deepcopy(model, {id(part): part for part in shared}).eval()
        self.model.make_generation_fast_()
        slots = model.args.ctc_upsample * self.max_source if self.search == "ctc" else 0
        swap_layers(self.model, max(self.max_source, self.max_target + 1, slots))

    def write(self, data: Path | None) -> None:
        size, shortlist = len(self.task.target_dictionary), None
        if data and hasattr(self.model.encoder, "pretrained"):
            self._smooth(data)
        if data and size >= SMALLEST_VOCABULARY:
            shortlist = self._write_shortlist(data)
        self._write_graphs(shortlist)
        limits = self.max_source, self.max_target - 1
        layout.Manifest(self.search, self.precision, self.languages, *limits, size, bool(shortlist)).write(self.folder)
        if data:
            calibrate(self.folder, data, self._directions())
        if self.search == "stepwise":
            write_loops(self.folder)
        move_table_out(self.folder / layout.ENCODER, self.folder / layout.TABLE)

    def _smooth(self, data: Path) -> None:
        sources, _ = sample_pairs(data, self._directions()[0], SMOOTHING_SAMPLE_COST)
        rows = [torch.tensor([*source[: min(SMOOTHING_LENGTH, self.max_source - 1)], EOS]) for source in sources]
        smooth(self.model.encoder.pretrained, collate_tokens(rows, PAD))

    def _directions(self) -> list[tuple[str, str]]:
        pipeline = getattr(self.task, "pipeline", None)
        return pipeline.directions if pipeline else [(self.task.cfg.source_lang, self.task.cfg.target_lang)]

    def _aligns(self) -> bool:
        """Only unknown words need alignments."""
        pipeline = getattr(self.task, "pipeline", None)
        return pipeline is not None and any(pipeline.codec(target).has_unknowns for _, target in pipeline.directions)

    def _write_shortlist(self, data: Path) -> Shortlist:
        symbols = self.task.source_dictionary.symbols, self.task.target_dictionary.symbols
        tables = learn_shortlist(data, self._directions(), *symbols)
        (self.folder / layout.SHORTLIST).write_bytes(safetensors.numpy.save(tables))
        layer = self.model.decoder.output_projection
        bias = np.zeros(layer.out_features, np.float32) if layer.bias is None else layer.bias.detach().numpy()
        write_columns_graph(self.folder / layout.COLUMNS, *quantize_columns(layer.weight.detach().numpy().T), bias)
        return Shortlist(self.folder)

    def _write_graphs(self, shortlist: Shortlist | None) -> None:
        # Two examples that differ in every size.
        sources = [self._source(sentences=2, length=5), self._source(sentences=3, length=8)]
        passes = (StepwisePasses if self.search == "stepwise" else OnePassPasses)(self.model, sources)
        steps = []
        for number, source in enumerate(sources):
            inputs = passes.encode(source)
            if shortlist:
                layer = shortlist.output_layer(source["tokens"].tolist(), self._directions()[0][1])
                inputs |= {name: torch.from_numpy(array) for name, array in _fewer_words(layer, number).items()}
            steps.append(passes.example(inputs, hypotheses=2 + number))

        # The decoder comes first, since the encoder returns only what the decoder turns out to read.
        outputs = [name for name in passes.decode(steps[0]) if name != "attention" or self._aligns()]
        read = write_graph(
            self.folder / layout.DECODER, passes.decode, self.model.decoder, steps, outputs, self.precision
        )
        outputs = [name for name in passes.encode(sources[0]) if name in read]
        write_graph(self.folder / layout.ENCODER, passes.encode, self.model, sources, outputs, self.precision)
        if self.search == "stepwise":
            write_reorder_graph(self.folder / layout.REORDER, [name for name in read if name.startswith(layout.STATE)])

    def _source(self, sentences: int, length: int) -> Tensors:
        counts = torch.tensor(self.task.source_dictionary.count[UNK + 1 :])
        frequent = counts.argsort(descending=True, stable=True) + UNK + 1
        tokens = frequent[torch.arange(sentences * length) % len(frequent)].view(sentences, length)
        tokens[:, -1] = EOS
        inputs = {"tokens": tokens}
        if self.search == "stepwise":
            inputs["padding"] = torch.tensor(sentences)
        if self.languages:
            tags = torch.arange(sentences)
            inputs |= {"src_lang": tags % len(self.languages), "tgt_lang": (tags + 1) % len(self.languages)}
        return inputs


def _fewer_words(layer: dict[str, np.ndarray], number: int) -> dict[str, np.ndarray]:
    """So that the examples' shortlists differ in size whatever the data."""
    return {name: array[..., : 50 + number].copy() for name, array in layer.items()}
