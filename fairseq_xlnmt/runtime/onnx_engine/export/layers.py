"""Stand-ins for the few layers that trace badly or slowly. They keep the weights and the call of the original.

While a decoder is traced, its `incremental_state` is a flat dictionary of the graph's own tensors.
"""

from typing import Any

import torch
from fairseq import utils
from fairseq.modules import LearnedPositionalEmbedding, MultiheadAttention, SinusoidalPositionalEmbedding
from torch import Tensor, nn

from fairseq_xlnmt.modules.attention import LeanAttention, use_lean_layers
from fairseq_xlnmt.modules.gru import ExactGRU
from fairseq_xlnmt.runtime.onnx_engine.layout import SHARED, STATE

Tensors = dict[str, Tensor]


def swap_layers(model: nn.Module, longest: int) -> None:
    """`longest` is the number of positions that a sinusoidal table must hold."""
    use_lean_layers(model)
    for path, module in list(model.named_modules()):
        if type(module) is LeanAttention:
            kind = SelfAttention if module.self_attention else MemoryAttention
            model.set_submodule(path, kind(module, path))
        elif isinstance(module, SinusoidalPositionalEmbedding):
            table = module.get_embedding(module.padding_idx + 1 + longest, module.embedding_dim, module.padding_idx)
            model.set_submodule(path, Positions.from_pretrained(table, padding_idx=module.padding_idx))
        elif isinstance(module, LearnedPositionalEmbedding):
            model.set_submodule(path, Positions.from_pretrained(module.weight, padding_idx=module.padding_idx))
        elif isinstance(module, ExactGRU):
            model.set_submodule(path, NativeGRU(module))
        elif isinstance(module, MultiheadAttention) or getattr(module, "cross_self_attention", False):
            raise NotImplementedError(f"{path} uses options of fairseq's attention that the engine lacks")


class Positions(nn.Embedding):
    def forward(self, tokens: Tensor, incremental_state: Tensors | None = None) -> Tensor:
        assert self.padding_idx is not None
        if incremental_state is None:
            return super().forward(utils.make_positions(tokens, self.padding_idx))
        # The slice is a constant of the graph, which leaves one operation in each step.
        return self.weight[self.padding_idx + 1 :, None].index_select(0, incremental_state["position"])


class Attention(nn.Module):
    """Projections that read the same input are one product, and the query's has the scaling built in."""

    def __init__(self, stock: MultiheadAttention, name: str) -> None:
        super().__init__()
        self.name, self.out_proj, self.kdim = name, stock.out_proj, stock.kdim
        self.heads, self.head_width, self.width = stock.num_heads, stock.head_dim, stock.embed_dim

    @staticmethod
    def fused(*parts: tuple[nn.Linear, float]) -> nn.Linear:
        layer = nn.Linear(1, 1)
        layer.weight = nn.Parameter(torch.cat([part.weight * factor for part, factor in parts]))
        layer.bias = nn.Parameter(torch.cat([part.bias * factor for part, factor in parts]))
        return layer

    def split(self, x: Tensor, parts: int) -> list[Tensor]:
        """(time, batch, parts * width) -> `parts` tensors (batch, heads, time, head width)."""
        x = x.reshape(x.size(0), -1, parts * self.heads, self.head_width).permute(1, 2, 0, 3)
        return list(x.split(self.heads, dim=1)) if parts > 1 else [x]

    def attend_all(
        self, q: Tensor, k: Tensor, v: Tensor, padding: Tensor | None, bias: Tensor | None = None
    ) -> tuple[Tensor, None]:
        scores = q @ k.transpose(2, 3)
        scores = scores if bias is None else scores + bias
        context = (scores if padding is None else scores + _bias(padding)).softmax(dim=-1) @ v
        return self.out_proj(context.permute(2, 0, 1, 3).reshape(q.size(2), -1, self.width)), None

    def _get_input_buffer(self, incremental_state: Tensors | None) -> None:
        """fairseq's decoder layer asks for it, but reads it only for --cross-self-attention."""


def _bias(padding: Tensor) -> Tensor:
    """(batch, source), True at padding -> (batch, 1, 1, source), to add to the scores."""
    return torch.where(padding.bool(), -torch.inf, 0.0)[:, None, None]


