"""The glancing sampler (Qian et al. 2021): show the decoder more of the answer the more it gets wrong."""

import torch
from torch import Tensor


def choose_randomly(eligible: Tensor, counts: Tensor) -> Tensor:
    """A mask of `counts` (batch,) positions in each row, drawn evenly from those True in `eligible` (batch, length)."""
    draws = torch.rand(eligible.shape, device=eligible.device).masked_fill(~eligible, 2)
    return (draws.argsort(dim=1).argsort(dim=1) < counts[:, None]) & eligible


def glance(wrong: Tensor, hidden: Tensor, ratio: float) -> Tensor:
    """Which `hidden` slots to reveal: in each row floor(ratio * wrong slots), drawn from right and wrong alike."""
    return choose_randomly(hidden, share_of((wrong & hidden).sum(dim=1), ratio))


def share_of(counts: Tensor, share: float) -> Tensor:
    """floor(share * counts), unharmed by a product such as 0.3 * 10 falling just short of 3."""
    return (counts * share + 1e-4).long()
