"""RNNsearch and ConvS2S compute what their papers say."""

import copy
import math
from argparse import Namespace
from types import SimpleNamespace

import pytest
import torch

import fairseq_xlnmt

fairseq_xlnmt.register()

from fairseq.data import Dictionary  # noqa: E402
from fairseq.models import ARCH_CONFIG_REGISTRY, ARCH_MODEL_REGISTRY  # noqa: E402

from fairseq_xlnmt.modules.gru import ExactGRUCell  # noqa: E402

SOURCE = torch.tensor([[4, 5, 6, 7, 2], [8, 9, 2, 1, 1]])
PREVIOUS = torch.tensor([[2, 5, 4, 9], [2, 7, 7, 6]])
SMALL = {"embed_dim": 12, "hidden_dim": 16}
NETWORKS = {
    "exact": ("rnnsearch", {"maxout_dim": 6, "initialization": "scaled"}),
    "fused": ("rnnsearch", {"maxout_dim": 6, "initialization": "scaled", "gru": "fused"}),
    "4+3": ("convs2s", {}),
    "5+9": ("convs2s_5_9", {}),
    "even kernel": ("convs2s", {"kernel_size": 2}),
}


def build(arch, **settings):
    torch.manual_seed(1)
    dictionary = Dictionary()
    for word in "abcdef":
        dictionary.add_symbol(word)
    args = Namespace(**{"max_source_positions": 30, "max_target_positions": 30, **settings})
    ARCH_CONFIG_REGISTRY[arch](args)
    task = SimpleNamespace(source_dictionary=dictionary, target_dictionary=dictionary)
    return ARCH_MODEL_REGISTRY[arch].build_model(args, task).eval()


@pytest.fixture(params=NETWORKS)
def model(request):
    arch, settings = NETWORKS[request.param]
    return build(arch, **SMALL, **settings)


def test_cell_matches_a_hand_calculation():
    cell = ExactGRUCell(1, 2)
    weights = {
        "from_input.weight": [[0.0], [0.0], [0.0], [0.0], [0.5], [-0.5]],
        "from_input.bias": [math.log(3), 0, 0, 0, 0, 0],  # update = (3/4, 1/2)
        "gates_from_state.weight": [[0, 0], [0, 0], [math.log(4), 0], [0, 0]],  # reset = (4/5, 1/2)
        "candidate_from_state.weight": [[0.0, 1.0], [1.0, 0.0]],  # swaps, so it matters that the reset comes first
    }
    cell.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    expected = [1 / 4 * 1 + 3 / 4 * math.tanh(1 + 1 / 2 * 3), 1 / 2 * 3 + 1 / 2 * math.tanh(-1 + 4 / 5 * 1)]
    assert cell(torch.tensor([[2.0]]), torch.tensor([[1.0, 3.0]]))[0].tolist() == pytest.approx(expected)


def test_rnnsearch_follows_the_equations_one_token_at_a_time():
    model = build("rnnsearch", **SMALL, **NETWORKS["exact"][1])
    encoder, decoder = model.encoder, model.decoder

    def states(gru, words):
        state = torch.zeros(16)
        return [state := ExactGRUCell.forward(gru, word, state) for word in words]

    words = encoder.embed_tokens(SOURCE[0])
    backward = states(encoder.gru.right_to_left, words.flip(0))[::-1]
    annotations = torch.cat([torch.stack(states(encoder.gru.left_to_right, words)), torch.stack(backward)], dim=1)
    state, word, expected = encoder.start(backward[0]).tanh(), torch.zeros(12), []
    for token in [*PREVIOUS[0, 1:], torch.tensor(2)]:
        energy = decoder.attention_energy((decoder.attention_query(state) + encoder.attention_key(annotations)).tanh())
        context = energy[:, 0].softmax(0) @ annotations
        maxout = decoder.readout(torch.cat([state, word, context])).view(2, -1).amax(0)
        expected.append(decoder.output_projection(decoder.to_embedding(maxout)))
        word = decoder.embed_tokens(token)
        state = decoder.cell(torch.cat([word, context]), state)
    torch.testing.assert_close(model(SOURCE, None, PREVIOUS)[0][0], torch.stack(expected))


