import pytest
import torch
import torch.nn.functional as F

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.code_switch import switch_schedule
from fairseq_xlnmt.modules.glancing import glance
from fairseq_xlnmt.modules.one_pass_decoder import HIDDEN
from fairseq_xlnmt.modules.output_subset import OutputSubset


def step(criterion, model, batch, update=0):
    torch.manual_seed(update)
    model.train().zero_grad()
    model.set_num_updates(update)
    loss, _, log = criterion(model, batch)
    loss.backward()
    return loss.item(), log


@pytest.mark.parametrize(("ratio", "counts"), [(0, [0, 0, 0]), (0.3, [3, 1, 0]), (0.5, [5, 2, 0]), (1, [10, 5, 0])])
def test_exactly_the_floor_of_ratio_times_errors_is_revealed_and_never_padding(ratio, counts):
    hidden = torch.arange(14) < torch.tensor([[12], [7], [9]])
    wrong = (torch.arange(14) < torch.tensor([[10], [5], [0]])) | ~hidden
    torch.manual_seed(0)
    draws = torch.stack([glance(wrong, hidden, ratio) for _ in range(60)])
    assert all(revealed.sum(dim=1).tolist() == counts for revealed in draws)
    assert not (draws & ~hidden).any()
    # Right and wrong slots are revealed alike.
    assert draws.any(dim=0)[:2].equal(hidden[:2] & (ratio > 0))


