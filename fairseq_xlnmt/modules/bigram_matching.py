"""How many of a CTC output's bigrams match the reference's, in expectation (after Shao and Feng 2022).

CTC's own loss wants every word in the reference's order, so a good translation in another order counts as wrong.
This score credits each pair of neighbours wherever it stands.
"""

import torch
from torch import Tensor


def bigram_match(log_probs: Tensor, labels: Tensor, num_slots: Tensor, lengths: Tensor) -> Tensor:
    """A score for each sentence (batch,), from `log_probs` (batch, slots, 1 + target) of `labels` [blank, y1, y2...].

    It is the matches' share of the bigrams of the longer of output and reference. The paper's F1 would reward
    leaving out a doubtful word. The start and the end of the sentence count as words, so that one word has bigrams too.
    """
    slots, words = torch.arange(log_probs.size(1), device=labels.device), labels[:, 1:]
    inside = slots < num_slots[:, None]  # batch x slots
    real = torch.arange(words.size(1), device=labels.device) < lengths[:, None]  # batch x target
    log_blank = log_probs[..., 0] * inside
    emits = log_probs[..., 1:].exp() * inside[..., None] * real[:, None]  # batch x slots x target

    blanks_through = log_blank.cumsum(dim=1)
    blanks_before = blanks_through - log_blank
    between = blanks_before[:, None] - blanks_through[..., None]  # batch x slot i x slot j: all blank in between
    follows = between.masked_fill(slots[:, None] >= slots, -torch.inf).exp() @ emits  # the next word after slot i
    same = words[:, :, None].eq(words[:, None])  # batch x target x target
    # Equal words in neighbouring slots merge into one.
    merged = (emits[:, :-1] * emits[:, 1:]).sum(dim=1)
    counts = (emits[..., :-1] * follows[..., 1:]).sum(dim=1) - merged[:, 1:] * words[:, 1:].eq(words[:, :-1])

    wanted = (same[:, :-1, :-1] & same[:, 1:, 1:] & real[:, None, 1:]).sum(dim=-1).clamp(min=1)
    matches = (counts / wanted).clamp(max=1).sum(dim=1)
    last = emits.gather(2, (lengths - 1).clamp(min=0)[:, None, None].expand(-1, len(slots), 1))[..., 0]
    edges = emits[..., 0] * blanks_before.exp() + last * (blanks_through[:, -1:] - blanks_through).exp()
    # A word outside the reference counts once for each slot that it fills, since only the labels' scores are at hand.
    length = (1 - log_blank.exp()).sum(dim=1) - (merged / same.sum(dim=-1)).sum(dim=1)
    return (matches + edges.sum(dim=1)) / (torch.maximum(length, lengths) + 1)