def test_paper_initialisation():
    model = build("rnnsearch", embed_dim=64, hidden_dim=64, maxout_dim=32)
    cell = model.decoder.cell
    for matrix in (*cell.gates_from_state.weight.chunk(2), model.encoder.gru.left_to_right.candidate_from_state.weight):
        torch.testing.assert_close(matrix @ matrix.T, torch.eye(64))
    deviations = {model.decoder.attention_query: 0.001, model.encoder.attention_key: 0.001, cell.from_input: 0.01}
    for layer, deviation in deviations.items():
        assert layer.weight.std().item() == pytest.approx(deviation, rel=0.1)
    assert not any(weight.any() for name, weight in model.named_parameters() if "bias" in name)
    uniform = torch.tensor([[1 / 5] * 5, [1 / 3] * 3 + [0, 0]])
    torch.testing.assert_close(model(SOURCE, None, PREVIOUS)[1]["attn"][0], uniform[:, None].expand(2, 4, 5))


def test_attention_sums_to_one_and_skips_padding(model):
    attention = model(SOURCE, None, PREVIOUS)[1]["attn"][0]
    torch.testing.assert_close(attention.sum(-1), torch.ones(2, 4))
    assert not attention[1, :, 3:].any()


@pytest.mark.parametrize("padded", [[8, 9, 2, 1, 1], [1, 1, 8, 9, 2]])
def test_padding_on_either_side_changes_nothing(model, padded):
    alone = model(torch.tensor([[8, 9, 2]]), None, PREVIOUS[1:])[0]
    together = model(torch.tensor([SOURCE[0].tolist(), padded]), None, PREVIOUS)[0]
    torch.testing.assert_close(together[1:], alone)


def test_stepwise_logits_equal_whole_sequence_logits_across_reordering(model):
    whole = model(SOURCE, None, PREVIOUS)[0]
    encoder_out, state, rows, swap = model.encoder(SOURCE), {}, torch.arange(2), torch.tensor([1, 0])
    for step in range(PREVIOUS.size(1)):
        logits = model.decoder(PREVIOUS[rows, : step + 1], encoder_out, state)[0]
        torch.testing.assert_close(logits[:, 0], whole[rows, step])
        model.decoder.reorder_incremental_state_scripting(state, swap)
        encoder_out, rows = model.encoder.reorder_encoder_out(encoder_out, swap), rows[swap]


def test_every_weight_learns_under_autocast_and_a_new_model_can_be_copied(model):
    model = copy.deepcopy(model).train()
    with torch.autocast("cpu", torch.bfloat16):
        model(SOURCE, None, PREVIOUS)[0].float().square().sum().backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.abs().sum() > 0] == []


@pytest.mark.parametrize(("arch", "encoder", "decoder"), [("convs2s", 4, 3), ("convs2s_5_9", 5, 9)])
def test_convs2s_has_the_logits_attention_and_gradients_of_fairseqs_fconv(arch, encoder, decoder):
    ours = build(arch, **SMALL)
    widths = dict.fromkeys(["encoder_embed_dim", "decoder_embed_dim", "decoder_out_embed_dim"], 12)
    shape = {"encoder_layers": f"[(16, 3)] * {encoder}", "decoder_layers": f"[(16, 3)] * {decoder}"}
    stock = build("fconv", **widths, **shape, max_source_positions=32, max_target_positions=32)
    stock.load_state_dict(ours.state_dict())
    logits, extra = ours(SOURCE, None, PREVIOUS)
    expected, attention = stock(SOURCE, None, PREVIOUS)
    torch.testing.assert_close((logits, extra["attn"][0]), (expected, attention))
    (logits.square().sum() + expected.square().sum()).backward()
    gradients = [{name: weight.grad for name, weight in model.named_parameters()} for model in (ours, stock)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
