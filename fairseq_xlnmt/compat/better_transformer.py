"""Remove 0.12.2's "BetterTransformer" path, which crashes on today's torch and stores each weight twice."""

import functools
from typing import Any

from fairseq.modules.transformer_layer import TransformerEncoderLayerBase
from torch import nn

COPIES = [f"{layer}_{part}" for layer in ("in_proj", "out_proj", "fc1", "fc2") for part in ("weight", "bias")]


def apply() -> None:
    if "_load_from_state_dict" not in vars(TransformerEncoderLayerBase):
        return  # fairseq's main branch has no such path
    stock_init = TransformerEncoderLayerBase.__init__

    @functools.wraps(stock_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        stock_init(self, *args, **kwargs)
        for name in COPIES:
            delattr(self, name)
        # The encoder reads these too, to decide whether to hand its layers nested tensors.
        self.can_use_fastpath = self.BT_version = False

    def load_from_state_dict(self: Any, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        for name in COPIES:  # checkpoints written by unpatched fairseq hold them
            state_dict.pop(prefix + name, None)
        nn.Module._load_from_state_dict(self, state_dict, prefix, *args)

    TransformerEncoderLayerBase.__init__ = init
    TransformerEncoderLayerBase._load_from_state_dict = load_from_state_dict
