"""Any Hugging Face text encoder behind one module that takes fairseq's tokens and can be thawed from the top."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

PAD, EOS = 1, 2


class AdjustedEmbedding(nn.Module):
    """A table that never trains, plus trainable corrections to the rows that the corpus uses.

    A corpus uses a few thousand of a multilingual encoder's rows; the rest cost no gradient and no Adam state.
    """

    correction_rows: Tensor

    def __init__(self, num_rows: int, num_corrected: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(torch.empty(num_rows, width), freeze=True)
        self.corrections = nn.Embedding.from_pretrained(torch.zeros(num_corrected + 1, width), False, padding_idx=0)
        self.register_buffer("correction_rows", torch.zeros(num_rows, dtype=torch.long))  # 0 stands for none

    def forward(self, tokens: Tensor) -> Tensor:
        return self.table(tokens) + self.corrections(self.correction_rows[tokens])


class PretrainedEncoder(nn.Module):
    """`embedding` is in fairseq's numbering, and ends with the `num_prefix` + `num_suffix` special tokens."""

    def __init__(self, network: Any, embedding: AdjustedEmbedding, num_prefix: int, num_suffix: int) -> None:
        super().__init__()
        self.network, self.embedding = network, embedding
        self.num_prefix, self.num_suffix = num_prefix, num_suffix
        self.num_layers: int = network.config.num_hidden_layers
        self.width: int = network.config.hidden_size
        # XLNet would otherwise keep states for a next segment.
        self.network_options = {"use_mems": False} if network.config.model_type == "xlnet" else {}
        # While frozen, training may set this to a function that remembers `compute(tokens)`.
        self.cache: Callable[[Tensor, Callable[[Tensor], Tensor]], Tensor] | None = None
        self.thaw(self.num_layers)

    def forward(self, tokens: Tensor) -> Tensor:
        """(batch, source), ending in EOS and padded on the right -> every layer's (layers, batch, source, width)."""
        if self.cache is not None and self.training and not self.num_thawed:
            states = self.cache(tokens, self._compute)  # in bfloat16
            return states if torch.is_autocast_enabled("cpu") else states.to(self.embedding.table.weight.dtype)
        return self._compute(tokens)

    def _compute(self, tokens: Tensor) -> Tensor:
        wrapped = self._add_special_tokens(tokens)
        output = self.network(
            inputs_embeds=self.embedding(wrapped),
            attention_mask=wrapped.ne(PAD).long(),
            output_hidden_states=True,
            **self.network_options,
        )
        # One state for each of fairseq's tokens: the first closing token stands for EOS.
        return torch.stack(output.hidden_states[1:]).narrow(2, self.num_prefix, tokens.size(1))

    def _add_special_tokens(self, tokens: Tensor) -> Tensor:
        first_special = self.embedding.table.num_embeddings - self.num_prefix - self.num_suffix
        first_suffix = first_special + self.num_prefix
        column = tokens[:, :1]  # (batch, 1)
        prefix = [torch.full_like(column, first_special + index) for index in range(self.num_prefix)]
        room = [torch.full_like(column, PAD)] * max(0, self.num_suffix - 1)
        tokens = torch.cat([*prefix, tokens, *room], dim=1)
        past_end = tokens.eq(EOS).long().cumsum(dim=1).cumsum(dim=1)  # 1 at EOS, 2 after it, and so on
        return torch.where((past_end > 0) & (past_end <= self.num_suffix), first_suffix + past_end - 1, tokens)

    def thaw(self, num_layers: int) -> None:
        """Train the top `num_layers` layers and nothing else. The embeddings thaw with the lowest layer."""
        self.num_thawed = min(num_layers, self.num_layers)
        self.requires_grad_(False)
        if self.num_thawed == self.num_layers:
            self.network.requires_grad_(True)
            self.embedding.corrections.requires_grad_(True)
        elif self.num_thawed:
            self._layers()[-self.num_thawed :].requires_grad_(True)
        self.train(self.training)

    def freeze_unused(self) -> None:
        """Freeze what gets no gradient, such as XLNet's `mask_emb`: DDP would wait for it, weight decay shrink it."""
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if parameters:
            with torch.enable_grad():
                states = self._compute(torch.tensor([[EOS]], device=parameters[0].device))
                gradients = torch.autograd.grad(states.sum(), parameters, allow_unused=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.requires_grad_(gradient is not None)

    def _layers(self) -> nn.ModuleList:
        lists = (module for module in self.network.modules() if isinstance(module, nn.ModuleList))
        # Layers that share their weights, as ALBERT's do, form no such list, and thaw with the embeddings.
        return next((layers for layers in lists if len(layers) == self.num_layers), nn.ModuleList())

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        self.network.train(mode and self.num_thawed > 0)  # frozen, it runs without dropout
        return self
