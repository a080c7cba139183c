"""Beam search in which a sentence's length limit does not depend on what shares its batch."""

from typing import Any

import torch
from fairseq.search import BeamSearch
from torch import Tensor


class OwnLengthBeamSearch(BeamSearch):
    """fairseq derives one limit from the padded batch; this ends each sentence at `a * its own length + b`."""

    def __init__(self, dictionary: Any, a: float, b: int) -> None:
        super().__init__(dictionary)
        self.a, self.b = a, b

    def step(self, step: int, lprobs: Tensor, *args: Any) -> tuple[Tensor, Tensor, Tensor]:
        """`lprobs` is (batch, beam, vocabulary)."""
        if step >= self.b:
            # The generator's lengths leave EOS out.
            at_limit = step >= (self.a * (self.src_lengths + 1).double() + self.b).long()
            lprobs[at_limit, :, : self.eos] = lprobs[at_limit, :, self.eos + 1 :] = -torch.inf
        return super().step(step, lprobs, *args)


def limit_by_own_length(generator: Any) -> None:
    if type(getattr(generator, "search", None)) is BeamSearch:
        generator.search = OwnLengthBeamSearch(generator.tgt_dict, generator.max_len_a, generator.max_len_b)
        generator.should_set_src_lengths = True
