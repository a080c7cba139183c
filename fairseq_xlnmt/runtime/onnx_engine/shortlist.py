"""The few words that a sentence's translation may use, so that the output layer need not score the rest."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.onnx_engine import layout
from fairseq_xlnmt.runtime.onnx_engine.graph import Arrays, Graph


class Shortlist:
    """The file has these tables for each target language L.

    `L.always` is a mask of the words that any sentence may use, and `L.seen` of those that training used as well.
    The words that source token i calls for lie in `L.words` from `L.starts[i]` to `L.starts[i + 1]`.
    `L.rarity` has a number for each source token; they add up to at most 1 in a sentence like the training text.
    """

    def __init__(self, folder: Path) -> None:
        self.columns = Graph(folder / layout.COLUMNS)
        try:
            self.tables = safetensors.numpy.load_file(folder / layout.SHORTLIST)
        except safetensors.SafetensorError as error:
            raise UserError(f"{folder / layout.SHORTLIST} is damaged ({error}); {layout.REPAIR}") from error

    def is_familiar(self, source: list[int], language: str) -> bool:
        """If not, the lists say too little about its translation, which may then use every word of training."""
        return self.tables[f"{language}.rarity"].take(source).sum() <= 1 if source else True

    def allowed(self, sources: list[list[int]], language: str) -> np.ndarray:
        """(sentences, vocabulary), True where a sentence may use a word."""
        always, seen, words, starts = (
            self.tables[f"{language}.{name}"] for name in ("always", "seen", "words", "starts")
        )
        allowed = np.array([always if self.is_familiar(source, language) else seen for source in sources])
        for row, source in zip(allowed, sources, strict=True):
            if source:
                row[np.concatenate([words[starts[token] : starts[token + 1]] for token in source])] = True
        return allowed

    def output_layer(self, sources: list[list[int]], language: str) -> Arrays:
        """The decoder's inputs: one product serves the batch, and a bias hides from each sentence the others' words."""
        allowed = self.allowed(sources, language)
        words = np.flatnonzero(allowed.any(axis=0))
        layer = self.columns({"words": words})
        bias = np.where(allowed.take(words, axis=1), layer.pop("bias"), np.float32(-np.inf))
        return {**layer, "output_words": words, f"{layout.SHARED}output_bias": bias[:, None]}
