"""The autoregressive baseline of switch-GLAT: one Transformer for all directions, with the same language tags."""

from typing import Any

from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import TransformerConfig, TransformerModel, base_architecture
from torch import Tensor, nn

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.modules.language_tags import TaggedDecoder, TaggedEncoder


@register_model("tagged_transformer")
class TaggedTransformerModel(TransformerModel):
    """fairseq already has a `multilingual_transformer`, which keeps one encoder and decoder for each language."""

    @classmethod
    def hub_models(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def build_model(cls, args: Any, task: Any) -> Any:
        if not hasattr(task, "languages"):
            raise UserError(f"--arch {args.arch} reads language tags; add --task multilingual")
        args.num_languages = len(task.languages)
        # A folder of one direction may have a vocabulary for each side.
        args.share_all_embeddings = task.source_dictionary == task.target_dictionary
        args.share_decoder_input_output_embed = True
        if not args.encoder_embed_dim == args.decoder_embed_dim == args.decoder_input_dim == args.decoder_output_dim:
            raise UserError(f"--arch {args.arch} has one width; give --encoder-embed-dim and --decoder-embed-dim alike")
        return super().build_model(args, task)

    @classmethod
    def build_encoder(cls, args: Any, dictionary: Any, embed_tokens: nn.Embedding) -> TaggedEncoder:
        return TaggedEncoder(TransformerConfig.from_namespace(args), dictionary, embed_tokens)

    @classmethod
    def build_decoder(cls, args: Any, dictionary: Any, embed_tokens: nn.Embedding) -> TaggedDecoder:
        return TaggedDecoder(TransformerConfig.from_namespace(args), dictionary, embed_tokens)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor,
        prev_output_tokens: Tensor,
        src_lang: Tensor,
        tgt_lang: Tensor,
        features_only: bool = False,
    ) -> Any:
        encoder_out = self.encoder(src_tokens, src_lengths, src_lang, tgt_lang)
        return self.decoder(prev_output_tokens, encoder_out, features_only=features_only)


@register_model_architecture("tagged_transformer", "tagged_transformer")
def tagged_architecture(args: Any) -> None:
    args.activation_fn = getattr(args, "activation_fn", "gelu")
    base_architecture(args)
