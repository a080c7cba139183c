"""The decoder of GLAT (Qian et al. 2021) and switch-GLAT (Song et al. 2022), which fills every slot at once.

Its input is a *canvas* of token ids (batch, slots), in which a slot is padding, a known token or HIDDEN.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fairseq_xlnmt.modules.language_tags import EncoderOut, TaggedDecoder

# Not UNK, as in the papers' code: a revealed unknown word must differ from a hidden slot.
HIDDEN = -1
COPY_MODES = ("none", "uniform", "soft")


class OnePassDecoder(TaggedDecoder):
    def __init__(self, cfg: Any, dictionary: Any, embed_tokens: nn.Embedding) -> None:
        super().__init__(cfg, dictionary, embed_tokens)
        self.copy_source = cfg.copy_source
        # Neighbours that copy the same source token get the second vector, so that CTC can tell where a token starts.
        self.placeholders = nn.Embedding(2 if cfg.copy_source == "uniform" else 1, self.embed_dim)
        nn.init.normal_(self.placeholders.weight, std=self.embed_dim**-0.5)
        self.copy_query = nn.Linear(self.embed_dim, self.embed_dim, bias=False) if cfg.copy_source == "soft" else None
        self.local_heads = cfg.decoder.attention_heads if cfg.local_attention else 0
        for layer in self.layers:
            layer.need_attn = False  # nothing reads the weights, and attention is faster without them

    def extract_features(  # type: ignore[override]
        self, canvas: Tensor, encoder_out: EncoderOut, tags: Tensor | None = None, output_tags: Tensor | None = None
    ) -> Tensor:
        """States (batch, slots, width) for `output_projection`.

        `tags` replace the sentence's target language; `output_tags` do so after the last layer only.
        """
        tags = encoder_out["tgt_lang"][0] if tags is None else tags
        padding = canvas.eq(self.padding_idx)
        positions = self.embed_positions(canvas)
        known = self.embed_scale * self.embed_tokens(canvas.clamp(min=0))
        inputs = torch.where(canvas.eq(HIDDEN)[..., None], self._hidden_inputs(encoder_out, padding, positions), known)
        inputs = inputs + positions + self.embed_scale * self.embed_languages(tags)
        bias = distance_bias(canvas, self.local_heads) if self.local_heads else None
        states, _ = self.run_layers(inputs, encoder_out, self_attn_padding_mask=padding, self_attn_mask=bias)
        return states + self.embed_languages(tags if output_tags is None else output_tags)

    def forward(self, canvas: Tensor, encoder_out: EncoderOut, tags: Tensor | None = None) -> Tensor:
        """Logits (batch, slots, vocabulary)."""
        return self.output_projection(self.extract_features(canvas, encoder_out, tags))

    def _hidden_inputs(self, encoder_out: EncoderOut, padding: Tensor, positions: Tensor) -> Tensor:
        source_padding = encoder_out["encoder_padding_mask"][0]
        if self.copy_source == "uniform":
            states = encoder_out["encoder_out"][0].transpose(0, 1)  # batch x source x width
            index = spread_evenly(source_padding, padding)
            continues = index.eq(torch.cat([index[:, :1] - 1, index[:, :-1]], dim=1))
            copies = states.gather(1, index[..., None].expand(-1, -1, self.embed_dim))
            return self.embed_scale * self.placeholders(continues.long()) + copies
        placeholder = self.embed_scale * self.placeholders.weight
        if self.copy_query is not None:
            embeddings = encoder_out["encoder_embedding"][0]
            scores = self.copy_query(positions) @ embeddings.transpose(1, 2) * self.embed_dim**-0.5
            return placeholder + scores.masked_fill(source_padding[:, None], -1e4).softmax(dim=-1) @ embeddings
        return placeholder


def distance_bias(canvas: Tensor, heads: int) -> Tensor:
    """What self-attention adds to its scores (heads, slots, slots), after Press et al. (2022).

    Slots are filled at once, so each must learn what its neighbours write. The first head looks nearest, and the
    last has no preference.
    """
    slots = torch.arange(canvas.size(1), device=canvas.device)
    slopes = torch.tensor([-((1 - head / max(1, heads - 1)) ** 2) for head in range(heads)], device=canvas.device)
    return slopes[:, None, None] * (slots[:, None] - slots).abs().float()


def spread_evenly(source_padding: Tensor, padding: Tensor) -> Tensor:
    """For slot i of T, the source position round(i (S-1) / (T-1)); in integers, so that every engine agrees."""
    last_source = (~source_padding).long().sum(dim=1, keepdim=True) - 1
    slots = (~padding).long().cumsum(dim=1) - 1
    last_slot = slots[:, -1:].clamp(min=1)
    return torch.div(2 * slots * last_source + last_slot, 2 * last_slot, rounding_mode="floor")
