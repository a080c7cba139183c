"""What a model does inside: where its decoder looks, and how it weighs the layers of its pretrained encoder."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch

from fairseq_xlnmt.runtime.fairseq_engine import load_model
from fairseq_xlnmt.runtime.model_folder import ModelFolder
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.codec import EOS, Codec
from fairseq_xlnmt.text.translation import MAX_TOKENS, Source, prepare_source

_SAMPLED_SENTENCES = 64
_MAP_COUNT = 3
_MAP_PIECES = 9  # the ideal length of a source whose attention is drawn


@dataclass(frozen=True)
class AttentionMap:
    source: list[str]
    target: list[str]
    weights: np.ndarray  # (target, source)


class Inspector:
    """Looks at a model on an even sample of the given source lines."""

    def __init__(self, folder: ModelFolder, direction: tuple[str, str], lines: Sequence[str]) -> None:
        self._task, self._model = load_model(folder)
        self._direction = direction
        self._source_codec, self._target_codec = map(folder.pipeline.codec, direction)
        self._options = SearchOptions(beam=folder.config["decoding"].get("beam", 5))
        sample = dict.fromkeys(lines[:: max(1, len(lines) // _SAMPLED_SENTENCES)])
        limit = min(MAX_TOKENS, self._model.encoder.max_positions() - 1)
        sources = (prepare_source(line, self._source_codec) for line in sample)
        self._sources = [source for source in sources if 0 < len(source.ids) <= limit]

    @torch.no_grad()
    def layer_weights(self) -> np.ndarray | None:
        """(tokens, layers), or None for a model that aggregates no layers."""
        aggregation = getattr(self._model.encoder, "aggregation", None)
        if aggregation is None or aggregation.mode == "top" or not self._sources:
            return None
        weights = [self._model.encoder.layer_weights(torch.tensor([[*source.ids, EOS]])) for source in self._sources]
        return torch.cat([sentence[0, :-1] for sentence in weights]).float().numpy()

    @torch.no_grad()
    def attention(self) -> list[AttentionMap]:
        """Maps of a few of the model's own translations; none for a model whose search reports no attention."""
        arguments = Namespace(**asdict(self._options), print_alignment="hard")
        generator = self._task.build_generator([self._model], arguments)
        maps = []
        for source in sorted(self._sources, key=lambda source: abs(len(source.ids) - _MAP_PIECES))[:_MAP_COUNT]:
            best = self._task.generate(generator, [self._model], [source.ids], self._direction)[0][0]
            attention = best.get("attention")  # (source, target)
            if attention is not None and attention.numel():
                maps.append(self._label(source, best["tokens"].tolist(), attention.T.float().numpy()))
        return maps

    def _label(self, source: Source, target: list[int], weights: np.ndarray) -> AttentionMap:
        source_pieces = [*self._source_codec.pieces(source.masked.text), self._source_codec.symbols[EOS]]
        target_pieces = [self._target_codec.symbols[index] for index in target]
        return AttentionMap(
            _readable(source_pieces, self._source_codec), _readable(target_pieces, self._target_codec), weights
        )


def _readable(pieces: list[str], codec: Codec) -> list[str]:
    return [codec.decode_pieces([piece]) or piece for piece in pieces]
