"""The XLNet-Transformer of Zhan et al. (2024): a pretrained encoder, layer aggregation, parallel cross-attention."""

from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import (
    TransformerConfig,
    TransformerDecoderBase,
    TransformerEncoderBase,
    TransformerModel,
    base_architecture,
)
from fairseq.modules import LayerNorm
from torch import Tensor, nn

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.aggregation import MODES, LayerAggregation
from fairseq_xlnmt.modules.parallel_attention import ParallelAttention
from fairseq_xlnmt.modules.pretrained_encoder import PretrainedEncoder
from fairseq_xlnmt.modules.pretrained_loading import build_pretrained_encoder
from fairseq_xlnmt.modules.spelled_embedding import SpelledEmbedding


class AggregatingEncoder(TransformerEncoderBase):
    """The pretrained encoder's aggregated layers, then any Transformer layers of our own (the paper has none)."""

    def __init__(self, cfg: Any, dictionary: Any, embedding: Any, pretrained: PretrainedEncoder) -> None:
        super().__init__(cfg, dictionary, embedding)
        if not self.layers:
            self.embed_tokens = self.embed_positions = self.layer_norm = self.layernorm_embedding = None
        self.pretrained = pretrained
        self.aggregation = LayerAggregation(pretrained.num_layers, pretrained.width, cfg.aggregation)
        self.project_aggregate = self.build_projection(cfg)
        self.project_top = self.build_projection(cfg) if cfg.cross_attention == "parallel" else None

    def build_projection(self, cfg: Any) -> nn.Module:
        """From the pretrained encoder's width to ours, once, rather than in each decoder layer."""
        width = cfg.encoder.embed_dim
        if width == self.pretrained.width:
            return nn.Identity()
        return nn.Sequential(nn.Linear(self.pretrained.width, width), LayerNorm(width))

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> dict[str, list[Tensor]]:
        padding = src_tokens.eq(self.padding_idx)  # (batch, source), True at padding
        states = self.pretrained(src_tokens)  # (layers, batch, source, pretrained width)
        aggregate = self.project_aggregate(self.aggregation(states)).transpose(0, 1)  # (source, batch, width)
        memory = self.own_layers(src_tokens, aggregate, padding)
        if self.project_top is not None:
            memory = torch.cat([memory, self.project_top(states[-1]).transpose(0, 1)], dim=-1)
        unused = ("encoder_embedding", "encoder_states", "src_tokens", "src_lengths")
        return {"encoder_out": [memory], "encoder_padding_mask": [padding], **{key: [] for key in unused}}

    def own_layers(self, src_tokens: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        """`memory` and the result are (source, batch, width)."""
        if not self.layers:
            return memory
        x = self.forward_embedding(src_tokens)[0].transpose(0, 1) + self.dropout_module(memory)
        for layer in self.layers:
            x = layer(x, padding)
        return x if self.layer_norm is None else self.layer_norm(x)

    def layer_weights(self, src_tokens: Tensor) -> Tensor:
        """How much each token draws on each pretrained layer: (batch, source, layers)."""
        return self.aggregation.layer_weights(self.pretrained(src_tokens))

    def max_positions(self) -> int:
        # RoBERTa's positions start at 2. XLNet's are relative, so it reports no limit.
        limit = getattr(self.pretrained.network.config, "max_position_embeddings", -1)
        room = limit - 2 - self.pretrained.num_prefix - self.pretrained.num_suffix
        return min(self.max_source_positions, room) if limit > 0 else self.max_source_positions


@register_model("xlnet_transformer")
class XLNetTransformerModel(TransformerModel):
    encoder_class = AggregatingEncoder

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        add = parser.add_argument
        add("--pretrained-encoder", metavar="NAME", help="the encoder's name or folder, if not the one in the data")
        add("--pretrained-layers", type=int, metavar="N", help="keep its lower N layers only (0 keeps all)")
        add("--untrained-encoder", action="store_true", help="use its shape and vocabulary, with random weights")
        add("--aggregation", choices=MODES, help="weigh its layers by token, by layer, or take the top one")
        add("--cross-attention", choices=("parallel", "single"), help="parallel also attends to its top layer")
        add("--drop-net", type=float, metavar="P", help="train on each parallel branch alone with probability P")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "XLNetTransformerModel":
        if not 0 <= args.drop_net <= 0.5:
            raise UserError(f"--drop-net is {args.drop_net}; give a probability from 0 to 0.5")
        if task.cfg.left_pad_source or not hasattr(task, "pipeline"):
            raise UserError(f"{args.arch} needs sources padded on the right; use --task progressive_unfreeze")
        is_new = not getattr(args, "pretrained_config", None)
        pretrained = build_pretrained_encoder(args, task)
        _default_to_width(args, pretrained)
        cfg = TransformerConfig.from_namespace(args)

        source, target = task.source_dictionary, task.target_dictionary
        target_embedding = cls.build_embedding(args, target, cfg.decoder.embed_dim)
        embedding = SpelledEmbedding(source, target, target_embedding, args.pretrained_used_pieces)
        if is_new and cfg.encoder.layers:
            embedding.learn_spellings(source, target)
        encoder = cls.encoder_class(cfg, source, embedding, pretrained)

        decoder = TransformerDecoderBase(cfg, target, target_embedding)
        if args.cross_attention == "parallel":
            for layer in decoder.layers:
                second = layer.build_encoder_attention(layer.embed_dim, cfg)
                layer.encoder_attn = ParallelAttention(layer.encoder_attn, second, args.drop_net)
        return cls(args, encoder, decoder)


def _default_to_width(args: Namespace, pretrained: PretrainedEncoder) -> None:
    """Sizes that were not given follow the pretrained encoder's, which is known only once it is loaded."""
    width = getattr(args, "decoder_embed_dim", None) or getattr(args, "encoder_embed_dim", None) or pretrained.width
    heads = pretrained.network.config.num_attention_heads if width == pretrained.width else max(1, width // 64)
    for side in ("encoder", "decoder"):
        for name, value in (("embed_dim", width), ("ffn_embed_dim", 4 * width), ("attention_heads", heads)):
            setattr(args, f"{side}_{name}", getattr(args, f"{side}_{name}", None) or value)
    args.decoder_input_dim = args.decoder_output_dim = args.decoder_embed_dim
    if args.encoder_layers and args.encoder_embed_dim != args.decoder_embed_dim:
        raise UserError("--encoder-embed-dim must equal --decoder-embed-dim, since the two sides share embeddings")
    base_architecture(args)


def set_defaults(args: Namespace, **defaults: object) -> None:
    for name, value in defaults.items():
        setattr(args, name, getattr(args, name, value))


@register_model_architecture("xlnet_transformer", "xlnet_transformer")
def xlnet_transformer(args: Namespace) -> None:
    set_defaults(
        args,
        pretrained_encoder=None,
        pretrained_layers=0,
        untrained_encoder=False,
        aggregation="dynamic",
        cross_attention="parallel",
        drop_net=0.0,
        encoder_layers=0,
        decoder_layers=6,
        share_decoder_input_output_embed=True,
    )
