"""A cheaper output layer for training: a sampled softmax (Jean et al., 2015)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def commonest(counts: Tensor, number: int) -> Tensor:
    """A mask of the `number` highest of `counts` (..., vocabulary)."""
    return counts.argsort(descending=True, stable=True).argsort() < number


class OutputSubset:
    """A softmax over the `own` pieces (a mask of the vocabulary), and a sample that stands for all the others.

    The others hold little probability, so a few, weighted up to their number, estimate it well.
    They are still pushed down, which lets decoding use the whole vocabulary. `num_samples` 0 keeps every piece.
    """

    def __init__(self, weight: Tensor, own: Tensor, num_samples: int, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight, bias
        self.ids = torch.arange(len(weight), device=weight.device)
        kept, others = self.ids[own], self.ids[~own]
        if 0 < num_samples < len(others):
            self.ids = torch.cat([kept, others[torch.randperm(len(others), device=weight.device)[:num_samples]]])
            self.weight, self.bias = F.embedding(self.ids, weight), weight.new_zeros(len(self.ids))
            self.bias[len(kept) :] = math.log(len(others) / num_samples)
            if bias is not None:
                self.bias = self.bias + bias[self.ids]
        self._columns = self.ids.new_zeros(len(weight))
        self._columns[self.ids] = torch.arange(len(self.ids), device=weight.device)

    def logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.weight, self.bias)

    def is_wrong(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Where another piece is more probable than `tokens`. On a CPU, `amax` is many times faster than `argmax`."""
        logits = F.linear(states, self.weight)
        return logits.gather(1, self.columns(tokens)[:, None])[:, 0] < logits.amax(dim=1)

    def columns(self, tokens: Tensor) -> Tensor:
        """Where `logits` has these tokens, which must be among the `own` pieces."""
        return self._columns[tokens]
