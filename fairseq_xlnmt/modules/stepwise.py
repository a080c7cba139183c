"""What RNNsearch and ConvS2S share: all that they remember is a dictionary of batch-first tensors."""

from typing import Any

from fairseq.models import FairseqIncrementalDecoder
from torch import Tensor

Tensors = dict[str, Tensor]


def select_rows(tensors: Tensors, rows: Tensor) -> Tensors:
    return {name: tensor.index_select(0, rows) for name, tensor in tensors.items()}


class StepwiseDecoder(FairseqIncrementalDecoder):
    """A decoder whose one method, `advance`, serves training (all tokens at once) and search (one at a time)."""

    def initial_state(self, encoder_out: Tensors) -> Tensors:
        """The state before the first token: zeros, in shapes that never change."""
        raise NotImplementedError

    def advance(self, tokens: Tensor, encoder_out: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        """Read `tokens` (batch, time).

        Returns features (batch, time, width), attention (batch, time, source) and the next state.
        """
        raise NotImplementedError

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: Tensors, incremental_state: dict | None = None, **unused: Any
    ) -> tuple[Tensor, dict[str, list[Tensor]]]:
        state = self.get_incremental_state(incremental_state, "state") or self.initial_state(encoder_out)
        tokens = prev_output_tokens if incremental_state is None else prev_output_tokens[:, -1:]
        features, attention, state = self.advance(tokens, encoder_out, state)
        self.set_incremental_state(incremental_state, "state", state)
        return features, {"attn": [attention]}

    def output_layer(self, features: Tensor, **unused: Any) -> Tensor:
        return self.output_projection(features)

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Tensors,
        incremental_state: dict | None = None,
        features_only: bool = False,
        **unused: Any,
    ) -> tuple[Tensor, dict[str, list[Tensor]]]:
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        return features if features_only else self.output_layer(features), extra

    def reorder_incremental_state(self, incremental_state: dict, new_order: Tensor) -> None:
        if state := self.get_incremental_state(incremental_state, "state"):
            self.set_incremental_state(incremental_state, "state", select_rows(state, new_order))
