"""Two attentions that share a query, as in Zhu et al. (2020), "Incorporating BERT into Neural Machine Translation"."""

from typing import Any

import torch
from fairseq.modules import MultiheadAttention
from torch import Tensor, nn


class ParallelAttention(nn.Module):
    """Takes the place of one attention. Its key holds two memories side by side, one for each branch.

    Keeping the two in one tensor lets fairseq's own layers, beam reordering and ensembles carry them.
    With `drop_net` p, a training step uses the first branch alone with probability p, and likewise the second.
    """

    def __init__(self, first: MultiheadAttention, second: MultiheadAttention, drop_net: float = 0.0) -> None:
        super().__init__()
        self.branches = nn.ModuleList([first, second])
        self.drop_net = drop_net

    def forward(self, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> tuple[Tensor, Tensor | None]:
        """`query` is (target, batch, width); `key`, which is also the value, is (source, batch, both widths)."""
        memories = key.split([branch.kdim for branch in self.branches], dim=-1)
        (first, first_weights), (second, second_weights) = (
            branch(query, memory, memory, **options) for branch, memory in zip(self.branches, memories, strict=True)
        )
        # A dropped branch still runs, with weight 0, since DDP expects a gradient for every parameter.
        share = self._first_share()
        weights = None if first_weights is None else (first_weights + second_weights) / 2
        return share * first + (1 - share) * second, weights

    def _first_share(self) -> float:
        if not self.training or self.drop_net == 0:
            return 0.5
        draw = torch.rand(()).item()
        return 1.0 if draw < self.drop_net else 0.0 if draw > 1 - self.drop_net else 0.5
