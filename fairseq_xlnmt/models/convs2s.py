"""ConvS2S (Gehring et al., 2017): fairseq's `fconv`, with the same parameters and the same results.

Only the forward passes are ours. Each convolution is one matrix product, which autocast speeds up where it cannot
`conv_tbc`, and nothing branches on the data, so that the model can be traced. Shapes are numbers: `fconv` passes its
shape flags to `eval`, which a model folder from a stranger must never reach.
"""

import math
import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import fconv, register_model, register_model_architecture
from fairseq.modules import ConvTBC, GradMultiply
from torch import Tensor, nn
from torch.nn import functional

from fairseq_xlnmt.modules.stepwise import StepwiseDecoder, Tensors, select_rows

PAPER_SETTINGS = {
    "embed_dim": 256,
    "hidden_dim": 256,
    "kernel_size": 3,
    "encoder_layers": 4,
    "decoder_layers": 3,
    "dropout": 0.2,
    "share_decoder_input_output_embed": False,
}
KEEP_VARIANCE = math.sqrt(0.5)  # of a sum of two terms


class GatedConvolution(ConvTBC):
    def forward(self, x: Tensor) -> Tensor:
        """(batch, time + kernel - 1, width), padded by the caller -> (batch, time, width)."""
        kernel = self.kernel_size[0]
        windows = torch.cat([x[:, offset : offset + 1 - kernel or None] for offset in range(kernel)], dim=-1)
        return functional.glu(functional.linear(windows, self.weight.flatten(0, 1).t(), self.bias))


def _gated(stock: ConvTBC) -> nn.Module:
    layer = nn.utils.weight_norm(GatedConvolution(stock.in_channels, stock.out_channels, stock.kernel_size), dim=2)
    layer.load_state_dict(dict(stock.named_parameters()))
    return layer


def _embed_positions(table: Any, counts: Tensor) -> Tensor:
    """`counts` start at 1, and fairseq's table after PAD's id. Tokens past its end share its last row."""
    return functional.embedding((counts + table.padding_idx).clamp(max=table.num_embeddings - 1), table.weight)


