"""The criterion of GLAT and switch-GLAT: which loss an update has, and code-switch back-translation."""

import math
from dataclasses import dataclass, field
from typing import Any

import torch.nn.functional as F
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor

from fairseq_xlnmt.criterions.slot_targets import Loss, SlotTargets
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.code_switch import code_switch
from fairseq_xlnmt.modules.one_pass_search import BLANK
from fairseq_xlnmt.modules.output_subset import OutputSubset, commonest

LN_2 = math.log(2)  # fairseq logs losses in bits
# A piece belongs to every language that uses it at least this often, relative to the language that uses it most.
BELONGING = 0.1
TAG_PLACES: Any = ChoiceEnum(["both", "output"])


@dataclass
class GlancingConfig(FairseqDataclass):
    label_smoothing: float = field(default=0.1, metadata={"help": "label smoothing of the word loss"})
    length_loss_weight: float = field(default=0.1, metadata={"help": "weight of the length loss"})
    glance_start: float = field(default=0.5, metadata={"help": "tokens revealed per error, at the first update"})
    glance_end: float = field(default=0.2, metadata={"help": "tokens revealed per error, after --glance-anneal"})
    glance_anneal: float = field(default=1.0, metadata={"help": "share of the run over which that ratio falls"})
    foreign_pieces: int = field(
        default=0,
        metadata={"help": "train the softmax on the target language's pieces and this many others; 0 for all of them"},
    )
    sampled_words: int = field(
        default=0,
        metadata={"help": "or else on the batch's pieces, the target language's N commonest and N others"},
    )
    even_updates: int = field(
        default=0, metadata={"help": "with --ctc, space the target evenly over the slots in this many first updates"}
    )
    bigram_share: float = field(
        default=0.0, metadata={"help": "with --ctc, the last share of the run that learns by matching bigrams"}
    )
    csbt_weight: float = field(default=0.0, metadata={"help": "weight of code-switch back-translation; 0 for none"})
    csbt_start: float = field(default=0.5, metadata={"help": "share of the run that passes before it starts"})
    csbt_interval: int = field(default=1, metadata={"help": "add it to one update in this many"})
    csbt_tags: TAG_PLACES = field(
        default="both", metadata={"help": "new language tags enter at both ends of the decoder, or at its output only"}
    )


