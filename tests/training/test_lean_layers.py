"""The faster layers, loss and optimiser give what fairseq's own give."""

import copy
from argparse import Namespace

import numpy as np
import pytest
import torch
from fairseq import options, tasks
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from fairseq.data import LanguagePairDataset
from fairseq.optim.adam import Adam
from support import tiny_sizes

from fairseq_xlnmt.criterions.smoothed_cross_entropy import disagreement, smoothed_cross_entropy
from fairseq_xlnmt.data.state_cache import StateCache
from fairseq_xlnmt.data.tight_batches import TightlyBatchedPairs
from fairseq_xlnmt.modules.attention import LeanAttention, use_lean_layers
from fairseq_xlnmt.modules.dropout import dropout
from fairseq_xlnmt.modules.output_subset import OutputSubset
from fairseq_xlnmt.optim.fused_adam import FusedAdam


@pytest.fixture
def stock_model(plain_data):
    line = [str(plain_data), "--arch", "transformer", *tiny_sizes(16, 2), "--dropout", "0"]
    args = options.parse_args_and_arch(options.get_training_parser(), line)
    return tasks.setup_task(args).build_model(args)


@pytest.mark.parametrize("training", [True, False])
def test_lean_attention_equals_stock(stock_model, training):
    lean = copy.deepcopy(stock_model.train(training))
    use_lean_layers(lean)
    assert type(lean.decoder.layers[0].encoder_attn) is LeanAttention
    inputs = torch.tensor([[30, 31, 32, 2], [33, 2, 1, 1]]), None, torch.tensor([[2, 40, 1], [2, 41, 42]])
    (ours, our_extra), (theirs, their_extra) = lean(*inputs), stock_model(*inputs)
    assert torch.allclose(ours, theirs, atol=1e-5)
    assert training or torch.allclose(our_extra["attn"][0], their_extra["attn"][0], atol=1e-6)
    for logits in (ours, theirs):
        logits.square().mean().backward()
    for first, second in zip(lean.parameters(), stock_model.parameters(), strict=True):
        assert torch.allclose(first.grad, second.grad, atol=1e-5)


def test_stock_checkpoints_load_with_their_second_copy_of_each_weight(stock_model):
    weights = stock_model.state_dict()
    assert not any("fc1_weight" in name for name in weights)
    changed = {name: tensor + 1 if "fc1" in name else tensor for name, tensor in weights.items()}
    stock_model.load_state_dict({**changed, "encoder.layers.0.fc1_weight": torch.zeros(32, 16)})
    assert torch.equal(stock_model.encoder.layers[0].fc1.weight, changed["encoder.layers.0.fc1.weight"])


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 2e-3), (torch.bfloat16, 2e-2)])
def test_loss_and_gradient_equal_stock(dtype, tolerance):
    torch.manual_seed(1)
    logits, target = (4 * torch.randn(3, 7, 50)).to(dtype).requires_grad_(), torch.randint(0, 6, (3, 7))
    exact = logits.detach().float().requires_grad_()
    ours, theirs = (
        smoothed_cross_entropy(logits, target, 0.1, 1),
        label_smoothed_nll_loss(exact.log_softmax(-1), target, 0.1, 1),
    )
    assert torch.allclose(torch.stack(ours), torch.stack(theirs), rtol=tolerance)
    (2 * ours[0]).backward()
    (2 * theirs[0]).backward()
    assert torch.allclose(logits.grad.float(), exact.grad, atol=tolerance)


def logged_losses(data, *flags, training=True, update=0):
    """Of one untrained model on one batch, whose targets have padding."""
    torch.manual_seed(1)
    line = [data, *tiny_sizes(16, 1), "--dropout", 0, "--criterion", "smoothed_cross_entropy", *flags]
    args = options.parse_args_and_arch(options.get_training_parser(), list(map(str, line)))
    task = tasks.setup_task(args)
    task.run_updates, task.trainer = 100, Namespace(get_num_updates=lambda: update)
    task.load_dataset("valid")
    sample = task.dataset("valid").collater([task.dataset("valid")[index] for index in range(8)])
    assert sample["ntokens"] < sample["target"].numel()
    _, size, log = task.build_criterion(args)(task.build_model(args).train(training), sample)
    return [float(log["loss"]) / size, float(log["nll_loss"]) / size]


