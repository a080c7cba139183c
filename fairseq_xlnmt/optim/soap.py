"""SOAP (Vyas et al., 2024): AdamW along the eigenvectors of each matrix's recent gradients.

Adam scales each weight by itself, so it crawls wherever gradients are correlated. Along these axes they are not.
"""

from collections import defaultdict
from typing import Any

import torch
from fairseq.optim import register_optimizer
from fairseq.optim.adam import FairseqAdamConfig
from torch import Tensor

from fairseq_xlnmt.optim.fused_adam import FusedAdam

# Turning a side costs the square of its length, so a long one is cut into equal blocks that turn by themselves.
LARGEST_BLOCK = 256
# A longer side is a vocabulary's. Most of its rows have no gradient in a step, and learn faster by plain Adam.
LONGEST_SIDE = 2048
COVARIANCE_DECAY = 0.95
# In updates. Both also happen at every power of two, since the axes move fastest at the start.
OBSERVE_EVERY, REFRESH_EVERY = 4, 20
# A share of a covariance's trace, just above float32's rounding.
RIDGE = 1e-6

State = dict[str, Any]


class Soap(torch.optim.Optimizer):
    """A matrix's state has `covariances` and `axes` for its rows and its columns, each (blocks, size, size).

    Adam's moments follow those axes, and are transposed. Any other parameter gets AdamW, and so does a group
    whose `turned` is False. Under autocast only the turning is rounded; the state keeps the weights' precision.
    """

    def __init__(self, params: Any, **settings: Any) -> None:
        super().__init__(params, settings)
        self._stacks: dict[tuple[int, ...], _Stack] = {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._stacks = {}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        stacks = {}
        for group in self.param_groups:
            plain, alike = defaultdict(list), defaultdict(list)
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:
                    state.update(_first_state(weight.grad, group.get("turned", True)))
                state["count"] += 1
                if "axes" in state:
                    alike[state["count"], weight.shape, weight.dtype].append(weight)
                else:
                    plain[state["count"]].append(weight)
            for count, weights in plain.items():
                means, squares = ([self.state[w][name] for w in weights] for name in ("exp_avg", "exp_avg_sq"))
                _adamw(weights, [weight.grad for weight in weights], means, squares, count, group)
            for (count, *_), weights in alike.items():
                key = tuple(map(id, weights))
                stacks[key] = self._stacks.get(key) or _Stack([self.state[weight] for weight in weights])
                stacks[key].update(weights, count, group)
        self._stacks = stacks


class _Stack:
    """Matrices of one shape turn together, since each call has a cost. Their states become views of the stack's."""

    def __init__(self, states: list[State]) -> None:
        def stack(places: list[Any], key: object) -> Tensor:
            stacked = torch.stack([place[key] for place in places])
            for place, view in zip(places, stacked, strict=True):
                place[key] = view
            return stacked

        self.mean, self.squares = stack(states, "exp_avg"), stack(states, "exp_avg_sq")
        self.axes = [stack([state["axes"] for state in states], side) for side in (0, 1)]
        self.covariances = [stack([state["covariances"] for state in states], side) for side in (0, 1)]

    def update(self, weights: list[Any], count: int, group: dict[str, Any]) -> None:
        gradient = torch.stack([weight.grad for weight in weights]).flatten(1, -2)
        turned = self._turn(gradient).to(gradient.dtype)
        change = torch.zeros_like(turned)
        _adamw([change], [turned], [self.mean], [self.squares], count, group)
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, self._turn_back(change).to(gradient.dtype).view(-1, *weights[0].shape).unbind())
        is_early = count.bit_count() == 1
        if is_early or count % OBSERVE_EVERY == 0:
            for covariance, rows in zip(self.covariances, (gradient, gradient.mT), strict=True):
                blocks = rows.unflatten(1, covariance.shape[1:3]).flatten(0, 1)
                covariance.flatten(0, 1).baddbmm_(blocks, blocks.mT, beta=COVARIANCE_DECAY)
        if is_early or count % REFRESH_EVERY == 0:
            with torch.autocast(gradient.device.type, enabled=False):  # rounding would hide the weaker axes
                self._refresh_axes()

    def _turn(self, matrices: Tensor) -> Tensor:
        """(matrices, rows, columns) -> (matrices, columns, rows), along the axes."""
        return _times(self.axes[1].mT, _times(self.axes[0].mT, matrices).mT)

    def _turn_back(self, turned: Tensor) -> Tensor:
        return _times(self.axes[0], _times(self.axes[1], turned).mT)

    def _refresh_axes(self) -> None:
        """One step of orthogonal iteration, after which each axis is still near enough to keep its second moments."""
        momentum = self._turn_back(self.mean)
        for side, (axes, covariance) in enumerate(zip(self.axes, self.covariances, strict=True)):
            # The ridge moves no eigenvector. Without it, rounding would choose the axes that no gradient spans.
            trace = covariance.diagonal(dim1=-2, dim2=-1).sum(-1)[..., None, None]
            images = (covariance / trace.clamp(min=torch.finfo(trace.dtype).tiny)) @ axes + RIDGE * axes
            order = (axes * images).sum(dim=2).argsort(descending=True, stable=True)  # (matrices, blocks, size)
            axes.copy_(torch.linalg.qr(images.take_along_dim(order[:, :, None], dim=3)).Q)
            starts = torch.arange(0, order[0].numel(), order.size(2), device=order.device)
            places = (starts[:, None] + order).flatten(1).unsqueeze(1 + side)
            self.squares.copy_(self.squares.gather(2 - side, places.expand_as(self.squares)))
        self.mean.copy_(self._turn(momentum))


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


def _adamw(
    weights: list[Tensor], gradients: list[Any], means: list[Tensor], squares: list[Tensor], count: int, group: State
) -> None:
    (beta1, beta2), steps = group["betas"], [weights[0].new_full((), count, dtype=torch.float32)] * len(weights)
    settings: State = {name: group[name] for name in ("lr", "eps", "weight_decay")}
    settings |= {"amsgrad": False, "maximize": False}
    torch._fused_adamw_(weights, gradients, means, squares, [], steps, beta1=beta1, beta2=beta2, **settings)


def _times(blocks: Tensor, matrices: Tensor) -> Tensor:
    """The products of block-diagonal matrices, given as `blocks` (matrices, blocks, size, size), with `matrices`."""
    parts = matrices.unflatten(1, blocks.shape[1:3]).flatten(0, 1)
    return torch.bmm(blocks.flatten(0, 1), parts).view(matrices.shape)


@register_optimizer("soap", dataclass=FairseqAdamConfig)
class FairseqSoap(FusedAdam):
    def build(self, params: Any) -> torch.optim.Optimizer:
        return Soap(params, **self.optimizer_config)

    @property
    def supports_flat_params(self) -> bool:
        return False
