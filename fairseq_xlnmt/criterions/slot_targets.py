"""The losses of a one-pass decoder on one batch: by glancing, with a length loss or CTC, or by matching bigrams."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fairseq_xlnmt.criterions.smoothed_cross_entropy import smoothed_cross_entropy
from fairseq_xlnmt.modules import ctc
from fairseq_xlnmt.modules.bigram_matching import bigram_match
from fairseq_xlnmt.modules.code_switch import Layout
from fairseq_xlnmt.modules.glancing import glance
from fairseq_xlnmt.modules.language_tags import EncoderOut
from fairseq_xlnmt.modules.one_pass_decoder import HIDDEN
from fairseq_xlnmt.modules.output_subset import OutputSubset

# It makes the gradient about as long as glancing's, so that the optimiser's averages stay right at the change.
BIGRAM_WEIGHT = 5


class Loss(NamedTuple):
    total: Tensor  # word loss per hidden token (with CTC, per target token), plus the weighted length loss per sentence
    layout: Layout
    log: dict[str, Any]


class SlotTargets:
    """`labels` (batch, 1 + target) are BOS or CTC's blank, then the target with its EOS, padded on the right."""

    # Left to itself, CTC can settle on an alignment that crowds the words into the first slots, and never leave it.
    spaced_evenly = False

    def __init__(self, model: Any, encoder_out: EncoderOut, labels: Tensor, output: OutputSubset) -> None:
        self.model, self.encoder_out, self.labels, self.output = model, encoder_out, labels, output
        self.lengths = labels[:, 1:].ne(model.pad).sum(dim=1) - 1
        self.log: dict[str, Any] = {}
        if model.ctc:
            planned = model.predict_slots(encoder_out)
            # A target that does not fit gets the slots it needs, so that it teaches its words all the same.
            self.num_slots = torch.maximum(planned, ctc.slots_needed(labels[:, 1:], self.lengths))
            self.log["overlong"] = self.num_slots.gt(planned).sum()
        else:
            self.num_slots = self.lengths + 2
        self.canvas = model.empty_canvas(self.num_slots)
        self.open = self.canvas.eq(HIDDEN)  # batch x slots

    def glancing_loss(self, ratio: float, smoothing: float, length_weight: float) -> Loss:
        canvas, layout = self._glance(ratio) if ratio > 0 else (self.canvas, None)
        states = self._decode(canvas)
        layout = layout or self._lay_out(states)
        hidden = canvas.eq(HIDDEN)
        word_loss, nll = smoothed_cross_entropy(
            self.output.logits(states[hidden]), self.output.columns(layout.tokens[hidden]), smoothing, ignored=-1
        )
        if self.model.ctc and not self.spaced_evenly:
            # That was the loss of the best alignment alone, and CTC credits all the others too.
            scores = ctc.force(self._label_scores(states), self.labels, ~hidden, layout.tokens)
            credit = ctc.gain_over_path(scores, self.labels, layout.owners, self.num_slots, self.lengths)
            word_loss, nll = word_loss - (1 - smoothing) * credit, nll - credit
        count = (self.lengths if self.model.ctc else hidden).sum().clamp(min=1)
        total, log = word_loss / count, self.log | {"nll_loss": nll.detach(), "hidden": count}
        if not self.model.ctc:
            logits = self.model.length_logits(self.encoder_out).float()
            length_loss = F.cross_entropy(logits, self.num_slots.clamp(max=logits.size(1) - 1))
            total = total + length_weight * length_loss
            log["length_loss"] = length_loss.detach() * len(canvas)
        return Loss(total, layout, log)

    def bigram_loss(self) -> Loss:
        """For CTC, with nothing revealed."""
        states = self._decode(self.canvas)
        # In the labels' precision, or a sure word's probability could exceed 1.
        with torch.autocast(states.device.type, enabled=False):
            totals = self.output.logits(states[self.open].to(self.output.weight)).float().logsumexp(dim=-1)
            normalisers = totals.new_zeros(self.open.shape).masked_scatter(self.open, totals)
            log_probs = (self._label_scores(states) - normalisers[..., None]).clamp(max=0)
            bigrams = self.lengths + 1
            matched = (bigram_match(log_probs, self.labels, self.num_slots, self.lengths) * bigrams).sum()
        log = self.log | {"bigram_match": matched.detach(), "bigrams": bigrams.sum()}
        return Loss(BIGRAM_WEIGHT * (1 - matched / bigrams.sum()), self._lay_out(states.detach()), log)

    def _glance(self, ratio: float) -> tuple[Tensor, Layout]:
        """The canvas with some of the target revealed, and where the target lies."""
        # Restoring the generator gives the second pass the dropout of the first.
        with torch.no_grad(), torch.random.fork_rng([self.canvas.device] if self.canvas.is_cuda else []):
            states = self._decode(self.canvas)
            layout = self._lay_out(states)
            errors = self.output.is_wrong(states[self.open], layout.tokens[self.open])
            revealed = glance(self.open.masked_scatter(self.open, errors), self.open, ratio)
        torch.clear_autocast_cache()  # weights that were cast without gradients must not serve the second pass
        return torch.where(revealed, layout.tokens, self.canvas), layout

    def _decode(self, canvas: Tensor) -> Tensor:
        return self.model.decoder.extract_features(canvas, self.encoder_out)

    def _label_scores(self, states: Tensor) -> Tensor:
        return ctc.label_scores(states, self.model.decoder.output_projection.weight, self.labels)

    def _lay_out(self, states: Tensor) -> Layout:
        width = self.labels.size(1)
        if not self.model.ctc:
            return Layout(self.labels, torch.arange(width, device=states.device) * self.open)
        even = self.spaced_evenly
        scores = ctc.even_scores(self.num_slots, self.lengths, width) if even else self._label_scores(states)
        owners = ctc.best_alignment(scores, self.labels, self.num_slots, self.lengths) * self.open
        return Layout(torch.where(self.open, self.labels.gather(1, owners), self.canvas), owners)