def test_the_sampled_softmax_estimates_the_whole_one_and_validation_does_not_sample(plain_data):
    model = [plain_data, "--arch", "transformer", "--label-smoothing", 0.1]
    whole, sampled = logged_losses(*model), logged_losses(*model, "--sampled-words", 40)
    assert logged_losses(*model, "--sampled-words", 10_000) == pytest.approx(whole)
    assert sampled[1] != pytest.approx(whole[1])
    assert sampled[1] == pytest.approx(whole[1], rel=0.05)
    assert logged_losses(*model, "--sampled-words", 40, training=False) == pytest.approx(whole)


def test_r_drop_adds_the_passes_disagreement_in_the_second_half_of_the_run(plain_data):
    def added(dropout, **when):
        flags = ["--task", "progressive_unfreeze", "--arch", "transformer", "--dropout", dropout, "--r-drop", 2]
        loss, nll = logged_losses(plain_data, *flags, **when)
        return loss - nll

    assert added(0.3, update=50) > 0.01
    nothing = [added(0.3, update=49), added(0, update=50), added(0.3, update=50, training=False)]
    assert nothing == pytest.approx([0, 0, 0], abs=1e-5)


def test_the_disagreement_and_its_gradient_equal_torchs_two_divergences():
    logits = torch.randn(2, 5, 9, generator=torch.Generator().manual_seed(0), requires_grad=True)
    first, second = logits.log_softmax(dim=-1)
    divergence = torch.nn.KLDivLoss(reduction="sum", log_target=True)
    ours, theirs = disagreement(*logits), (divergence(first, second) + divergence(second, first)) / 2
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, theirs)))


def test_the_sampled_softmax_keeps_the_bias_of_each_word():
    torch.manual_seed(1)
    weight, bias, states = torch.randn(50, 4), torch.randn(50), torch.randn(3, 4)
    subset, words = OutputSubset(weight, torch.arange(50) % 7 == 3, 5, bias), torch.tensor([3, 24, 45])
    assert torch.allclose(subset.logits(states)[:, subset.columns(words)], (states @ weight.T + bias)[:, words])


@pytest.mark.parametrize("p", [0.001, 0.1, 0.3, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    torch.manual_seed(1)
    x = torch.ones(501, 399, requires_grad=True)
    y = dropout(x, p)
    assert y.eq(0).float().mean().item() == pytest.approx(p, abs=0.005)
    assert y.mean().item() == pytest.approx(1, abs=0.01)
    assert torch.allclose(torch.autograd.grad(y.sum(), x)[0], y)


def test_fused_adam_follows_stock():
    torch.manual_seed(1)
    ours = torch.nn.Parameter(torch.randn(20))
    theirs = copy.deepcopy(ours)
    settings = Namespace(lr=[0.01], adam_betas="(0.9,0.98)", adam_eps=1e-8, weight_decay=0.1)
    optimizers = FusedAdam(settings, [ours]), Adam([theirs], 0.01, (0.9, 0.98), weight_decay=0.1)
    for _ in range(10):
        ours.grad = torch.randn(20)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert torch.allclose(ours, theirs, atol=1e-5)


def test_state_cache_computes_once_within_its_bound_and_the_same_beyond_it(tmp_path):
    calls = []

    def compute(tokens):
        calls.append(tokens.tolist())
        return tokens.unsqueeze(-1) / torch.arange(1, 9)

    cache, first, second = (
        StateCache(tmp_path, max_bytes=70),
        torch.tensor([[5, 6, 7, 8]]),
        torch.tensor([[5, 6], [7, 8]]),
    )
    for tokens in (first, second, first, second):
        assert torch.equal(cache(tokens, compute), (tokens.unsqueeze(-1) / torch.arange(1, 9)).bfloat16())
    assert calls == [first.tolist(), second.tolist(), second.tolist()]
    assert list(tmp_path.iterdir()) == []


def test_tight_batches_hold_the_same_pairs_with_less_padding(stock_model):
    generator = np.random.default_rng(1)
    source = generator.integers(2, 30, 3000)
    target = (source * generator.uniform(0.6, 1.4, 3000)).astype(int) + 1

    def padding(kind):
        pairs = kind(source, source, stock_model.encoder.dictionary, target, target)
        batches = pairs.batch_by_size(pairs.ordered_indices(), max_tokens=1024)
        assert sorted(np.concatenate(batches)) == list(range(3000))
        return sum((side[batch].max() - side[batch]).sum() for batch in batches for side in (source, target))

    assert padding(TightlyBatchedPairs) < 0.7 * padding(LanguagePairDataset)