class ConvS2SEncoder(fconv.FConvEncoder):
    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(
            dictionary,
            args.embed_dim,
            max_positions=args.max_source_positions + dictionary.pad() + 1,
            convolutions=[(args.hidden_dim, args.kernel_size)] * args.encoder_layers,
            dropout=args.dropout,
        )
        self.convolutions: nn.ModuleList = nn.ModuleList(map(_gated, self.convolutions))
        self.margins = ((args.kernel_size - 1) // 2, args.kernel_size // 2)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any) -> Tensors:
        padding = src_tokens.eq(self.padding_idx)
        positions = _embed_positions(self.embed_positions, (~padding).long().cumsum(dim=1))
        embedded = self.dropout_module(self.embed_tokens(src_tokens) + positions)
        x = self.fc1(embedded)
        real = (~padding[:, :, None]).to(x.dtype)
        for convolution in self.convolutions:
            x = (x + convolution(functional.pad(self.dropout_module(x * real), (0, 0, *self.margins)))) * KEEP_VARIANCE
        keys = self.fc2(x)
        if keys.requires_grad:
            keys = GradMultiply.apply(keys, 1 / (2 * self.num_attention_layers))
        # An average of n values has its variance restored by the root of n.
        values = (keys + embedded) * (KEEP_VARIANCE * real.float().sum(dim=1, keepdim=True).sqrt())
        return {"keys": keys, "values": values.to(keys.dtype), "padding": padding}  # (batch, source, ...)

    def reorder_encoder_out(self, encoder_out: Tensors, new_order: Tensor) -> Tensors:
        return select_rows(encoder_out, new_order)


class ConvS2SDecoder(StepwiseDecoder, fconv.FConvDecoder):
    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        fconv.FConvDecoder.__init__(
            self,
            dictionary,
            args.embed_dim,
            out_embed_dim=args.embed_dim,
            max_positions=args.max_target_positions + dictionary.pad() + 1,
            convolutions=[(args.hidden_dim, args.kernel_size)] * args.decoder_layers,
            dropout=args.dropout,
            share_embed=args.share_decoder_input_output_embed,
        )
        self.convolutions: nn.ModuleList = nn.ModuleList(map(_gated, self.convolutions))
        self.history_shape = (args.kernel_size - 1, args.hidden_dim)

    def initial_state(self, encoder_out: Tensors) -> Tensors:
        keys = encoder_out["keys"]
        history = keys.new_zeros(keys.size(0), *self.history_shape)  # a layer's latest inputs
        position = torch.zeros_like(keys[:, :1, 0], dtype=torch.float32)
        return {"position": position} | {f"history_{layer}": history for layer in range(len(self.convolutions))}

    def advance(self, tokens: Tensor, encoder_out: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        counts = state["position"] + torch.ones_like(tokens).cumsum(dim=1)
        embedded = self.embed_tokens(tokens) + _embed_positions(self.embed_positions, counts.long())
        embedded = self.dropout_module(embedded).to(encoder_out["keys"].dtype)
        x = self.fc1(embedded)
        next_state, attentions = {"position": counts[:, -1:]}, []
        for layer, (convolution, attention) in enumerate(zip(self.convolutions, self.attention, strict=True)):
            inputs = torch.cat([state[f"history_{layer}"], self.dropout_module(x)], dim=1)
            next_state[f"history_{layer}"] = inputs[:, tokens.size(1) :]
            gated = convolution(inputs)
            query = (attention.in_projection(gated) + embedded) * KEEP_VARIANCE
            energy = query @ encoder_out["keys"].transpose(1, 2)
            weights = energy.masked_fill(encoder_out["padding"][:, None], -torch.inf).softmax(dim=-1)
            attended = (attention.out_projection(weights @ encoder_out["values"]) + gated) * KEEP_VARIANCE
            x = (x + attended) * KEEP_VARIANCE
            attentions.append(weights)
        return self.dropout_module(self.fc2(x)), torch.stack(attentions).mean(dim=0), next_state

    @property
    def output_projection(self) -> nn.Linear:
        return self.fc3


@register_model("convs2s")
class ConvS2SModel(fconv.FConvModel):
    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--embed-dim", type=int, metavar="N", help="width of both languages' embeddings")
        add("--hidden-dim", type=int, metavar="N", help="width of the convolutions")
        add("--kernel-size", type=int, metavar="N", help="tokens that one convolution sees")
        add("--encoder-layers", type=int, metavar="N", help="convolutions in the encoder")
        add("--decoder-layers", type=int, metavar="N", help="convolutions in the decoder, each with attention")
        add("--dropout", type=float, metavar="P", help="dropout on embeddings and before each layer")
        add("--share-decoder-input-output-embed", action="store_true", help="tie the output layer to the embeddings")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "ConvS2SModel":
        convs2s(args)
        with warnings.catch_warnings():
            # fairseq removes only this older form of weight normalisation before it decodes.
            warnings.filterwarnings("ignore", ".*weight_norm` is deprecated")
            model = cls(ConvS2SEncoder(args, task.source_dictionary), ConvS2SDecoder(args, task.target_dictionary))
        for module in model.modules():
            if hasattr(module, "weight_g"):
                # Weight normalisation leaves a computed tensor here, which --store-ema could not copy.
                module.weight = module.weight.detach()
        return model


@register_model_architecture("convs2s", "convs2s")
def convs2s(args: Namespace) -> None:
    for name, value in PAPER_SETTINGS.items():
        vars(args).setdefault(name, value)


@register_model_architecture("convs2s", "convs2s_5_9")
def convs2s_5_9(args: Namespace) -> None:
    vars(args).setdefault("encoder_layers", 5)
    vars(args).setdefault("decoder_layers", 9)
    convs2s(args)
