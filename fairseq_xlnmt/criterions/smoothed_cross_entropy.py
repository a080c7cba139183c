"""fairseq's label-smoothed cross-entropy, with a fraction of its passes over the logits."""

from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
)
from torch import Tensor


class _SmoothedCrossEntropy(torch.autograd.Function):
    """The gradient is the softmax minus the smoothed target, so the softmax's own memory can become it."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, target: Tensor, smoothing: float, ignored: int) -> tuple[Tensor, Tensor]:
        vocabulary = logits.size(-1)
        ctx.other_share = smoothing / (vocabulary - 1)
        ctx.target_share = 1 - smoothing - ctx.other_share
        # float16 would round the probabilities of a large vocabulary to zero.
        probabilities = logits.softmax(-1, dtype=torch.float32 if logits.dtype == torch.float16 else logits.dtype)
        counted = target.ne(ignored).float()  # (tokens, 1)
        log_total = logits.amax(-1, keepdim=True).float() - probabilities.amax(-1, keepdim=True).float().log()
        nll = ((log_total - logits.gather(-1, target)) * counted).sum()
        nll_of_all = (
            (vocabulary * log_total - logits.sum(-1, keepdim=True, dtype=probabilities.dtype)) * counted
        ).sum()
        ctx.save_for_backward(probabilities, target, counted)
        ctx.mark_non_differentiable(nll)
        return ctx.target_share * nll + ctx.other_share * nll_of_all, nll

    @staticmethod
    def backward(ctx: Any, loss_gradient: Tensor, _: Tensor) -> tuple[Tensor, None, None, None]:
        gradient, target, counted = ctx.saved_tensors
        at_target = gradient.gather(-1, target).float() - ctx.target_share
        # Not `scatter_`, which copies a bfloat16 tensor to float32 and back.
        gradient[torch.arange(len(target), device=target.device), target[:, 0]] = at_target[:, 0].to(gradient.dtype)
        gradient.sub_(ctx.other_share)
        return gradient.mul_((counted * loss_gradient).to(gradient.dtype)), None, None, None


def smoothed_cross_entropy(logits: Tensor, target: Tensor, smoothing: float, ignored: int) -> tuple[Tensor, Tensor]:
    """The summed loss and negative log-likelihood of `logits` (..., vocabulary) where `target` (...) is not ignored."""
    return _SmoothedCrossEntropy.apply(logits.flatten(0, -2), target.reshape(-1, 1), smoothing, ignored)


@register_criterion("smoothed_cross_entropy", dataclass=LabelSmoothedCrossEntropyCriterionConfig)
class SmoothedCrossEntropyCriterion(LabelSmoothedCrossEntropyCriterion):
    def compute_loss(self, model: Any, net_output: Any, sample: dict, reduce: bool = True) -> tuple[Tensor, Tensor]:
        start = self.ignore_prefix_size
        logits, target = net_output[0], model.get_targets(sample, net_output)
        if start:
            logits, target = logits[:, start:], target[:, start:]
        return smoothed_cross_entropy(logits, target, self.eps, self.padding_idx)