def test_the_word_loss_is_the_mean_over_slots_that_are_still_hidden(toy, record):
    model, batch = toy.model(), toy.batch()
    passes = record(model.decoder, "extract_features")
    loss, _ = step(toy.criterion(label_smoothing=0, length_loss_weight=0), model, batch)
    (first, second), reference = passes, F.pad(batch["target"], (1, 0))
    empty, hidden = first.args[0].eq(HIDDEN), second.args[0].eq(HIDDEN)
    errors = model.decoder.output_projection(first.result).argmax(dim=-1).ne(reference) & empty
    assert (empty & ~hidden).sum(dim=1).tolist() == (errors.sum(dim=1) // 2).tolist() != [0, 0, 0]
    assert second.args[0][~hidden].equal(reference[~hidden])
    expected = F.cross_entropy(model.decoder.output_projection(second.result)[hidden], reference[hidden])
    assert loss / batch["ntokens"] == pytest.approx(expected.item(), rel=1e-5)


def test_the_ctc_loss_is_torchs_with_revealed_slots_taken_as_certain(toy, record):
    model, batch = toy.model(ctc=True), toy.batch(target_lengths=(10, 7, 5))
    passes = record(model.decoder, "extract_features")
    loss, _ = step(toy.criterion(label_smoothing=0), model, batch)
    canvas, states = passes[1].args[0], passes[1].result
    assert canvas.ne(passes[0].args[0]).any()
    log_probs = model.decoder.output_projection(states).log_softmax(dim=-1)
    certain = (F.one_hot(canvas.clamp(min=0), log_probs.size(-1)) - 1) * 1e4
    log_probs = torch.where(canvas.eq(HIDDEN)[..., None], log_probs, certain).transpose(0, 1)
    expected = (
        F.ctc_loss(log_probs, batch["target"], canvas.ne(1).sum(dim=1), torch.tensor([10, 7, 5]), reduction="sum") / 22
    )
    assert loss / batch["ntokens"] == pytest.approx(expected.item(), rel=1e-4)


def test_both_passes_draw_the_same_dropout(toy, model, record):
    passes = record(model.decoder, "extract_features")
    for update in (0, 1):
        step(toy.criterion(glance_start=0.01, glance_end=0.01), model, toy.batch(), update)  # too low to reveal any
    torch.testing.assert_close(passes[0].result, passes[1].result)
    assert not torch.allclose(passes[0].result, passes[2].result)


def test_the_ratio_reaches_both_ends_and_validation_reveals_nothing(toy, model, record):
    criterion = toy.criterion(glance_anneal=0.5)
    assert [criterion.glance_ratio(update) for update in (0, 25, 50, 100)] == pytest.approx([0.5, 0.35, 0.2, 0.2])
    passes = record(model.decoder, "extract_features")
    criterion(model, toy.batch())
    (only,) = passes
    assert only.args[0].max() <= model.eos


@pytest.mark.parametrize("copy_source", ["none", "uniform", "soft"])
@pytest.mark.parametrize("ctc", [False, True])
def test_every_weight_gets_a_gradient_under_autocast(toy, ctc, copy_source):
    model = toy.model(ctc=ctc, copy_source=copy_source)
    with torch.autocast("cpu", torch.bfloat16):
        loss, _, _ = toy.criterion(foreign_pieces=8)(model.train(), toy.batch())
    loss.backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []


def test_targets_that_are_empty_or_longer_than_ctc_can_emit_train(toy, model):
    loss, log = step(toy.criterion(), model, toy.batch((1, 0, 3), (40, 2, 0)))
    assert 0 < loss < 1e4 and all(p.grad.isfinite().all() for p in model.parameters())
    assert log.get("overlong") == (1 if model.ctc else None)
    assert step(toy.criterion(), model, toy.batch((2,), (0,)))[0] < 1e4


def test_sampled_foreign_pieces_estimate_the_whole_softmax():
    torch.manual_seed(0)
    weight, states, own = torch.randn(200, 8) / 4, torch.randn(5, 8), torch.arange(200) % 4 == 0
    subsets = [OutputSubset(weight, own, 30) for _ in range(300)]
    totals = torch.stack([subset.logits(states).exp().sum(dim=1) for subset in subsets])
    torch.testing.assert_close(totals.mean(dim=0), (states @ weight.T).exp().sum(dim=1), rtol=0.03, atol=0)
    columns = subsets[0].columns(torch.tensor([8, 196]))
    torch.testing.assert_close(subsets[0].logits(states)[:, columns], states @ weight[[8, 196]].T)


def test_dropout_can_fall_to_zero(toy):
    model = toy.model(dropout_decay_updates=100)
    model.set_num_updates(60)
    assert model.decoder.layers[1].dropout_module.p == model.encoder.dropout_module.p == pytest.approx(0.1)


def test_training_matches_a_run_without_code_switching_until_it_starts(toy, model):
    def gradient(update, **settings):
        step(toy.criterion(**settings), model, toy.batch(), update)
        return model.encoder.embed_tokens.weight.grad

    assert gradient(49, csbt_weight=1).equal(gradient(49))
    assert not gradient(50, csbt_weight=1).equal(gradient(50))
    assert gradient(50, csbt_weight=1, csbt_interval=4).equal(gradient(50))


def test_the_share_and_the_number_of_languages_rise_in_steps():
    steps = [switch_schedule(progress, 3) for progress in (0, 0.25, 0.5, 0.7, 0.9, 1)]
    assert steps == [(0.1, 1), (0.2, 1), (0.3, 2), (0.4, 3), (0.5, 3), (0.5, 3)]


@pytest.mark.parametrize("tags_enter", ["both", "output"])
@pytest.mark.parametrize(("update", "counts", "num_mixed"), [(50, [3, 1, 0], 1), (99, [15, 6, 2], 3)])
def test_a_switched_target_keeps_its_frame_and_is_translated_back(
    toy, model, record, tags_enter, update, counts, num_mixed
):
    criterion, batch = toy.criterion(csbt_weight=1, csbt_tags=tags_enter), toy.batch((20, 8, 6), (30, 12, 5))
    losses, passes = record(criterion, "translation_loss"), record(model.decoder, "extract_features")
    _, log = step(criterion, model, batch, update)
    _, switched, tags, back_language, back_target = losses[1].args
    target, rewritten = batch["target"], tags.ne(1)
    assert rewritten.sum(dim=1).tolist() == counts
    assert switched[~rewritten].equal(target[~rewritten])
    assert (target[rewritten] > 3).all() and (switched[rewritten] > 2).all()
    assert set(tags[rewritten].tolist()) <= {2, 3, 4}
    assert len(set(tags[0, rewritten[0]].tolist())) == num_mixed
    assert back_target.equal(batch["net_input"]["src_tokens"]) and back_language.tolist() == [0, 0, 0]

    canvas, _, input_tags, output_tags = passes[2].args
    assert canvas.eq(HIDDEN).equal(output_tags.ne(1))
    assert input_tags is (output_tags if tags_enter == "both" else None)
    assert log["switched"] == sum(counts)
    assert log["in_language"] == ((switched - 4) // 10).eq(tags)[rewritten].sum()
    assert model.training


def test_code_switching_is_refused_with_two_languages(bilingual_toy):
    with pytest.raises(UserError, match=r"at least 3 languages.*de, en"):
        bilingual_toy.criterion(csbt_weight=1)


def test_sampled_words_estimate_the_whole_loss_and_validation_does_not_sample(toy, model):
    whole, sampled = (toy.criterion(sampled_words=number, glance_start=0, glance_end=0) for number in (0, 20))
    for module in model.modules():
        if hasattr(module, "p"):
            module.p = 0
    expected = step(whole, model, toy.batch())[0]
    estimates = [step(sampled, model, toy.batch(), update)[0] for update in range(20)]
    assert len(set(estimates)) > 1 and sum(estimates) / 20 == pytest.approx(expected, rel=0.03)
    assert sampled(model.eval(), toy.batch())[0] == whole(model, toy.batch())[0]


def test_a_users_foreign_pieces_win_over_a_presets_sampled_words(toy, model):
    alone, both = toy.criterion(foreign_pieces=8), toy.criterion(foreign_pieces=8, sampled_words=3)
    assert step(both, model, toy.batch())[0] == step(alone, model, toy.batch())[0]


def test_the_first_updates_space_the_target_evenly_whatever_the_model_prefers(toy, record):
    criterion, model = toy.criterion(even_updates=5), toy.model(ctc=True)
    losses = record(criterion, "translation_loss")
    for update in (4, 5):
        step(criterion, model, toy.batch((5,), (3,)), update)
    even, free = (loss.result.layout.owners[0].tolist() for loss in losses)
    assert even == [0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 3, 0] != free


def test_the_end_of_a_ctc_run_matches_bigrams_in_one_pass_even_for_empty_targets(toy, model, record):
    criterion, passes = toy.criterion(bigram_share=0.3), record(model.decoder, "extract_features")
    assert "bigram_match" not in step(criterion, model, toy.batch(), 69)[1]
    with torch.autocast("cpu", torch.bfloat16):
        _, log = step(criterion, model, toy.batch((1, 0, 3), (40, 2, 0)), 70)
    assert ("bigram_match" in log, len(passes)) == ((True, 3) if model.ctc else (False, 4))
    assert all(p.grad.isfinite().all() for p in model.parameters())
    assert step(criterion, model, toy.batch((2,), (0,)), 70)[0] < 1e4
