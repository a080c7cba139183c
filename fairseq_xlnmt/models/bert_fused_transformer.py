"""The BERT-fused model of Zhu et al. (2020): a Transformer whose every layer also attends to a pretrained encoder."""

from argparse import Namespace
from typing import Any

import torch
from fairseq.models import register_model, register_model_architecture
from fairseq.modules import MultiheadAttention
from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from torch import Tensor

from fairseq_xlnmt.models.xlnet_transformer import (
    AggregatingEncoder,
    XLNetTransformerModel,
    set_defaults,
    xlnet_transformer,
)
from fairseq_xlnmt.modules.parallel_attention import ParallelAttention


class FusedEncoderLayer(TransformerEncoderLayerBase):
    """Averages its self-attention with an attention over the pretrained states."""

    def __init__(self, cfg: Any) -> None:
        super().__init__(cfg)
        branches = [
            MultiheadAttention(self.embed_dim, cfg.encoder.attention_heads, dropout=cfg.attention_dropout)
            for _ in range(2)
        ]
        self.self_attn = ParallelAttention(branches[0], branches[1], cfg.drop_net)

    def forward(self, x: Tensor, pretrained: Tensor, padding: Tensor) -> Tensor:
        """`x` and `pretrained` are (source, batch, width); `padding` is (batch, source), True at padding."""

        def attend(query: Tensor) -> Tensor:
            memories = torch.cat([query, pretrained], dim=-1)
            return self.self_attn(query, memories, memories, key_padding_mask=padding, need_weights=False)[0]

        def feed_forward(x: Tensor) -> Tensor:
            return self.fc2(self.activation_dropout_module(self.activation_fn(self.fc1(x))))

        for sublayer, norm in ((attend, self.self_attn_layer_norm), (feed_forward, self.final_layer_norm)):
            if self.normalize_before:
                x = x + self.dropout_module(sublayer(norm(x)))
            else:
                x = norm(x + self.dropout_module(sublayer(x)))
        return x


class FusedEncoder(AggregatingEncoder):
    def build_encoder_layer(self, cfg: Any) -> FusedEncoderLayer:
        return FusedEncoderLayer(cfg)

    def own_layers(self, src_tokens: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        x = self.forward_embedding(src_tokens)[0].transpose(0, 1)
        for layer in self.layers:
            x = layer(x, memory, padding)
        return x if self.layer_norm is None else self.layer_norm(x)


@register_model("bert_fused_transformer")
class BertFusedTransformerModel(XLNetTransformerModel):
    encoder_class = FusedEncoder


@register_model_architecture("bert_fused_transformer", "bert_fused_transformer")
def bert_fused_transformer(args: Namespace) -> None:
    set_defaults(args, aggregation="top", drop_net=0.5, encoder_layers=6, decoder_embed_dim=512)
    xlnet_transformer(args)
