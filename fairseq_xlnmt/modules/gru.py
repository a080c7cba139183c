"""The GRU of Bahdanau, Cho and Bengio (2015), which is not PyTorch's, and a bidirectional layer over either."""

import torch
from torch import Tensor, nn


class ExactGRUCell(nn.Module):
    """Resets the state before multiplying it, and its update gate weighs the candidate; `nn.GRUCell` does neither."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.from_input = nn.Linear(input_size, 3 * hidden_size)  # update gate, reset gate, candidate
        self.gates_from_state = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.candidate_from_state = nn.Linear(hidden_size, hidden_size, bias=False)

    def forward(self, x: Tensor, state: Tensor) -> Tensor:
        return self.step(self.from_input(x), state)

    def step(self, projected: Tensor, state: Tensor) -> Tensor:
        gates, candidate = projected.split([2 * self.hidden_size, self.hidden_size], dim=-1)
        update, reset = torch.sigmoid(gates + self.gates_from_state(state)).chunk(2, dim=-1)
        candidate = torch.tanh(candidate + self.candidate_from_state(reset * state))
        return state + update * (candidate - state)


class ExactGRU(ExactGRUCell):
    """That cell run over (time, batch, width) from a zero state, called like `nn.GRU`."""

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        states = [x.new_zeros(x.size(1), self.hidden_size)]
        for projected in self.from_input(x):
            states.append(self.step(projected, states[-1]))
        return torch.stack(states[1:]), states[-1]


class BidirectionalGRU(nn.Module):
    """Each direction reads a sentence's own tokens before its padding, so no step needs a mask or packing."""

    def __init__(self, left_to_right: nn.Module, right_to_left: nn.Module) -> None:
        super().__init__()
        self.left_to_right, self.right_to_left = left_to_right, right_to_left

    def forward(self, x: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        """Read `x` (batch, time, width); `padding` (batch, time) is True at padding, on either side.

        Returns both states at each position (batch, time, 2 * hidden), and the backward state at the first token.
        """
        batch, time = padding.shape
        real = (~padding).long()
        first = (real.cumsum(1) == 0).long().sum(1, keepdim=True)
        last = first + real.sum(1, keepdim=True) - 1
        steps = torch.arange(time, device=x.device)
        rows = torch.arange(batch, device=x.device)[:, None]
        mirrored = (time + last - steps) % time  # its own inverse

        def read(gru: nn.Module, position_at_step: Tensor) -> Tensor:
            return gru(_pick(x, (rows * time + position_at_step).t()))[0]  # (time, batch, hidden)

        forward = _pick(read(self.left_to_right, (steps + first) % time), (time + steps - first) % time * batch + rows)
        backward = _pick(read(self.right_to_left, mirrored), mirrored * batch + rows)
        return torch.cat([forward, backward], dim=-1), _pick(backward, rows * time + first)[:, 0]


def _pick(vectors: Tensor, index: Tensor) -> Tensor:
    """The vectors that a two-dimensional `index` names, counting through the first two dimensions of `vectors`."""
    return vectors.flatten(0, 1).index_select(0, index.flatten()).view(index.size(0), index.size(1), vectors.size(2))
