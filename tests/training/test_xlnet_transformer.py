"""The properties of the XLNet-Transformer and BERT-fused, on a tiny XLNet with random weights."""

import copy

import pytest
import torch
import transformers
from fairseq import options, tasks
from fairseq.data.data_utils import collate_tokens
from support import tiny_sizes

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.aggregation import LayerAggregation
from fairseq_xlnmt.modules.spelled_embedding import spell

PAD, EOS = 1, 2
VARIANTS = {
    "paper": ["--arch", "xlnet_transformer", "--decoder-layers", "2"],
    "own layers": ["--arch", "xlnet_transformer", *tiny_sizes(16, 2), "--decoder-normalize-before"],
    "no aggregation": ["--arch", "xlnet_transformer", "--decoder-layers", "1", "--aggregation", "top"],
    "no parallel attention": ["--arch", "xlnet_transformer", "--decoder-layers", "1", "--cross-attention", "single"],
    "bert-fused": ["--arch", "bert_fused_transformer", *tiny_sizes(16, 2), "--drop-net", "0"],
}


def build(data, flags):
    torch.manual_seed(1)
    line = [str(data), "--task", "progressive_unfreeze", *flags]
    args = options.parse_args_and_arch(options.get_training_parser(), line)
    task = tasks.setup_task(args)
    return task, task.build_model(args).eval()


def batch(task, lines):
    rows = [torch.tensor([*task.src_dict.codec.encode(line), EOS]) for line in lines]
    return collate_tokens(rows, PAD)


def targets(rows, length=5):
    tokens = torch.randint(21, 200, (rows, length), generator=torch.Generator().manual_seed(2))
    return torch.cat([torch.full((rows, 1), EOS), tokens], dim=1)


@pytest.fixture(scope="module", params=VARIANTS)
def variant(request, xlnet_data):
    task, model = build(xlnet_data, VARIANTS[request.param])
    with torch.no_grad():
        for parameter in model.encoder.aggregation.parameters():
            parameter += torch.randn_like(parameter)
    return task, model


@pytest.mark.parametrize("mode", ["dynamic", "static"])
def test_layer_weights_start_uniform_sum_to_one_and_vary_by_token_only_when_dynamic(mode):
    torch.manual_seed(1)
    aggregation, states = LayerAggregation(4, 8, mode), torch.randn(4, 2, 5, 8)
    assert torch.equal(aggregation.layer_weights(states), torch.full((2, 5, 4), 0.25))
    for parameter in aggregation.parameters():
        torch.nn.init.normal_(parameter)
    weights = aggregation.layer_weights(states)
    assert torch.allclose(weights.sum(-1), torch.ones(2, 5))
    assert (weights.std(dim=(0, 1)).max() > 1e-3) == (mode == "dynamic")


def test_aggregation_ignores_the_scale_of_a_layer_and_top_returns_the_last():
    states = torch.randn(3, 2, 5, 8)
    aggregation, scales = LayerAggregation(3, 8, "dynamic"), torch.tensor([1.0, 50, 3]).view(3, 1, 1, 1)
    assert torch.allclose(aggregation(states), aggregation(states * scales), atol=1e-3)
    assert torch.equal(LayerAggregation(3, 8, "top")(states), states[-1])


