import numpy as np
import pytest
import torch

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.one_pass_decoder import spread_evenly
from fairseq_xlnmt.modules.one_pass_generator import OnePassGenerator
from fairseq_xlnmt.modules.one_pass_search import candidate_lengths


def generate(models, batch, beam=1):
    return OnePassGenerator(models, beam).generate(models, batch)


def sentence(batch, index):
    source = {name: value[index : index + 1] for name, value in batch["net_input"].items()}
    return {"net_input": source | {"src_tokens": source["src_tokens"][:, : source["src_lengths"][0]]}}


def test_a_later_input_changes_earlier_logits(toy, model):
    encoder_out = model.encoder(**toy.batch()["net_input"])
    canvas = model.empty_canvas(torch.tensor([8, 8, 8]))
    changed = canvas.index_fill(1, torch.tensor([6]), 20)
    assert not torch.allclose(model.decoder(canvas, encoder_out)[:, 1], model.decoder(changed, encoder_out)[:, 1])


def test_a_revealed_unknown_word_differs_from_a_hidden_slot(toy, model):
    encoder_out = model.encoder(**toy.batch()["net_input"])
    canvas = model.empty_canvas(torch.tensor([8, 8, 8]))
    unknown = canvas.index_fill(1, torch.tensor([3]), toy.task.target_dictionary.unk())
    assert not torch.allclose(model.decoder(canvas, encoder_out), model.decoder(unknown, encoder_out))


def test_uniform_tags_for_each_token_equal_a_tag_for_the_sentence(toy, model):
    source = toy.batch()["net_input"]
    canvas = model.empty_canvas(torch.tensor([8, 5, 7]))
    by_sentence = model.decoder(canvas, model.encoder(**source))
    encoder_out = model.encoder(**source | {"src_lang": torch.zeros_like(source["src_tokens"])})
    assert model.decoder(canvas, encoder_out, torch.ones_like(canvas)).equal(by_sentence)
    assert not torch.allclose(model.decoder(canvas, encoder_out, torch.full_like(canvas, 2)), by_sentence)


@pytest.mark.parametrize("length", [1, 50])
@pytest.mark.parametrize("beam", [1, 5])
def test_the_decoder_runs_once_whatever_the_length(toy, model, record, length, beam):
    passes = record(model.decoder, "extract_features")
    generate([model], toy.batch((length,), (1,)), beam)
    assert len(passes) == 1


def test_a_length_beam_of_one_is_plain_decoding(toy):
    model, batch = toy.model(max_target_positions=18), toy.batch((9,), (1,))
    encoder_out = model.encoder(**batch["net_input"])
    canvas = model.empty_canvas(model.length_logits(encoder_out).argmax(dim=-1))
    scores, words = model.decoder(canvas, encoder_out)[0, 1:-1].log_softmax(dim=-1)[:, 3:].max(dim=-1)
    ((only,),) = generate([model], batch)
    assert only["tokens"].tolist() == [*(words + 3).tolist(), model.eos]
    assert only["score"] == pytest.approx(scores.mean().item(), abs=1e-5)


def test_a_wider_beam_never_has_a_lower_best_score(toy, model):
    best = np.array([[found[0]["score"] for found in generate([model], toy.batch(), beam)] for beam in range(1, 8)])
    assert (np.diff(best, axis=0) > -1e-5).all()
    assert model.ctc or (best[-1] > best[0] + 1e-5).any()


def test_lengths_surround_the_prediction_and_stay_in_range():
    lengths = candidate_lengths(np.array([8, 0, 900, 5]), 3, limits=np.array([20, 20, 20, 0]))
    assert lengths.tolist() == [[8, 9, 7], [3, 4, 3], [22, 22, 21], [2, 2, 2]]


def test_the_uniform_copy_spans_the_source():
    source_padding, padding = torch.arange(5) >= torch.tensor([[5], [1]]), torch.arange(7) >= torch.tensor([[7], [3]])
    assert spread_evenly(source_padding, padding).tolist() == [[0, 1, 1, 2, 3, 3, 4], [0] * 7]


@pytest.mark.parametrize("copy_source", ["none", "uniform", "soft"])
@pytest.mark.parametrize("ctc", [False, True])
def test_a_sentence_does_not_depend_on_its_batch(toy, ctc, copy_source):
    model, batch = toy.model(ctc=ctc, copy_source=copy_source), toy.batch((9, 0, 1, 200), (1, 1, 1, 1))
    together = generate([model], batch, beam=3)
    for index, found in enumerate(together):
        (alone,) = generate([model], sentence(batch, index), beam=3)
        assert [h["tokens"].tolist() for h in found] == [h["tokens"].tolist() for h in alone]
        assert [h["score"] for h in found] == pytest.approx([h["score"] for h in alone], abs=1e-4)
        assert all(len(h["tokens"]) == len(h["positional_scores"]) <= 64 for h in found)
    assert [h["tokens"].tolist() for h in together[1]] == [[model.eos]]


@pytest.mark.parametrize("arch", ["tagged_transformer", "transformer"])
def test_reranking_orders_the_same_candidates_by_the_rerankers_own_scores(toy, model, arch):
    reranker, batch = toy.model(arch), toy.batch()
    plain, reranked = generate([model], batch, beam=5), generate([model, reranker], batch, beam=5)
    for index, (before, after) in enumerate(zip(plain, reranked, strict=True)):
        assert sorted(h["tokens"].tolist() for h in before) == sorted(h["tokens"].tolist() for h in after)
        source = sentence(batch, index)["net_input"]
        source = {name: value for name, value in source.items() if arch != "transformer" or "lang" not in name}
        logits = [reranker(**source, prev_output_tokens=h["tokens"].roll(1)[None])[0][0] for h in after]
        scores = [-torch.nn.functional.cross_entropy(x, h["tokens"]).item() for x, h in zip(logits, after, strict=True)]
        assert [h["score"] for h in after] == pytest.approx(sorted(scores, reverse=True), abs=1e-4)


def test_other_ensembles_are_refused(toy, model):
    for models in ([model, model], [toy.model("tagged_transformer"), model]):
        with pytest.raises(UserError, match="one GLAT model"):
            OnePassGenerator(models)


def test_the_multilingual_transformer_gives_the_same_logits_stepwise(toy):
    model, batch = toy.model("tagged_transformer"), toy.batch(target_lengths=(5, 5, 5))
    batch["net_input"]["tgt_lang"] = torch.tensor([1, 2, 3])
    order, previous, state = torch.tensor([2, 0, 1]), batch["target"].roll(1, dims=1), {}
    whole = model(**batch["net_input"], prev_output_tokens=previous)[0][order]
    encoder_out = model.encoder.reorder_encoder_out(model.encoder(**batch["net_input"]), order)
    steps = [model.decoder(previous[order, :end], encoder_out, state)[0] for end in range(1, 7)]
    torch.testing.assert_close(torch.cat(steps, dim=1), whole, atol=1e-5, rtol=1e-5)
