from collections import Counter
from itertools import groupby, pairwise, product

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from fairseq_xlnmt.modules import ctc
from fairseq_xlnmt.modules.bigram_matching import bigram_match
from fairseq_xlnmt.modules.one_pass_search import rank, read_ctc_slots

TARGETS = torch.tensor([[4, 4, 5], [5, 4, 5], [6, 1, 1], [1, 1, 1]])
LENGTHS, NUM_SLOTS = torch.tensor([3, 3, 1, 0]), torch.tensor([4, 6, 5, 2])
LABELS = F.pad(TARGETS, (1, 0))


def collapse(path):
    return [token for token, _ in groupby(path) if token != 0]


def of_labels(logits):
    return logits.gather(2, LABELS[:, None].expand(-1, logits.size(1), -1))


@pytest.mark.parametrize("seed", range(4))
def test_the_best_alignment_is_the_best_of_all_paths(seed):
    logits = torch.randn(4, 6, 7, generator=torch.Generator().manual_seed(seed))
    found = LABELS.gather(1, ctc.best_alignment(of_labels(logits), LABELS, NUM_SLOTS, LENGTHS))
    for row, target, length, slots, path in zip(
        logits.numpy(), TARGETS, LENGTHS, NUM_SLOTS.tolist(), found, strict=True
    ):
        wanted = target[:length].tolist()
        paths = [path for path in product({0, *wanted}, repeat=slots) if collapse(path) == wanted]
        assert tuple(path[:slots].tolist()) == max(paths, key=lambda path: row[range(slots), path].sum())


def test_the_loss_and_gradient_from_the_labels_alone_equal_torchs_over_the_whole_vocabulary():
    logits = torch.randn(4, 6, 7, generator=torch.Generator().manual_seed(0), requires_grad=True)
    normalisers = (logits.logsumexp(dim=-1) * (torch.arange(6) < NUM_SLOTS[:, None])).sum(dim=1)
    ours = normalisers - ctc.log_path_sum(of_labels(logits), LABELS, NUM_SLOTS, LENGTHS)
    theirs = F.ctc_loss(logits.log_softmax(dim=-1).transpose(0, 1), TARGETS, NUM_SLOTS, LENGTHS, reduction="none")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), logits)[0] for loss in (ours, theirs)))


def test_equal_neighbours_need_a_blank_between_them_and_padding_needs_nothing():
    assert ctc.slots_needed(TARGETS, LENGTHS).tolist() == [4, 3, 1, 0]


def read(path, beam=1, limit=100):
    """Slots that are sure of `path`, but for those given as negative, which nearly chose that word."""
    path = np.array(path)
    word_scores = np.select([path > 0, path < 0], [-0.1, -0.9], -5.0)
    return read_ctc_slots(np.abs(path) + 9 * (path == 0), word_scores, np.where(path > 0, -5, -0.6), beam, limit)


@pytest.mark.parametrize(
    ("path", "ids"),
    [([4, 4, 0, 4, 5, 5], [4, 4, 5]), ([0, 4, 4, 4, 0], [4]), ([0, 0], []), ([4, 5, 4], [4, 5, 4])],
)
def test_reading_merges_repeats_but_not_across_a_blank(path, ids):
    (candidate,) = read(path)
    assert candidate.ids.tolist() == ids
    path_score = sum(-0.1 if token else -0.6 for token in path)
    assert candidate.score == pytest.approx(path_score / (len(ids) + 1))
    assert candidate.token_scores.sum() == pytest.approx(path_score)


def test_the_length_beam_offers_the_word_that_nearly_won_and_each_translation_once():
    assert sorted(candidate.ids.tolist() for candidate in rank(read([4, -5, 6], beam=5))) == [[4, 5, 6], [4, 6]]


def test_reading_stops_at_the_limit():
    (candidate,) = read([4, 5, 6, 7], limit=2)
    assert candidate.ids.tolist() == [4, 5] and len(candidate.token_scores) == 3


def test_even_scores_give_each_token_one_slot_at_equal_distances():
    labels, lengths = torch.tensor([[0, 4, 5, 6], [0, 4, 4, 1]]), torch.tensor([3, 2])
    num_slots = torch.tensor([12, 3])
    path = ctc.best_alignment(ctc.even_scores(num_slots, lengths, 4), labels, num_slots, lengths)
    assert path[0].tolist() == [0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0]
    assert path[1, :3].tolist() == [1, 0, 2]


def bigrams(tokens):
    return Counter(pairwise(["start", *tokens, "end"]))


@pytest.mark.parametrize("seed", range(3))
def test_the_bigram_match_equals_one_from_the_expected_counts_over_all_paths(seed):
    logits = torch.randn(4, 6, 7, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    allowed = F.one_hot(LABELS * LABELS.ne(1), 7).any(dim=1)[:, None]  # other words would count once for each slot
    log_probs = logits.masked_fill(~allowed, -1e4).log_softmax(dim=-1)
    found = bigram_match(of_labels(log_probs), LABELS, NUM_SLOTS, LENGTHS)
    for row in range(3):
        wanted, slots, expected = TARGETS[row, : LENGTHS[row]].tolist(), int(NUM_SLOTS[row]), Counter()
        for path in product({0, *wanted}, repeat=slots):
            probability = np.exp(log_probs[row].numpy()[range(slots), path].sum())
            expected.update({bigram: probability * count for bigram, count in bigrams(collapse(path)).items()})
        matches = (expected & bigrams(wanted)).total()
        assert float(found[row]) == pytest.approx(matches / max(expected.total(), len(wanted) + 1))
    assert found.isfinite().all()