def test_the_encoder_sees_what_its_own_tokenizer_would_give_it(xlnet_data):
    task, model = build(xlnet_data, ["--arch", "xlnet_transformer", "--pretrained-layers", "2"])
    name = task.pipeline.encoder.name
    inputs = transformers.AutoTokenizer.from_pretrained(name)("三一四", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(inputs["input_ids"], output_hidden_states=True)
    states = model.encoder.pretrained(batch(task, ["三一四"]))
    assert torch.allclose(states, torch.stack(expected.hidden_states[1:3])[:, :, :-1], atol=1e-5)

    _, untrained = build(xlnet_data, ["--arch", "xlnet_transformer", "--pretrained-layers", "2", "--untrained-encoder"])
    assert not torch.allclose(states, untrained.encoder.pretrained(batch(task, ["三一四"])), atol=0.1)


def test_padding_and_batch_order_do_not_change_a_sentence(variant):
    task, model = variant
    lines, previous = ["一二", "三四五六七八九", "零九八"], targets(3)
    together = model(batch(task, lines), None, previous)[0]
    assert torch.allclose(together.flip(0), model(batch(task, lines[::-1]), None, previous.flip(0))[0], atol=1e-4)
    for row, line in enumerate(lines):
        assert torch.allclose(together[row], model(batch(task, [line]), None, previous[row : row + 1])[0][0], atol=1e-4)


def test_stepwise_logits_equal_whole_ones_across_beam_reordering(variant):
    task, model = variant
    source, previous = batch(task, ["一二", "三四五六七", "零九八"]), targets(3)
    memory, state = model.encoder(source), {}
    # As in beam search: hypotheses multiply, change places within a sentence, and sentences finish.
    orders = {1: [0, 0, 1, 1, 2, 2], 2: [1, 0, 3, 3, 5, 4], 4: [2, 3, 5, 4]}
    for step in range(previous.size(1)):
        if step in orders:
            order = torch.tensor(orders[step])
            model.decoder.reorder_incremental_state_scripting(state, order)
            memory, source, previous = model.encoder.reorder_encoder_out(memory, order), source[order], previous[order]
            previous[:, step] += torch.arange(len(order))
        stepwise = model.decoder(previous[:, : step + 1], memory, incremental_state=state)[0][:, -1]
        assert torch.allclose(stepwise, model(source, None, previous)[0][:, step], atol=1e-4)


def test_future_target_tokens_have_no_effect(variant):
    task, model = variant
    source, previous = batch(task, ["一二三"]), targets(1)
    changed = previous.clone()
    changed[:, 3:] += 1
    before, after = model(source, None, previous)[0], model(source, None, changed)[0]
    assert torch.allclose(before[:, :3], after[:, :3], atol=1e-6)
    assert not torch.allclose(before[:, 3], after[:, 3], atol=1e-3)


def test_every_trainable_weight_gets_a_gradient_both_branches_included(variant):
    task, model = variant[0], copy.deepcopy(variant[1]).train()
    model.encoder.pretrained.freeze_unused()
    model(batch(task, ["一二三", "四五"]), None, targets(2))[0].square().sum().backward()
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert [name for name, parameter in trainable.items() if parameter.grad is None] == []
    assert all(parameter.grad.any() for name, parameter in trainable.items() if "branches" in name and "weight" in name)


def test_parallel_layer_with_copied_branches_and_one_memory_is_a_standard_layer(xlnet_data):
    task, parallel = build(xlnet_data, VARIANTS["no aggregation"])
    _, standard = build(xlnet_data, [*VARIANTS["no aggregation"], "--cross-attention", "single"])
    weights = standard.state_dict()
    plain_name = lambda name: name.replace("branches.0.", "").replace("branches.1.", "")  # noqa: E731
    parallel.load_state_dict({name: weights[plain_name(name)] for name in parallel.state_dict()})
    inputs = batch(task, ["一二三", "四五"]), None, targets(2)
    assert torch.allclose(parallel(*inputs)[0], standard(*inputs)[0], atol=1e-5)


def test_drop_net_picks_each_branch_alone_with_its_probability_and_only_in_training(xlnet_data):
    _, model = build(xlnet_data, [*VARIANTS["paper"], "--drop-net", "0.3"])
    attention = model.decoder.layers[0].encoder_attn
    assert {attention._first_share() for _ in range(50)} == {0.5}
    shares = [attention.train()._first_share() for _ in range(3000)]
    assert [round(shares.count(share) / 3000, 1) for share in (1.0, 0.5, 0.0)] == [0.3, 0.4, 0.3]


def test_half_precision_weights_give_the_same_answer(variant):
    task, model = variant
    inputs = batch(task, ["一二", "三四五六七"]), None, targets(2)
    assert torch.allclose(copy.deepcopy(model).half()(*inputs)[0].float(), model(*inputs)[0], atol=0.05)


def test_source_pieces_are_spelt_with_target_pieces():
    from fairseq.data import Dictionary

    target = Dictionary()
    ids = {piece: target.add_symbol(piece) for piece in ["▁Ch", "▁C", "rom", "r", "e", ",", "▁"]}
    assert spell("▁Chrome", target) == [ids["▁Ch"], ids["rom"], ids["e"]]
    assert spell("▁,", target) == [ids[","]]
    assert spell("▁中", target) == []


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        ("plain_data", [], "needs a pretrained encoder.*--encoder"),
        ("xlnet_data", ["--pretrained-encoder", "/no/such/encoder"], "cannot load the encoder /no/such/encoder"),
        ("xlnet_data", ["--drop-net", "0.7"], "from 0 to 0.5"),
        ("xlnet_data", ["--left-pad-source"], "padded on the right"),
    ],
)
def test_what_cannot_be_built_is_refused(request, data, flags, message):
    with pytest.raises(UserError, match=message):
        build(request.getfixturevalue(data), ["--arch", "xlnet_transformer", *flags])
