"""A faster form of fairseq's attention, with the same weights and incremental state."""

from typing import Any

import torch
from fairseq.modules import FairseqDropout, MultiheadAttention
from torch import Tensor, nn
from torch.nn import functional

from fairseq_xlnmt.modules.dropout import LeanDropout, LeanFairseqDropout


class LeanAttention(MultiheadAttention):
    """Has no data-dependent branch, so it can be traced. It returns weights only outside training."""

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        incremental_state: dict[str, Any] | None = None,
        need_weights: bool = True,
        static_kv: bool = False,
        attn_mask: Tensor | None = None,
        need_head_weights: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """`query` is (target, batch, width); `key` and `value` are (source, batch, width).

        `key_padding_mask` is (batch, source), True at padding. `attn_mask` (target, source), or one for each head,
        is added to the scores.
        """
        saved = self._get_input_buffer(incremental_state) if incremental_state is not None else {}
        if self.self_attention:
            q, k, v = self._project(query, self.q_proj, self.k_proj, self.v_proj)
        else:
            (q,) = self._project(query, self.q_proj)
            if static_kv and "prev_key" in saved:
                k, v = saved["prev_key"], saved["prev_value"]
            else:
                (k,), (v,) = self._project(key, self.k_proj), self._project(value, self.v_proj)

        if incremental_state is not None:
            if not static_kv and "prev_key" in saved:
                k, v = torch.cat([saved["prev_key"], k], dim=2), torch.cat([saved["prev_value"], v], dim=2)
            key_padding_mask = self._append_prev_key_padding_mask(
                key_padding_mask, saved.get("prev_key_padding_mask"), k.size(0), k.size(2), static_kv
            )
            k, v = k.contiguous(), v.contiguous()
            state = {"prev_key": k, "prev_value": v, "prev_key_padding_mask": key_padding_mask}
            self._set_input_buffer(incremental_state, state)

        bias = None if attn_mask is None else attn_mask.to(q.dtype)
        if key_padding_mask is not None:
            padding = key_padding_mask.bool()[:, None, None, :]  # (batch, 1, 1, source)
            padding = torch.zeros_like(padding, dtype=q.dtype).masked_fill(padding, -torch.inf)
            bias = padding if bias is None else bias + padding

        weights = None
        wants_weights = (need_weights or need_head_weights) and not self.training
        # On a CPU, the fused kernel is several times slower than two products at the lengths of sentences.
        if wants_weights or query.is_cpu:
            q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
            scores = (q @ k.transpose(2, 3)) * self.scaling  # (batch, heads, target, source)
            probabilities = (scores if bias is None else scores + bias).softmax(dim=-1)
            context = self.dropout_module(probabilities) @ v
            if wants_weights:
                weights = probabilities.transpose(0, 1) if need_head_weights else probabilities.mean(dim=1)
        else:
            drop = self.dropout_module.p if self.training else 0.0
            context = functional.scaled_dot_product_attention(q, k, v, bias, drop)
        return self.out_proj(context.permute(2, 0, 1, 3).flatten(2)), weights

    def _project(self, x: Tensor, *layers: nn.Linear) -> list[Tensor]:
        """(time, batch, width) -> one (batch, heads, time, head width) tensor for each layer."""
        if self.training and len(layers) > 1:  # one large product is faster, forwards and backwards
            weight, bias = torch.cat([part.weight for part in layers]), torch.cat([part.bias for part in layers])
            outputs = list(functional.linear(x, weight, bias).chunk(len(layers), dim=-1))
        else:
            outputs = [layer(x) for layer in layers]
        return [y.view(y.size(0), y.size(1), self.num_heads, self.head_dim).permute(1, 2, 0, 3) for y in outputs]


def _is_plain(attention: MultiheadAttention) -> bool:
    """Whether it uses none of the options that `LeanAttention` leaves out."""
    return (
        attention.bias_k is None
        and attention.q_proj.bias is not None
        and not (attention.add_zero_attn or attention.use_xformers or attention.q_proj._forward_pre_hooks)
    )


def use_lean_layers(model: nn.Module) -> None:
    """Give any model the faster attention and dropout. Its weights, and so its checkpoints, stay the same."""
    for module in model.modules():
        if type(module) is MultiheadAttention and _is_plain(module):
            module.__class__ = LeanAttention
        elif type(module) is FairseqDropout:
            module.__class__ = LeanFairseqDropout
        elif type(module) is nn.Dropout:
            module.__class__ = LeanDropout
