"""The glancing sampler (Qian et al. 2021): show the decoder more of the answer the more it gets wrong."""

import torch
from torch import Tensor


def choose_randomly(eligible: Tensor, counts: Tensor) -> Tensor:
    """A mask of `counts` (batch,) positions in each row, drawn evenly from those True in `eligible` (batch, length)."""
    draws = torch.rand(eligible.shape, device=eligible.device).masked_fill(~eligible, 2)
    return (draws.argsort(dim=1).argsort(dim=1) < counts[:, None]) & eligible


def glance(predicted: Tensor, reference: Tensor, hidden: Tensor, ratio: float) -> Tensor:
    """Which `hidden` slots to reveal: floor(ratio * errors) of each row, whether they were right or wrong."""
    errors = (predicted.ne(reference) & hidden).sum(dim=1)
    return choose_randomly(hidden, share_of(errors, ratio))


def share_of(counts: Tensor, share: float) -> Tensor:
    """floor(share * counts), unharmed by a product such as 0.3 * 10 falling just short of 3."""
    return (counts * share + 1e-4).long()
