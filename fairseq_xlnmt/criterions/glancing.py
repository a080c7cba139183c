"""The loss of GLAT and switch-GLAT: glancing, with a length loss or CTC, and code-switch back-translation."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import ChoiceEnum, FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor

from fairseq_xlnmt.criterions.smoothed_cross_entropy import smoothed_cross_entropy
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules import ctc
from fairseq_xlnmt.modules.code_switch import Layout, code_switch
from fairseq_xlnmt.modules.glancing import glance
from fairseq_xlnmt.modules.one_pass_decoder import HIDDEN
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
    csbt_weight: float = field(default=0.0, metadata={"help": "weight of code-switch back-translation; 0 for none"})
    csbt_start: float = field(default=0.5, metadata={"help": "share of the run that passes before it starts"})
    csbt_interval: int = field(default=1, metadata={"help": "add it to one update in this many"})
    csbt_tags: TAG_PLACES = field(
        default="both", metadata={"help": "new language tags enter at both ends of the decoder, or at its output only"}
    )


class Loss(NamedTuple):
    total: Tensor  # word loss per hidden token (with CTC, per target token), plus the weighted length loss per sentence
    layout: Layout
    log: dict[str, Any]


@register_criterion("glancing", dataclass=GlancingConfig)
class GlancingCriterion(FairseqCriterion):
    def __init__(self, task: Any, cfg: GlancingConfig) -> None:
        super().__init__(task)
        _check(cfg, task)
        self.cfg = cfg
        counts = task.piece_counts()  # languages x vocabulary
        rates = counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
        self.belongs = (counts > 0) & (rates >= BELONGING * rates.amax(dim=0))
        self.unsampled = commonest(counts, cfg.sampled_words) if cfg.sampled_words else counts > 0

    def glance_ratio(self, num_updates: int) -> float:
        annealed = min(1.0, self.task.progress(num_updates) / self.cfg.glance_anneal)
        return self.cfg.glance_start + (self.cfg.glance_end - self.cfg.glance_start) * annealed

    def csbt_progress(self, num_updates: int) -> float | None:
        """How far code-switch back-translation has come, or None if this update has none."""
        elapsed = self.task.progress(num_updates) - self.cfg.csbt_start
        if not self.cfg.csbt_weight or elapsed < 0 or num_updates % self.cfg.csbt_interval:
            return None
        return elapsed / (1 - self.cfg.csbt_start)

    def forward(self, model: Any, sample: dict[str, Any], reduce: bool = True) -> tuple[Tensor, int, dict[str, Any]]:
        source, size = sample["net_input"], sample["ntokens"]
        ratio = self.glance_ratio(model.num_updates) if model.training else 0.0
        loss, layout, log = self.translation_loss(
            model, source["src_tokens"], source["src_lang"], source["tgt_lang"], sample["target"], ratio
        )
        log |= {"loss": loss.detach() * size, "ntokens": size, "nsentences": sample["nsentences"], "sample_size": size}
        if model.training:
            log["glance_ratio"] = ratio * size
            if (progress := self.csbt_progress(model.num_updates)) is not None:
                switched = code_switch(model, sample, layout, progress, str(self.cfg.csbt_tags) == "output")
                back = self.translation_loss(
                    model, switched.tokens, switched.tags, source["src_lang"], source["src_tokens"], ratio
                )
                loss = loss + self.cfg.csbt_weight * back.total
                tags, words = switched.tags[switched.rewritten].cpu(), switched.tokens[switched.rewritten].cpu()
                log |= {"csbt_loss": back.total.detach() * size, "csbt_size": size}
                log |= {"switched": len(words), "in_language": self.belongs[tags, words].sum()}
        return loss * size, size, log

    def translation_loss(
        self, model: Any, source: Tensor, src_lang: Tensor, tgt_lang: Tensor, target: Tensor, ratio: float
    ) -> Loss:
        """The glancing loss of `target` (batch, target), which ends in EOS and is padded on the right."""
        decoder, weight = model.decoder, model.decoder.output_projection.weight
        encoder_out = model(source, src_lang, tgt_lang)
        lengths = target.ne(model.pad).sum(dim=1) - 1
        labels = F.pad(target, (1, 0), value=BLANK if model.ctc else model.bos)
        own = self.unsampled[int(tgt_lang[0])].to(target.device).index_fill(0, labels.flatten(), True)
        output = OutputSubset(weight, own, (self.cfg.sampled_words or self.cfg.foreign_pieces) * model.training)
        log: dict[str, Any] = {}

        if model.ctc:
            planned = model.predict_slots(encoder_out)
            # A target that does not fit gets the slots it needs, so that it teaches its words all the same.
            num_slots = torch.maximum(planned, ctc.slots_needed(target, lengths))
            log["overlong"] = num_slots.gt(planned).sum()
        else:
            num_slots = lengths + 2
        canvas = model.empty_canvas(num_slots)
        hidden = canvas.eq(HIDDEN)

        def lay_out(states: Tensor) -> Layout:
            if not model.ctc:
                return Layout(labels, torch.arange(labels.size(1), device=labels.device) * hidden)
            owners = ctc.best_alignment(ctc.label_scores(states, weight, labels), labels, num_slots, lengths) * hidden
            return Layout(torch.where(hidden, labels.gather(1, owners), canvas), owners)

        layout = None
        if ratio > 0:
            # Restoring the generator gives the second pass the dropout of the first.
            with torch.no_grad(), torch.random.fork_rng([target.device] if target.is_cuda else []):
                states = decoder.extract_features(canvas, encoder_out)
                layout = lay_out(states)
                wrong = hidden.masked_scatter(hidden, output.is_wrong(states[hidden], layout.tokens[hidden]))
                canvas = torch.where(glance(wrong, hidden, ratio), layout.tokens, canvas)
            torch.clear_autocast_cache()  # weights that were cast without gradients must not serve the second pass
        states = decoder.extract_features(canvas, encoder_out)
        layout = layout or lay_out(states)
        hidden = canvas.eq(HIDDEN)

        smoothing = self.cfg.label_smoothing
        word_loss, nll = smoothed_cross_entropy(
            output.logits(states[hidden]), output.columns(layout.tokens[hidden]), smoothing, ignored=-1
        )
        if model.ctc:
            # That was the loss of the best alignment alone, and CTC credits all the others too.
            scores = ctc.force(ctc.label_scores(states, weight, labels), labels, ~hidden, layout.tokens)
            credit = ctc.gain_over_path(scores, labels, layout.owners, num_slots, lengths)
            word_loss, nll = word_loss - (1 - smoothing) * credit, nll - credit
        count = (lengths if model.ctc else hidden).sum().clamp(min=1)
        total = word_loss / count
        log |= {"nll_loss": nll.detach(), "hidden": count}
        if not model.ctc:
            logits = model.length_logits(encoder_out).float()
            length_loss = F.cross_entropy(logits, num_slots.clamp(max=logits.size(1) - 1))
            total = total + self.cfg.length_loss_weight * length_loss
            log["length_loss"] = length_loss.detach() * len(target)
        return Loss(total, layout, log)

    @classmethod
    def reduce_metrics(cls, logging_outputs: list[dict[str, Any]]) -> None:
        for name, key, per, scale in (
            ("loss", "loss", "sample_size", 1 / LN_2),
            ("nll_loss", "nll_loss", "hidden", 1 / LN_2),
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
