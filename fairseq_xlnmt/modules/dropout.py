"""Dropout whose mask is cut from random bytes: on a CPU, torch draws a whole float for each element."""

import torch
from fairseq.modules import FairseqDropout
from torch import Tensor, nn
from torch.nn import functional


def dropout(x: Tensor, p: float) -> Tensor:
    """Zero elements with probability `p`, which a CPU rounds to a multiple of 1/256."""
    threshold = round(p * 256)
    if not x.is_cpu or not 0 < threshold < 256:
        return functional.dropout(x, p)
    words = torch.empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = words.view(torch.uint8)[: x.numel()].view(x.shape)
    # Clamping gives the same 0 or 1 as a comparison, without the slow conversion from bool.
    keep = draws.clamp_(threshold - 1, threshold).sub_(threshold - 1).to(x.dtype)
    return torch.addcmul(x.new_zeros(()), x, keep, value=256 / (256 - threshold))


class LeanFairseqDropout(FairseqDropout):
    def forward(self, x: Tensor, inplace: bool = False) -> Tensor:
        return dropout(x, self.p) if self.p > 0 and (self.training or self.apply_during_inference) else x


class LeanDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.p > 0 and self.training else input
