"""fairseq's label-smoothed cross-entropy, with a fraction of its passes over the logits."""

from dataclasses import dataclass, field
from typing import Any

import torch
from fairseq.criterions import register_criterion
from fairseq.criterions.label_smoothed_cross_entropy import (
    LabelSmoothedCrossEntropyCriterion,
    LabelSmoothedCrossEntropyCriterionConfig,
)
from torch import Tensor, nn

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.output_subset import OutputSubset, commonest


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


def disagreement(first: Tensor, second: Tensor) -> Tensor:
    """The mean of the two Kullback-Leibler divergences between two sets of logits (tokens, words), summed."""
    # The differences of probabilities add up to zero, so the softmaxes' normalisers drop out.
    return ((first.softmax(-1) - second.softmax(-1)) * (first - second)).sum() / 2


@dataclass
class SmoothedCrossEntropyConfig(LabelSmoothedCrossEntropyCriterionConfig):
    sampled_words: int = field(
        default=0,
        metadata={"help": "train the softmax on the batch's words, the N commonest and N others; 0 for all of them"},
    )
    r_drop: float = field(
        default=0.0, metadata={"help": "weight of the disagreement between two passes with different dropout"}
    )
    r_drop_start: float = field(default=0.5, metadata={"help": "share of the run that passes before R-Drop starts"})


@register_criterion("smoothed_cross_entropy", dataclass=SmoothedCrossEntropyConfig)
class SmoothedCrossEntropyCriterion(LabelSmoothedCrossEntropyCriterion):
    def __init__(self, task: Any, cfg: SmoothedCrossEntropyConfig) -> None:
        super().__init__(task, cfg.sentence_avg, cfg.label_smoothing, cfg.ignore_prefix_size, cfg.report_accuracy)
        if cfg.sampled_words < 0:
            raise UserError(f"--sampled-words must be 0 or more, not {cfg.sampled_words}")
        if cfg.r_drop < 0 or not 0 <= cfg.r_drop_start < 1:
            raise UserError("--r-drop must be 0 or more, and --r-drop-start from 0 to below 1")
        if cfg.r_drop and not hasattr(task, "progress"):
            raise UserError("--r-drop starts at a share of the run; use --task progressive_unfreeze or multilingual")
        self.r_drop, self.r_drop_start = cfg.r_drop, cfg.r_drop_start
        # fairseq applies these two options to the whole softmax.
        self.wants_logits = cfg.ignore_prefix_size or cfg.report_accuracy
        self.sampled_words = cfg.sampled_words
        self.common = commonest(torch.tensor(task.target_dictionary.count), cfg.sampled_words)

    def forward(self, model: Any, sample: dict, reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        layer: Any = getattr(model.decoder, "output_projection", None)
        is_plain = isinstance(layer, nn.Linear) and isinstance(layer.weight, nn.Parameter)
        if self.wants_logits or not ((self.sampled_words or self.r_drop) and model.training and is_plain):
            return super().forward(model, sample, reduce)
        # Positions rather than a mask, each use of which would wait for a GPU.
        real = sample["target"].flatten().ne(self.padding_idx).nonzero()[:, 0]
        target = sample["target"].take(real)
        self.common = self.common.to(target.device)
        own = self.common.index_fill(0, target, True)
        output = OutputSubset(layer.weight, own, self.sampled_words, layer.bias)
        twice = self.r_drop and self.task.progress(self.task.trainer.get_num_updates()) >= self.r_drop_start
        passes = 2 if twice else 1
        states = [model(**sample["net_input"], features_only=True)[0].flatten(0, 1) for _ in range(passes)]
        logits = output.logits(torch.cat([rows.index_select(0, real) for rows in states]))  # (passes * tokens, words)
        columns = output.columns(target).repeat(passes)
        loss, nll = (total / passes for total in smoothed_cross_entropy(logits, columns, self.eps, ignored=-1))
        if twice:
            loss = loss + self.r_drop * disagreement(*logits.float().chunk(2))
        sizes = {"ntokens": sample["ntokens"], "nsentences": len(sample["target"])}
        size = sizes["nsentences" if self.sentence_avg else "ntokens"]
        return loss, size, {"loss": loss.detach(), "nll_loss": nll, "sample_size": size, **sizes}

    def compute_loss(self, model: Any, net_output: Any, sample: dict, reduce: bool = True) -> tuple[Tensor, Tensor]:
        start = self.ignore_prefix_size
        logits, target = net_output[0], model.get_targets(sample, net_output)
        if start:
            logits, target = logits[:, start:], target[:, start:]
        return smoothed_cross_entropy(logits, target, self.eps, self.padding_idx)
