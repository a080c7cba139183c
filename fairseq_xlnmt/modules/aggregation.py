"""Dynamic aggregation of an encoder's layers: our reconstruction of the module of Zhan et al. (2024)."""

import torch
from fairseq.modules import LayerNorm
from torch import Tensor, nn
from torch.nn import functional

MODES = ("dynamic", "static", "top")
SCORER_WIDTH = 64


class LayerAggregation(nn.Module):
    """A weighted sum of the layers. The weights vary by token (`dynamic`), by layer alone (`static`) or not (`top`)."""

    def __init__(self, num_layers: int, width: int, mode: str) -> None:
        super().__init__()
        self.mode = mode
        if mode != "top":
            self.layer_bias = nn.Parameter(torch.zeros(num_layers))
            self.layer_norm = LayerNorm(width)
        if mode == "dynamic":
            self.scorer_in = nn.Linear(width, SCORER_WIDTH, bias=False)
            self.scorer_out = nn.Parameter(torch.zeros(SCORER_WIDTH))

    def forward(self, states: Tensor) -> Tensor:
        """(layers, batch, source, width) -> (batch, source, width)"""
        if self.mode == "top":
            return states[-1]
        states = self._normalize(states)
        mixed = (self._weights(states).unsqueeze(-1).to(states.dtype) * states).sum(dim=0)
        return self.layer_norm(mixed.to(self.layer_bias.dtype))

    def layer_weights(self, states: Tensor) -> Tensor:
        """(layers, batch, source, width) -> (batch, source, layers), summing to 1 for each token."""
        if self.mode == "top":
            weights = torch.zeros_like(states[..., 0])
            weights[-1] = 1
        else:
            weights = self._weights(self._normalize(states)).expand(states.shape[:-1])
        return weights.permute(1, 2, 0)

    def _normalize(self, states: Tensor) -> Tensor:
        # Without it, a layer could win by its scale alone.
        return functional.layer_norm(states, self.layer_norm.normalized_shape)

    def _weights(self, normalized: Tensor) -> Tensor:
        scores = self.layer_bias[:, None, None]  # (layers, 1, 1)
        if self.mode == "dynamic":
            scores = scores + (self.scorer_in(normalized).tanh() * self.scorer_out).sum(dim=-1)
        return scores.softmax(dim=0)