class SelfAttention(Attention):
    def __init__(self, stock: MultiheadAttention, name: str) -> None:
        super().__init__(stock, name)
        self.project = self.fused((stock.q_proj, stock.scaling), (stock.k_proj, 1), (stock.v_proj, 1))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        incremental_state: Tensors | None = None,
        attn_mask: Tensor | None = None,
        **unused: Any,
    ) -> tuple[Tensor, None]:
        if incremental_state is None:
            q, k, v = self.split(self.project(query), 3)
            return self.attend_all(q, k, v, key_padding_mask, attn_mask)
        if attn_mask is not None:
            raise NotImplementedError(f"{self.name} has an attention mask")
        keys, values = f"{STATE}{self.name}.keys", f"{STATE}{self.name}.values"  # (rows, heads, steps, head width)
        if keys not in incremental_state:  # the dry step, in the encoder's graph
            for name in (keys, values):
                incremental_state[name] = torch.zeros(incremental_state["sentences"], self.heads, 0, self.head_width)  # type: ignore[call-overload]
            return query, None
        q, k, v = self.project(query).reshape(-1, 3 * self.heads, 1, self.head_width).split(self.heads, dim=1)
        k = incremental_state[keys] = torch.cat([incremental_state[keys], k], dim=2)
        v = incremental_state[values] = torch.cat([incremental_state[values], v], dim=2)
        return self.out_proj(((q @ k.transpose(2, 3)).softmax(dim=-1) @ v).reshape(1, -1, self.width)), None


class MemoryAttention(Attention):
    """In a search, a sentence's hypotheses are so many queries to its one copy of the keys and values."""

    def __init__(self, stock: MultiheadAttention, name: str) -> None:
        super().__init__(stock, name)
        self.query = self.fused((stock.q_proj, stock.scaling))
        self.memory = self.fused((stock.k_proj, 1), (stock.v_proj, 1))

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor,
        incremental_state: Tensors | None = None,
        need_head_weights: bool = False,
        **unused: Any,
    ) -> tuple[Tensor, Tensor | None]:
        if incremental_state is None:
            (q,), (k, v) = self.split(self.query(query), 1), self.split(self.memory(key), 2)
            return self.attend_all(q, k, v, key_padding_mask)
        keys, values, bias = f"{SHARED}{self.name}.keys", f"{SHARED}{self.name}.values", f"{SHARED}padding"
        if keys not in incremental_state:  # the dry step, in the encoder's graph
            k, v = self.split(self.memory(key), 2)
            incremental_state.update({keys: k.transpose(2, 3), values: v, bias: _bias(key_padding_mask)})
            return query, None
        sentences = incremental_state[bias].size(0)
        q = self.query(query).reshape(sentences, -1, self.heads, self.head_width).transpose(1, 2)
        weights = (q @ incremental_state[keys] + incremental_state[bias]).softmax(dim=-1)
        context = (weights @ incremental_state[values]).transpose(1, 2).reshape(1, -1, self.width)
        weights = weights.transpose(0, 1).flatten(1, 2)[:, :, None]  # (heads, rows, 1, source)
        return self.out_proj(context), weights if need_head_weights else weights.mean(dim=0)


class NativeGRU(nn.Module):
    """A trace would unroll `ExactGRU` to one length, and ONNX's own GRU is the same cell."""

    def __init__(self, stock: ExactGRU) -> None:
        super().__init__()
        self.stock = stock
        size = stock.hidden_size
        sign = torch.ones(3 * size)
        sign[:size] = -1  # ONNX's update gate weighs the old state, and ours the candidate
        from_state = torch.cat([stock.gates_from_state.weight, stock.candidate_from_state.weight])
        self.from_input = nn.Parameter((stock.from_input.weight * sign[:, None])[None])
        self.from_state = nn.Parameter((from_state * sign[:, None])[None])
        self.bias = nn.Parameter(torch.cat([stock.from_input.bias * sign, torch.zeros(3 * size)])[None])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        states = _GRUOperator.apply(x, self.from_input, self.from_state, self.bias, self.stock)[:, 0]
        return states, states[-1]


class _GRUOperator(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, from_input: Tensor, from_state: Tensor, bias: Tensor, gru: ExactGRU) -> Tensor:
        return gru(x)[0][:, None]  # (time, directions, batch, hidden)

    @staticmethod
    def symbolic(graph: Any, x: Any, from_input: Any, from_state: Any, bias: Any, gru: ExactGRU) -> Any:
        return graph.op("GRU", x, from_input, from_state, bias, hidden_size_i=gru.hidden_size, outputs=2)[0]
