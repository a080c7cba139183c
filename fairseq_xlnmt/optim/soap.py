"""SOAP (Vyas et al., 2024): AdamW along the eigenvectors of each matrix's recent gradients.

Adam scales each weight by itself, so it crawls wherever gradients are correlated. Along these axes they are not.
"""

from typing import Any

import torch
from fairseq.optim import register_optimizer
from fairseq.optim.adam import FairseqAdamConfig
from torch import Tensor
from torch.optim.adam import adam

from fairseq_xlnmt.optim.fused_adam import FusedAdam

# Turning a side costs the square of its length, so a long one is cut into equal blocks that turn by themselves.
LARGEST_BLOCK = 256
# A longer side is a vocabulary's. Most of its rows have no gradient in a step, and learn faster by plain Adam.
LONGEST_SIDE = 2048
COVARIANCE_DECAY = 0.95
# In updates. Both also happen at every power of two, since the axes move fastest at the start.
OBSERVE_EVERY, REFRESH_EVERY = 4, 20

State = dict[str, Any]


class Soap(torch.optim.Optimizer):
    """A matrix's state has `covariances` and `axes` for its rows and its columns, each (blocks, size, size).

    Adam's moments follow those axes, and are transposed. Any other parameter gets AdamW, and so does a group
    whose `turned` is False. Under autocast only the turning is rounded; the state keeps the weights' precision.
    """

    def __init__(self, params: Any, **settings: Any) -> None:
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    _update(parameter, parameter.grad, self.state[parameter], group)


def _update(weight: Tensor, gradient: Tensor, state: State, group: dict[str, Any]) -> None:
    if not state:
        state.update(_first_state(gradient, group.get("turned", True)))
    count = state["count"] = state["count"] + 1
    if "axes" not in state:
        _adam(weight, gradient, state, group)
        return
    gradient = gradient.flatten(0, -2)
    turned = _turn(gradient, state["axes"]).to(gradient.dtype)
    change = torch.zeros_like(turned)
    _adam(change, turned, state, group)
    weight.add_(_turn_back(change, state["axes"]).view_as(weight))
    is_early = count.bit_count() == 1
    if is_early or count % OBSERVE_EVERY == 0:
        for covariance, rows in zip(state["covariances"], (gradient, gradient.T), strict=True):
            blocks = rows.unflatten(0, covariance.shape[:2])
            covariance.baddbmm_(blocks, blocks.mT, beta=COVARIANCE_DECAY)
    if is_early or count % REFRESH_EVERY == 0:
        with torch.autocast(weight.device.type, enabled=False):  # rounding would hide the weaker axes
            _refresh_axes(state)


def _first_state(gradient: Tensor, turned: bool) -> State:
    state: State = {"count": 0}
    if turned and gradient.dim() > 1 and max(gradient.flatten(0, -2).shape) <= LONGEST_SIDE:
        gradient = gradient.flatten(0, -2).T
        sides = [(length, _block_size(length)) for length in reversed(gradient.shape)]
        state["axes"] = [torch.eye(size).to(gradient).repeat(length // size, 1, 1) for length, size in sides]
        state["covariances"] = list(map(torch.zeros_like, state["axes"]))
    return state | {moment: gradient.new_zeros(gradient.shape) for moment in ("exp_avg", "exp_avg_sq")}


def _block_size(length: int) -> int:
    return max(size for size in range(1, LARGEST_BLOCK + 1) if length % size == 0)


def _adam(weight: Tensor, gradient: Tensor, state: State, group: dict[str, Any]) -> None:
    (beta1, beta2), steps_before = group["betas"], weight.new_full((), state["count"] - 1)
    moments = [state["exp_avg"]], [state["exp_avg_sq"]]
    settings = {"lr": group["lr"], "eps": group["eps"], "beta1": beta1, "beta2": beta2, "weight_decay": 0.0}
    adam([weight], [gradient], *moments, [], [steps_before], fused=True, amsgrad=False, maximize=False, **settings)


def _times(blocks: Tensor, matrix: Tensor) -> Tensor:
    """The product of a block-diagonal matrix, given as its `blocks`, with `matrix`."""
    return torch.bmm(blocks, matrix.unflatten(0, blocks.shape[:2])).flatten(0, 1)


def _turn(matrix: Tensor, axes: list[Tensor]) -> Tensor:
    """(rows, columns) -> (columns, rows), along the axes."""
    return _times(axes[1].mT, _times(axes[0].mT, matrix).T)


def _turn_back(turned: Tensor, axes: list[Tensor]) -> Tensor:
    return _times(axes[0], _times(axes[1], turned).T)


def _refresh_axes(state: State) -> None:
    """One step of orthogonal iteration, after which each axis is still near enough to keep its second moments."""
    momentum = _turn_back(state["exp_avg"], state["axes"])
    for side, (axes, covariance) in enumerate(zip(state["axes"], state["covariances"], strict=True)):
        images = covariance @ axes
        order = (axes * images).sum(dim=1).argsort(descending=True, stable=True)  # (blocks, size), by variance
        axes.copy_(torch.linalg.qr(images.gather(2, order[:, None].expand_as(images))).Q)
        starts = torch.arange(0, order.numel(), order.size(1), device=order.device)
        state["exp_avg_sq"] = state["exp_avg_sq"].index_select(1 - side, (starts[:, None] + order).flatten())
    state["exp_avg"] = _turn(momentum, state["axes"])


@register_optimizer("soap", dataclass=FairseqAdamConfig)
class FairseqSoap(FusedAdam):
    def build(self, params: Any) -> torch.optim.Optimizer:
        return Soap(params, **self.optimizer_config)

    @property
    def supports_flat_params(self) -> bool:
        return False
