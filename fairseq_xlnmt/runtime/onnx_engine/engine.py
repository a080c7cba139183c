"""From sentences to batches, threads and graphs.

int8 rounding can turn a difference in a float's last bit into another word, and padding changes the order of
additions. So how far a sentence is padded depends on its own length alone, and never on its batch.
"""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.onnx_engine import layout
from fairseq_xlnmt.runtime.onnx_engine.graph import Arrays, Graph
from fairseq_xlnmt.runtime.onnx_engine.one_pass import ctc_search, length_search
from fairseq_xlnmt.runtime.onnx_engine.search import SPARE_CANDIDATES, beam_search, greedy_alone, greedy_search
from fairseq_xlnmt.runtime.onnx_engine.shortlist import Shortlist
from fairseq_xlnmt.runtime.onnx_engine.stepper import Stepper
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.codec import EOS
from fairseq_xlnmt.text.translation import Hypothesis

if TYPE_CHECKING:
    from fairseq_xlnmt.runtime.model_folder import ModelFolder

# A batch's hypotheses times their source's tokens. It bounds memory, and larger batches fall out of the cache.
STEPWISE_BATCH_TOKENS = 4096
ONE_PASS_BATCH_TOKENS = 128
# Among fewer sentences, one more batch costs more than a narrower output layer saves.
FEWEST_TO_SEPARATE = 32
# Only an encoder as large as a pretrained one gains from several threads within one product.
LARGE_ENCODER_BYTES = 40_000_000


class OnnxEngine:
    def __init__(self, model: "ModelFolder | Path", threads: int | None = None) -> None:
        """`model` is a model folder, or the path of a folder that `export_engine` wrote."""
        folder = model if isinstance(model, Path) else model.path / layout.FOLDER
        self.manifest = layout.Manifest.read(folder)
        self.threads = threads or _cores()
        self.stepwise = self.manifest.search == "stepwise"
        large = (folder / layout.ENCODER).stat().st_size > LARGE_ENCODER_BYTES
        self.encoder = Graph(folder / layout.ENCODER, self.threads if large else 1)
        self.table = {"table": _map_table(folder / layout.TABLE)} if "table" in self.encoder.inputs else {}
        self.decoder = Graph(folder / layout.DECODER)
        if self.stepwise:
            self.reorder = Graph(folder / layout.REORDER)
        self.greedy, self.beam_loop = (
            Graph(folder / name, arena=False) if (folder / name).exists() else None for name in layout.LOOPS
        )
        self.shortlist = Shortlist(folder) if self.manifest.shortlist else None

    def search(
        self, sources: list[list[int]], direction: tuple[str, str], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        if (longest := max(map(len, sources), default=0)) >= self.manifest.max_source:
            raise UserError(f"a sentence has {longest} tokens and the model reads {self.manifest.max_source - 1}")
        batches = list(self._batches(sources, direction[1], options))

        def translate(batch: list[int]) -> list[list[Hypothesis]]:
            return self._search_batch([sources[index] for index in batch], direction, options)

        if self.threads == 1 or len(batches) < 2:
            found = list(map(translate, batches))
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                found = list(pool.map(translate, batches))
        results: list[list[Hypothesis]] = [[] for _ in sources]
        for batch, hypotheses in zip(batches, found, strict=True):
            for index, best in zip(batch, hypotheses, strict=True):
                results[index] = best
        return results

    def _width(self, source: list[int]) -> int:
        """The length to which the decoder sees a source padded: 16, 32, 48, 64, 96, 128..."""
        if not self.stepwise:
            return len(source) + 1
        unit = max(16, 1 << len(source).bit_length() >> 2)
        return (len(source) // unit + 1) * unit

    def _batches(self, sources: list[list[int]], target: str, options: SearchOptions) -> Iterator[list[int]]:
        """Indices of sentences of one width, the longest first, in enough batches to keep every thread busy."""
        # An unfamiliar sentence widens the output layer for its whole batch, so these have batches of their own.
        lists = self.shortlist if len(sources) >= FEWEST_TO_SEPARATE else None
        kinds = [(self._width(source), not lists or lists.is_familiar(source, target)) for source in sources]
        order = sorted(range(len(sources)), key=lambda index: (kinds[index], len(sources[index])), reverse=True)
        budget = STEPWISE_BATCH_TOKENS if self.stepwise else ONE_PASS_BATCH_TOKENS
        rows = 1 if self.manifest.search == "ctc" else options.beam
        for (width, _), members in groupby(order, key=kinds.__getitem__):
            group = list(members)
            most = min(options.batch_size, budget // (width * rows) or 1, math.ceil(len(sources) / self.threads))
            size = math.ceil(len(group) / math.ceil(len(group) / most))
            yield from (group[start : start + size] for start in range(0, len(group), size))

    def _encode(self, sources: list[list[int]], direction: tuple[str, str]) -> Arrays:
        """The encoder reads each run of equally long sentences without padding, and pads what it returns."""
        parts = []
        for length, members in groupby(sources, key=len):
            tokens = np.array([[*source, EOS] for source in members])
            feed = {"tokens": tokens, "padding": np.array(self._width(sources[0]) - length - 1)}
            if languages := self.manifest.languages:
                feed["src_lang"], feed["tgt_lang"] = (np.full(len(tokens), languages.index(tag)) for tag in direction)
            parts.append(self.encoder(feed | self.table))
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _search_batch(
        self, sources: list[list[int]], direction: tuple[str, str], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        arrays = self._encode(sources, direction)
        if self.shortlist:
            arrays |= self.shortlist.output_layer(sources, direction[1])
        lengths = np.array([len(source) for source in sources])
        limits = (options.max_len_a * (lengths + 1) + options.max_len_b).astype(int).clip(1, self.manifest.max_target)
        alone = self.greedy if options.beam == len(sources) == 1 else None
        if alone and (best := greedy_alone(alone, arrays, int(limits[0]), len(sources[0]), options.lenpen)):
            return [[best]]
        if self.stepwise:
            columns = len(arrays["output_words"]) if self.shortlist else self.manifest.vocabulary_size
            candidates = min(options.beam + SPARE_CANDIDATES, columns)
            stepper = Stepper(self.decoder, self.reorder, self.beam_loop, arrays, candidates)
            if options.beam == 1:
                return greedy_search(stepper, limits, lengths, options.lenpen)
            found = beam_search(stepper, limits, lengths, options.lenpen, options.beam)
        else:
            search = ctc_search if self.manifest.search == "ctc" else length_search
            found = search(self.decoder, arrays, limits * (lengths > 0), options.beam)
        return [hypotheses[: options.nbest] for hypotheses in found]


def _map_table(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be loaded ({error}); {layout.REPAIR}") from error


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
