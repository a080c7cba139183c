"""Connectionist temporal classification (Graves et al. 2006) on the few scores that a sentence needs.

Every path for a target uses only the blank and the target's own tokens. So these functions take `scores`
(batch, slots, 1 + target) for the *labels* [blank, y1, y2...], not for the whole vocabulary. Scores are logits:
a constant added to a slot changes no alignment.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

IMPOSSIBLE = -1e4  # finite, since torch's CTC gradient is NaN at minus infinity


def slots_needed(tokens: Tensor, lengths: Tensor) -> Tensor:
    """A slot for each token, and a blank between equal neighbours."""
    inside = _inside(lengths, tokens.size(1))[:, 1:]
    return lengths + (tokens[:, 1:].eq(tokens[:, :-1]) & inside).sum(dim=1)


def label_scores(states: Tensor, output_weight: Tensor, labels: Tensor) -> Tensor:
    """The logits of `labels` (batch, 1 + target) alone, from the decoder's `states` (batch, slots, width)."""
    with torch.autocast(states.device.type, enabled=False):  # sums over paths need float32
        return states.float() @ F.embedding(labels, output_weight).float().transpose(1, 2)


def even_scores(num_slots: Tensor, lengths: Tensor, width: int) -> Tensor:
    """Scores for `width` labels whose best path gives each token one slot, at equal distances, and blanks the rest."""
    slots = torch.arange(num_slots.max(), device=lengths.device)[:, None]  # type: ignore[call-overload]
    columns = torch.arange(width, device=lengths.device)
    centres = (columns - 0.5) * (num_slots / lengths.clamp(min=1))[:, None, None]  # batch x 1 x labels
    return -((slots - centres) ** 2 + 1) * (columns > 0)


def force(scores: Tensor, labels: Tensor, known: Tensor, tokens: Tensor) -> Tensor:
    """Scores under which every path has `tokens` at the `known` slots (both batch x slots), at no cost."""
    return torch.where(known[..., None], labels[:, None].ne(tokens[..., None]) * IMPOSSIBLE, scores)


def log_path_sum(scores: Tensor, labels: Tensor, num_slots: Tensor, lengths: Tensor) -> Tensor:
    """The log of the summed weight of all paths for each target (batch,), a path weighing exp(its scores' sum)."""
    # Equal tokens must share a column, or torch would let them follow each other without a blank.
    columns = labels[:, 1:, None].eq(labels[:, None, 1:]).int().argmax(dim=-1) + 1
    # torch's gradient is right only for normalised scores, so normalise, and put the normaliser back afterwards.
    normaliser = scores.logsumexp(dim=-1)
    log_probs = (scores - normaliser[..., None]).transpose(0, 1)
    normalisers = (normaliser * _inside(num_slots, scores.size(1))).sum(dim=1)
    return normalisers - F.ctc_loss(log_probs, columns, num_slots, lengths, reduction="none")


def gain_over_path(scores: Tensor, labels: Tensor, path: Tensor, num_slots: Tensor, lengths: Tensor) -> Tensor:
    """How much lower the batch's CTC loss is than the cross-entropy of one `path` (batch, slots) of label columns.

    The softmax's normalisers are the same in both, so the difference needs no other word's logit.
    """
    path_scores = scores.gather(2, path[..., None])[..., 0] * _inside(num_slots, path.size(1))
    return log_path_sum(scores, labels, num_slots, lengths).sum() - path_scores.sum()


def _inside(num_slots: Tensor, width: int) -> Tensor:
    return torch.arange(width, device=num_slots.device) < num_slots[:, None]


@torch.no_grad()
def best_alignment(scores: Tensor, labels: Tensor, num_slots: Tensor, lengths: Tensor) -> Tensor:
    """The best path, by Viterbi's algorithm: for each slot (batch, slots), its column of `labels`; 0 is the blank."""
    batch, slots, width = scores.shape
    states = torch.arange(2 * width - 1, device=scores.device)  # blank, y1, blank, y2 ... blank
    columns = (states + 1) // 2 * (states % 2)
    emissions = scores[:, :, columns].transpose(0, 1)  # slots x batch x states
    state_labels = labels[:, columns]
    # A step of two passes over a blank, which is allowed only between different tokens.
    skip_costs = torch.where(state_labels == state_labels.roll(2, dims=1), -torch.inf, 0.0)

    best = scores.new_full((batch, 2 + len(states)), -torch.inf)  # two unreachable states first, to shift from
    best[:, 2] = 0
    steps: list[Tensor] = []
    for emission in emissions:
        arrivals, step = torch.stack([best[:, 2:], best[:, 1:-1], best[:, :-2] + skip_costs], dim=-1).max(dim=-1)
        running = (num_slots > len(steps))[:, None]
        best[:, 2:] = torch.where(running, arrivals + emission, best[:, 2:])
        steps.append(step * running)

    last_blank = 2 * lengths[:, None]
    state = last_blank - (best.gather(1, last_blank + 1) > best.gather(1, last_blank + 2)).long()
    path = labels.new_empty(batch, slots)
    for slot in reversed(range(slots)):
        path[:, slot] = state[:, 0]
        state = state - steps[slot].gather(1, state)
    return columns[path]
