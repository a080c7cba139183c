"""GLAT (Qian et al. 2021) and switch-GLAT (Song et al. 2022). GLAT is the case of one direction.

Inference is a chain of plain tensor functions: `encoder`, `predict_slots`, `empty_canvas`, `decoder`, `best_words`.
"""

from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any, ClassVar

import torch
from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import TransformerConfig
from fairseq.modules import FairseqDropout
from torch import Tensor, nn

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.models.tagged_transformer import TaggedTransformerModel, tagged_architecture
from fairseq_xlnmt.modules.language_tags import EncoderOut
from fairseq_xlnmt.modules.one_pass_decoder import COPY_MODES, HIDDEN, OnePassDecoder
from fairseq_xlnmt.modules.one_pass_search import BLANK

# A source of a word or two often needs more than twice its length.
MIN_CTC_SLOTS = 12


@register_model("glat")
class GlatModel(TaggedTransformerModel):
    decoding_defaults: ClassVar[dict[str, Any]] = {"beam": 1}

    def __init__(self, args: Any, encoder: Any, decoder: OnePassDecoder) -> None:
        super().__init__(args, encoder, decoder)
        self.ctc: bool = args.ctc
        self.num_updates = 0
        dictionary = decoder.dictionary
        self.bos, self.pad, self.eos = dictionary.bos(), dictionary.pad(), dictionary.eos()
        # A class for every slot count: the longest target has its EOS already, and gains a BOS.
        self.length_predictor = None if self.ctc else nn.Linear(args.encoder_embed_dim, args.max_target_positions + 2)

    @classmethod
    def add_args(cls, parser: ArgumentParser) -> None:
        super().add_args(parser)
        parser.add_argument(
            "--ctc", action=BooleanOptionalAction, help="predict no length; fill spare slots with CTC's blanks"
        )
        parser.add_argument("--ctc-upsample", type=int, metavar="N", help="CTC slots for each source token (2)")
        parser.add_argument(
            "--local-attention", action=BooleanOptionalAction, help="bias the decoder's self-attention to near slots"
        )
        parser.add_argument("--copy-source", choices=COPY_MODES, help="what of the source is added to hidden slots")
        parser.add_argument(
            "--dropout-decay-updates", type=int, metavar="N", help="lower --dropout linearly to 0 over N updates"
        )

    @classmethod
    def build_decoder(cls, args: Any, dictionary: Any, embed_tokens: nn.Embedding) -> OnePassDecoder:
        if args.ctc_upsample < 1:
            raise UserError(f"--ctc-upsample must be at least 1, not {args.ctc_upsample}")
        if args.decoder_learned_pos or args.no_token_positional_embeddings:
            raise UserError(
                "a one-pass decoder needs sinusoidal positions; "
                "drop --decoder-learned-pos and --no-token-positional-embeddings"
            )
        return OnePassDecoder(TransformerConfig.from_namespace(args), dictionary, embed_tokens)

    def set_num_updates(self, num_updates: int) -> None:
        super().set_num_updates(num_updates)
        self.num_updates = num_updates
        if self.args.dropout_decay_updates:
            rate = self.args.dropout * max(0.0, 1 - num_updates / self.args.dropout_decay_updates)
            for part in (self.encoder, self.decoder, *self.encoder.layers, *self.decoder.layers):
                dropout: FairseqDropout = part.dropout_module
                dropout.p = rate

    def forward(self, src_tokens: Tensor, src_lang: Tensor, tgt_lang: Tensor) -> EncoderOut:  # type: ignore[override]
        """Only the encoder: how often the decoder runs, and on what, is the criterion's business."""
        return self.encoder(src_tokens, None, src_lang, tgt_lang)

    def length_logits(self, encoder_out: EncoderOut) -> Tensor:
        """Logits (batch, slot counts), from the mean of the unpadded states and the two languages."""
        assert self.length_predictor is not None
        inside = (~encoder_out["encoder_padding_mask"][0]).transpose(0, 1)[..., None]  # source x batch x 1
        states = encoder_out["encoder_out"][0]
        mean = (states * inside).sum(dim=0) / inside.to(states.dtype).sum(dim=0)
        languages = sum(self.encoder.embed_languages(encoder_out[side][0])[:, 0] for side in ("src_lang", "tgt_lang"))
        return self.length_predictor(mean + languages)

    def predict_slots(self, encoder_out: EncoderOut) -> Tensor:
        """How many slots each translation gets (batch,). Without CTC they include one each for BOS and EOS."""
        if not self.ctc:
            return self.length_logits(encoder_out).argmax(dim=-1)
        source_lengths = (~encoder_out["encoder_padding_mask"][0]).long().sum(dim=1)
        return (self.args.ctc_upsample * source_lengths).clamp(min=MIN_CTC_SLOTS)

    def empty_canvas(self, num_slots: Tensor) -> Tensor:
        """The decoder's input (batch, slots) with nothing revealed."""
        slots = torch.arange(num_slots.max(), device=num_slots.device)[None]  # type: ignore[call-overload]
        last = num_slots[:, None] - 1
        canvas = torch.where(slots > last, self.pad, HIDDEN)
        return canvas if self.ctc else canvas.masked_fill(slots == 0, self.bos).masked_fill(slots == last, self.eos)

    def best_words(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each slot's best token other than BOS, padding and EOS; its log-probability; and that of CTC's blank."""
        log_probs = logits.float().log_softmax(dim=-1)
        first_word = self.eos + 1
        scores, words = log_probs[..., first_word:].max(dim=-1)
        return words + first_word, scores, log_probs[..., BLANK]


@register_model_architecture("glat", "switch_glat")
def switch_glat_architecture(args: Any) -> None:
    args.ctc = getattr(args, "ctc", False)
    args.ctc_upsample = getattr(args, "ctc_upsample", 2)
    # CTC's slots are all alike, so they need the source to tell them apart.
    args.copy_source = getattr(args, "copy_source", "uniform" if args.ctc else "none")
    args.local_attention = getattr(args, "local_attention", False)
    args.dropout_decay_updates = getattr(args, "dropout_decay_updates", 0)
    tagged_architecture(args)


@register_model_architecture("glat", "glat")
def glat_architecture(args: Any) -> None:
    args.copy_source = getattr(args, "copy_source", "uniform" if getattr(args, "ctc", False) else "soft")
    args.activation_fn = getattr(args, "activation_fn", "relu")
    switch_glat_architecture(args)
