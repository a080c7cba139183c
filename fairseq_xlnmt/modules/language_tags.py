"""fairseq's Transformer stacks with a language tag at every position (Song et al. 2022, switch-GLAT).

A tag's vector is added twice in each stack: to the first layer's input and to the last layer's output.
At the input it is scaled as token embeddings are, since in the authors' code the two have the same size.
Tags are indices into the task's languages, of shape (batch,) for whole sentences or (batch, length) per token.
"""

from typing import Any

from fairseq.models.transformer import TransformerDecoderBase, TransformerEncoderBase
from torch import Tensor, nn

EncoderOut = dict[str, list[Tensor]]


class LanguageEmbedding(nn.Embedding):
    def __init__(self, num_languages: int, width: int) -> None:
        super().__init__(num_languages, width)
        nn.init.normal_(self.weight, std=width**-0.5)

    def forward(self, tags: Tensor) -> Tensor:
        """Vectors to add to a (batch, length, width) tensor."""
        return super().forward(tags if tags.dim() == 2 else tags[:, None])


class TaggedEncoder(TransformerEncoderBase):
    def __init__(self, cfg: Any, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(cfg, dictionary, embed_tokens)
        self.embed_languages = LanguageEmbedding(cfg.num_languages, embed_tokens.embedding_dim)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None, src_lang: Tensor, tgt_lang: Tensor) -> EncoderOut:
        """Encode `src_tokens` (batch, source). `tgt_lang` (batch,) is only carried along, for the decoder."""
        padding = src_tokens.eq(self.padding_idx)
        tags = self.embed_languages(src_lang)
        states, embeddings = self.forward_embedding(src_tokens)
        states = (states + self.embed_scale * tags).transpose(0, 1)  # source x batch x width
        for layer in self.layers:
            states = layer(states, encoder_padding_mask=padding)
        if self.layer_norm is not None:
            states = self.layer_norm(states)
        return {
            "encoder_out": [states + tags.transpose(0, 1)],  # source x batch x width
            "encoder_padding_mask": [padding],  # batch x source, True at padding
            "encoder_embedding": [embeddings],  # batch x source x width
            # EOS is never switched, so where tags are per token its tag is the sentence's own language.
            "src_lang": [src_lang if src_lang.dim() == 1 else src_lang[:, -1]],
            "tgt_lang": [tgt_lang],
        }

    def reorder_encoder_out(self, encoder_out: EncoderOut, new_order: Tensor) -> EncoderOut:
        return {
            name: [values[0].index_select(1 if name == "encoder_out" else 0, new_order)]
            for name, values in encoder_out.items()
        }


class TaggedDecoder(TransformerDecoderBase):
    """The autoregressive decoder. The one-pass decoder gives the same stack another input and no causal mask."""

    def __init__(self, cfg: Any, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(cfg, dictionary, embed_tokens)
        self.embed_languages = LanguageEmbedding(cfg.num_languages, self.embed_dim)

    def extract_features(
        self, prev_output_tokens: Tensor, encoder_out: EncoderOut, incremental_state: Any = None, **unused: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        positions = self.embed_positions(prev_output_tokens, incremental_state=incremental_state)
        if incremental_state is not None:
            prev_output_tokens, positions = prev_output_tokens[:, -1:], positions[:, -1:]
        tags = self.embed_languages(encoder_out["tgt_lang"][0])
        inputs = self.embed_scale * (self.embed_tokens(prev_output_tokens) + tags) + positions
        # Padding follows a sentence's end, so the causal mask hides it too.
        future = self.buffered_future_mask(inputs.transpose(0, 1)) if incremental_state is None else None
        states, attention = self.run_layers(
            inputs, encoder_out, incremental_state=incremental_state, self_attn_mask=future
        )
        return states + tags, {"attn": [attention]}

    def run_layers(self, inputs: Tensor, encoder_out: EncoderOut, **options: Any) -> tuple[Tensor, Tensor | None]:
        """The states for `inputs` (both batch x length x width), and the last layer's attention if it reports any."""
        if self.layernorm_embedding is not None:
            inputs = self.layernorm_embedding(inputs)
        states, attention = self.dropout_module(inputs).transpose(0, 1), None
        memory, memory_padding = encoder_out["encoder_out"][0], encoder_out["encoder_padding_mask"][0]
        for layer in self.layers:
            states, attention, _ = layer(states, memory, memory_padding, **options)
        if self.layer_norm is not None:
            states = self.layer_norm(states)
        return states.transpose(0, 1), attention
