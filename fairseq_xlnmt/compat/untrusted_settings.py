"""fairseq's settings, reduced to values that can neither name a file nor run code.

fairseq opens some of its string settings and hands others to `eval`, so the settings of a checkpoint or a model
folder pass through `harmless` before fairseq sees them. It lists what may stay; everything else becomes None.
"""

import functools
import json
import re
from argparse import Namespace
from typing import Any

_WORD = re.compile(r"[A-Za-z0-9_,-]*")
# Such as fconv's "[(256, 3)] * 4". It holds no name, so evaluating it can reach nothing.
_NUMBER_LIST = re.compile(r"(?!.*\*\*)(?:[0-9 \[\](),.*+-]|True|False)+")
# Settings in which even one plain word is looked up on disk, or picks code for transformers to fetch.
_LOOKS_OUTSIDE = re.compile(
    r"^data$|(?:^|_)(?:path|dir|logdir|file|auto_map|backbone|implementation|quantization_config)$"
)


def apply() -> None:
    """Filter the model settings of every checkpoint that fairseq's own commands load."""
    from fairseq import models
    from omegaconf import OmegaConf

    stock = models.build_model

    @functools.wraps(stock)
    def build_model(cfg: Any, task: Any, from_checkpoint: bool = False) -> Any:
        if from_checkpoint and isinstance(cfg, Namespace):
            cfg = Namespace(**harmless(vars(cfg)))
            # Without a configuration, a model that has a pretrained encoder would go and fetch the one that is named.
            cfg.pretrained_config = getattr(cfg, "pretrained_config", None) or "{}"
        elif from_checkpoint and OmegaConf.is_config(cfg):
            cfg = OmegaConf.create(harmless(OmegaConf.to_container(cfg, enum_to_str=True)))
        return stock(cfg, task, from_checkpoint)

    models.build_model = build_model


def harmless(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): harmless(item) for key, item in value.items() if not _LOOKS_OUTSIDE.search(str(key))}
    if isinstance(value, list | tuple):
        return [harmless(item) for item in value]
    if isinstance(value, str):
        return _harmless_text(value)
    return value if isinstance(value, int | float) else None


def _harmless_text(text: str) -> str | None:
    if _WORD.fullmatch(text) or _NUMBER_LIST.fullmatch(text):
        return text
    try:
        nested = json.loads(text)  # such as a pretrained encoder's configuration
    except ValueError:
        return None
    return json.dumps(harmless(nested)) if isinstance(nested, dict) else None
