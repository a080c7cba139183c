"""SOAP beats Adam where gradients are correlated, is Adam elsewhere, and resumes to the last bit."""

import copy
from argparse import Namespace

import pytest
import torch
from fairseq.optim import FairseqOptimizer

from fairseq_xlnmt.optim.fused_adam import FusedAdam
from fairseq_xlnmt.optim.soap import LONGEST_SIDE, Soap

SETTINGS = {"lr": 0.02, "betas": (0.9, 0.9), "eps": 1e-8, "weight_decay": 0.01}


def fit(weight, optimizer, steps, seed=1):
    """Least squares on inputs whose features share two strong directions. Returns the last loss."""
    generator = torch.Generator().manual_seed(seed)
    width = weight.size(-1)
    inputs = torch.randn(400, width, generator=generator)
    inputs += 10 * torch.randn(400, 2, generator=generator) @ torch.randn(2, width, generator=generator)
    truth = 0.1 * torch.randn(weight.shape, generator=generator)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = SETTINGS["lr"] * (1 - step / steps)
        optimizer.zero_grad()
        loss = ((weight - truth) @ inputs.T).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def start(kind, shape):
    weight = torch.zeros(shape, requires_grad=True)
    return weight, kind([weight], **SETTINGS)


@pytest.mark.parametrize("shape", [(12, 40), (300, 40), (3, 8, 40), (1, 40)], ids=str)
def test_correlated_features_are_learnt_far_sooner_than_by_adam(shape):
    assert fit(*start(Soap, shape), 150) < fit(*start(torch.optim.AdamW, shape), 150) / 5


@pytest.mark.parametrize("shape", [(7,), (LONGEST_SIDE + 1, 4)], ids=str)
def test_vectors_and_vocabularies_get_adamw(shape):
    ours, theirs = start(Soap, shape), start(torch.optim.AdamW, shape)
    fit(*ours, 10), fit(*theirs, 10)
    torch.testing.assert_close(ours[0], theirs[0])


def test_a_matrix_without_any_gradient_stays_finite():
    weight, optimizer = start(Soap, (6, 5))
    for _ in range(21):
        weight.grad = torch.zeros_like(weight)
        optimizer.step()
    assert not weight.any()


def test_a_restored_optimiser_goes_on_as_the_original_does():
    (weight, optimizer), (twin, restored) = start(Soap, (300, 10)), start(Soap, (300, 10))
    fit(weight, optimizer, 18)
    twin.data.copy_(weight)
    restored.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert fit(weight, optimizer, 10) == fit(twin, restored, 10)
    assert torch.equal(weight, twin)


def test_turning_in_bfloat16_keeps_the_lead_over_adam_and_the_state_in_float32():
    weight, optimizer = start(Soap, (300, 40))
    optimizer.step = torch.autocast("cpu", torch.bfloat16)(optimizer.step)
    assert fit(weight, optimizer, 150) < fit(*start(torch.optim.AdamW, (300, 40)), 150) / 5
    state = optimizer.state[weight]
    kept = [state["exp_avg"], state["exp_avg_sq"], *state["axes"], *state["covariances"]]
    assert {tensor.dtype for tensor in kept} == {torch.float32}


def test_matrices_that_turn_together_learn_as_they_do_alone():
    torch.manual_seed(1)
    together, alone = ([torch.zeros(300, 20, requires_grad=True) for _ in range(3)] for _ in "12")
    optimizers = [Soap(together, **SETTINGS), *(Soap([weight], **SETTINGS) for weight in alone)]
    for step in range(25):
        for number, pair in enumerate(zip(together, alone, strict=True)):
            # The last matrix misses some updates, and so leaves the others' stack.
            pair[0].grad = pair[1].grad = None if number == 2 and step % 5 == 3 else torch.randn(300, 20)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("max_norm", [0, 0.5, 1000])
def test_gradients_are_scaled_and_clipped_as_fairseq_does_it(max_norm):
    results = []
    for methods in (FusedAdam, FairseqOptimizer):
        torch.manual_seed(1)
        weights = [torch.zeros(shape, requires_grad=True) for shape in ((3, 4), (5,), (2,))]
        for weight in weights[:2]:
            weight.grad = torch.randn_like(weight)
        optimizer = FusedAdam(Namespace(lr=[0.1], adam_betas=(0.9, 0.98), adam_eps=1e-8, weight_decay=0), weights)
        methods.multiply_grads(optimizer, 0.7)
        results.append([methods.clip_grad_norm(optimizer, max_norm), *(weight.grad for weight in weights[:2])])
    torch.testing.assert_close(*results)