@register_criterion("glancing", dataclass=GlancingConfig)
class GlancingCriterion(FairseqCriterion):
    def __init__(self, task: Any, cfg: GlancingConfig) -> None:
        super().__init__(task)
        _check(cfg, task)
        self.cfg = cfg
        counts = task.piece_counts()  # languages x vocabulary
        rates = counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
        self.belongs = (counts > 0) & (rates >= BELONGING * rates.amax(dim=0))
        by_batch = cfg.sampled_words and not cfg.foreign_pieces
        self.unsampled = commonest(counts, cfg.sampled_words) if by_batch else counts > 0

    def glance_ratio(self, num_updates: int) -> float:
        annealed = min(1.0, self.task.progress(num_updates) / self.cfg.glance_anneal)
        return self.cfg.glance_start + (self.cfg.glance_end - self.cfg.glance_start) * annealed

    def matches_bigrams(self, model: Any) -> bool:
        share = self.cfg.bigram_share
        return model.ctc and share > 0 and self.task.progress(model.num_updates) >= 1 - share

    def csbt_progress(self, num_updates: int) -> float | None:
        """How far code-switch back-translation has come, or None if this update has none."""
        elapsed = self.task.progress(num_updates) - self.cfg.csbt_start
        if not self.cfg.csbt_weight or elapsed < 0 or num_updates % self.cfg.csbt_interval:
            return None
        return elapsed / (1 - self.cfg.csbt_start)

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        source, size = sample["net_input"], sample["ntokens"]
        loss, layout, log = self.translation_loss(
            model, source["src_tokens"], source["src_lang"], source["tgt_lang"], sample["target"]
        )
        log |= {"loss": loss.detach() * size, "ntokens": size, "nsentences": sample["nsentences"], "sample_size": size}
        if model.training:
            if not self.matches_bigrams(model):
                log["glance_ratio"] = self.glance_ratio(model.num_updates) * size
            if (progress := self.csbt_progress(model.num_updates)) is not None:
                switched = code_switch(model, sample, layout, progress, str(self.cfg.csbt_tags) == "output")
                back = self.translation_loss(
                    model, switched.tokens, switched.tags, source["src_lang"], source["src_tokens"]
                )
                loss = loss + self.cfg.csbt_weight * back.total
                tags, words = switched.tags[switched.rewritten].cpu(), switched.tokens[switched.rewritten].cpu()
                log |= {"csbt_loss": back.total.detach() * size, "csbt_size": size}
                log |= {"switched": len(words), "in_language": self.belongs[tags, words].sum()}
        return loss * size, size, log

    def translation_loss(self, model: Any, source: Tensor, src_lang: Tensor, tgt_lang: Tensor, target: Tensor) -> Loss:
        """The loss of `target` (batch, target), which ends in EOS and is padded on the right."""
        cfg, weight = self.cfg, model.decoder.output_projection.weight
        encoder_out = model(source, src_lang, tgt_lang)
        # Only a user gives --foreign-pieces, so it wins over a preset's --sampled-words.
        num_samples = (cfg.foreign_pieces or cfg.sampled_words) * model.training
        labels = F.pad(target, (1, 0), value=BLANK if model.ctc else model.bos)
        own = self.unsampled[int(tgt_lang[0])].to(target.device).index_fill(0, labels.flatten(), True)
        targets = SlotTargets(model, encoder_out, labels, OutputSubset(weight, own, num_samples))
        if not model.training:
            return targets.glancing_loss(0.0, cfg.label_smoothing, cfg.length_loss_weight)
        if self.matches_bigrams(model):
            return targets.bigram_loss()
        targets.spaced_evenly = model.num_updates < cfg.even_updates
        return targets.glancing_loss(self.glance_ratio(model.num_updates), cfg.label_smoothing, cfg.length_loss_weight)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        for name, key, per, scale in (
            ("loss", "loss", "sample_size", 1 / LN_2),
            ("nll_loss", "nll_loss", "hidden", 1 / LN_2),
            ("bigram_match", "bigram_match", "bigrams", 1),
            ("length_loss", "length_loss", "nsentences", 1 / LN_2),
            ("glance_ratio", "glance_ratio", "sample_size", 1),
            ("ctc_overlong", "overlong", "nsentences", 1),
            ("csbt_loss", "csbt_loss", "csbt_size", 1 / LN_2),
            ("csbt_in_language", "in_language", "switched", 1),
        ):
            logs = [log for log in logging_outputs if key in log]
            if weight := sum(float(log[per]) for log in logs):
                metrics.log_scalar(name, scale * sum(float(log[key]) for log in logs) / weight, weight, round=4)


def _check(cfg: GlancingConfig, task: Any) -> None:
    if not hasattr(task, "piece_counts"):
        raise UserError("--criterion glancing reads language tags; add --task multilingual")
    for name, allowed, valid in (
        ("glance_start", "from 0 to 1", 0 <= cfg.glance_start <= 1),
        ("glance_end", "from 0 to 1", 0 <= cfg.glance_end <= 1),
        ("glance_anneal", "above 0", cfg.glance_anneal > 0),
        ("foreign_pieces", "0 or more", cfg.foreign_pieces >= 0),
        ("sampled_words", "0 or more", cfg.sampled_words >= 0),
        ("even_updates", "0 or more", cfg.even_updates >= 0),
        ("bigram_share", "from 0 to 1", 0 <= cfg.bigram_share <= 1),
        ("csbt_weight", "0 or more", cfg.csbt_weight >= 0),
        ("csbt_start", "from 0 to below 1", 0 <= cfg.csbt_start < 1),
        ("csbt_interval", "1 or more", cfg.csbt_interval >= 1),
    ):
        if not valid:
            raise UserError(f"--{name.replace('_', '-')} must be {allowed}, not {getattr(cfg, name)}")
    if cfg.csbt_weight and len(task.languages) < 3:
        raise UserError(
            f"code-switch back-translation needs at least 3 languages, and the data has {', '.join(task.languages)}; "
            "add a language, or turn it off with --csbt-weight 0"
        )
