"""RNNsearch (Bahdanau, Cho and Bengio, 2015), wired as in its authors' GroundHog code."""

from argparse import ArgumentParser, Namespace
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel, register_model, register_model_architecture
from fairseq.modules import FairseqDropout
from torch import Tensor, nn

from fairseq_xlnmt.modules.gru import BidirectionalGRU, ExactGRU, ExactGRUCell
from fairseq_xlnmt.modules.stepwise import StepwiseDecoder, Tensors, select_rows

PAPER_SETTINGS = {
    "embed_dim": 620,
    "hidden_dim": 1000,
    "maxout_dim": 500,
    "gru": "exact",
    "initialization": "paper",
    "dropout": 0.0,
    "share_decoder_input_output_embed": False,
}


class RNNSearchEncoder(FairseqEncoder):
    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        gru = ExactGRU if args.gru == "exact" else nn.GRU
        self.embed_tokens = nn.Embedding(len(dictionary), args.embed_dim)
        self.dropout = FairseqDropout(args.dropout)
        self.gru = BidirectionalGRU(gru(args.embed_dim, args.hidden_dim), gru(args.embed_dim, args.hidden_dim))
        # The decoder's, by the paper; here they run once a sentence instead of once a step.
        self.start = nn.Linear(args.hidden_dim, args.hidden_dim)
        self.attention_key = nn.Linear(2 * args.hidden_dim, args.hidden_dim, bias=False)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **unused: Any) -> Tensors:
        padding = src_tokens.eq(self.dictionary.pad())
        annotations, first_backward = self.gru(self.dropout(self.embed_tokens(src_tokens)), padding)
        annotations = self.dropout(annotations)
        keys = self.attention_key(annotations)
        return {
            "annotations": annotations.to(keys.dtype),  # (batch, source, 2 * hidden); autocast would cast at each step
            "keys": keys,  # (batch, source, hidden)
            "start": torch.tanh(self.start(first_backward)),  # (batch, hidden)
            "padding": padding,  # (batch, source), True at padding
        }

    def reorder_encoder_out(self, encoder_out: Tensors, new_order: Tensor) -> Tensors:
        return select_rows(encoder_out, new_order)


class RNNSearchDecoder(StepwiseDecoder):
    def __init__(self, args: Namespace, dictionary: Dictionary) -> None:
        super().__init__(dictionary)
        embed, hidden = args.embed_dim, args.hidden_dim
        self.embed_tokens = nn.Embedding(len(dictionary), embed)
        self.dropout = FairseqDropout(args.dropout)
        self.cell = (ExactGRUCell if args.gru == "exact" else nn.GRUCell)(embed + 2 * hidden, hidden)
        self.attention_query = nn.Linear(hidden, hidden, bias=False)
        self.attention_energy = nn.Linear(hidden, 1, bias=False)
        self.readout = nn.Linear(hidden + embed + 2 * hidden, 2 * args.maxout_dim)
        self.to_embedding = nn.Linear(args.maxout_dim, embed, bias=False)
        self.output_projection = nn.Linear(embed, len(dictionary))
        if args.share_decoder_input_output_embed:
            self.output_projection.weight = self.embed_tokens.weight

    def initial_state(self, encoder_out: Tensors) -> Tensors:
        start = encoder_out["start"]
        return {
            "started": torch.zeros_like(start[:, :1]),
            "hidden": torch.zeros_like(start),
            "context": torch.zeros_like(encoder_out["annotations"][:, 0]),
        }

    def attend(self, hidden: Tensor, encoder_out: Tensors) -> tuple[Tensor, Tensor]:
        """The context (batch, 2 * hidden) and the weights (batch, source) that made it."""
        energy = self.attention_energy(torch.tanh(encoder_out["keys"] + self.attention_query(hidden)[:, None]))
        weights = energy.squeeze(2).masked_fill(encoder_out["padding"], -torch.inf).softmax(dim=1)
        if torch.jit.is_tracing():  # the fast engine is quicker with the product
            return (weights[:, None] @ encoder_out["annotations"])[:, 0], weights
        # On a CPU this beats `bmm`, whose many one-row products are slow, above all in the backward pass.
        return (weights[:, :, None] * encoder_out["annotations"]).sum(dim=1), weights

    def advance(self, tokens: Tensor, encoder_out: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        started, hidden, context = state["started"], state["hidden"], state["context"]
        words = list(self.dropout(self.embed_tokens(tokens)).to(hidden.dtype).unbind(1))
        # A sentence's first step has no previous word and takes its state from the encoder. A flag in
        # the state says so, rather than a branch, so that one traced graph serves every step.
        words[0] = words[0] * started
        readout_inputs, attention = [], []
        for step, word in enumerate(words):
            hidden = self.cell(torch.cat([word, context], dim=-1), hidden)
            if step == 0:
                hidden = torch.where(started > 0, hidden, encoder_out["start"])
            context, weights = self.attend(hidden, encoder_out)
            readout_inputs.append(torch.cat([hidden, word, context], dim=-1))
            attention.append(weights)
        pairs = self.readout(torch.stack(readout_inputs, dim=1)).chunk(2, dim=-1)
        features = self.to_embedding(self.dropout(torch.maximum(*pairs)))
        state = {"started": torch.ones_like(started), "hidden": hidden, "context": context}
        return features, torch.stack(attention, dim=1), state


@register_model("rnnsearch")
class RNNSearchModel(FairseqEncoderDecoderModel):
    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("--embed-dim", type=int, metavar="N", help="width of both languages' embeddings")
        add("--hidden-dim", type=int, metavar="N", help="width of each GRU and of the attention")
        add("--maxout-dim", type=int, metavar="N", help="width of the readout after maxout")
        add("--gru", choices=["exact", "fused"], help="the paper's cell, or PyTorch's faster one")
        add("--initialization", choices=["paper", "scaled"], help="scaled: by each layer's width, for short runs")
        add("--dropout", type=float, metavar="P", help="dropout on embeddings, annotations and the readout")
        add("--share-decoder-input-output-embed", action="store_true", help="tie the output layer to the embeddings")

    @classmethod
    def build_model(cls, args: Namespace, task: Any) -> "RNNSearchModel":
        rnnsearch(args)
        model = cls(RNNSearchEncoder(args, task.source_dictionary), RNNSearchDecoder(args, task.target_dictionary))
        with torch.no_grad():
            for name, weight in model.named_parameters():
                _initialize(name, weight, as_paper=args.initialization == "paper")
        return model


def _initialize(name: str, weight: Tensor, as_paper: bool) -> None:
    if "bias" in name or (as_paper and "attention_energy" in name):
        weight.zero_()
    elif "from_state" in name or "weight_hh" in name:
        for gate in weight.split(weight.size(1)):
            nn.init.orthogonal_(gate)
    elif as_paper:
        weight.normal_(std=0.001 if "attention" in name else 0.01)
    else:
        # Larger source embeddings reach the decoder sooner; the target's may double as the output layer.
        weight.normal_(std=weight.size(1) ** -0.5 * (4 if name.startswith("encoder.embed") else 1))


@register_model_architecture("rnnsearch", "rnnsearch")
def rnnsearch(args: Namespace) -> None:
    for name, value in PAPER_SETTINGS.items():
        vars(args).setdefault(name, value)
