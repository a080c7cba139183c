"""Progressive unfreezing (Zhan et al., 2024): train with the pretrained encoder frozen, then thaw it."""

import logging
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import ChoiceEnum
from fairseq.tasks import register_task
from omegaconf import DictConfig
from torch import nn

from fairseq_xlnmt.data.state_cache import StateCache
from fairseq_xlnmt.modules.pretrained_encoder import PretrainedEncoder
from fairseq_xlnmt.tasks.progress import Stage
from fairseq_xlnmt.tasks.text_translation import TextTranslationConfig, TextTranslationTask

logger = logging.getLogger(__name__)

THAW_CHOICES: Any = ChoiceEnum(["all", "layerwise", "never"])
PRETRAINED_GROUP = "pretrained"


@dataclass
class ProgressiveUnfreezeConfig(TextTranslationConfig):
    frozen_updates: int = field(
        default=-1, metadata={"help": "thaw after this many updates at the latest; 0 never freezes, -1 sets no limit"}
    )
    frozen_patience: int = field(
        default=3, metadata={"help": "thaw after this many validations without improvement; 0 sets no limit"}
    )
    thaw: THAW_CHOICES = field(default="all", metadata={"help": "all at once, layer by layer from the top, or never"})
    layer_updates: int = field(
        default=1000, metadata={"help": "with --thaw layerwise, the most updates before the next layer thaws"}
    )
    thawed_lr: list[float] | None = field(
        default=None, metadata={"help": "the rate of each stage after the first; the last one repeats (default: --lr)"}
    )
    encoder_lr_multiplier: float = field(
        default=1.0, metadata={"help": "the pretrained encoder's rate, as a multiple of the stage's"}
    )
    state_cache_gb: float = field(
        default=16.0, metadata={"help": "the most disk space for the frozen encoder's states, on a CPU"}
    )


def _pretrained_encoder(model: nn.Module) -> PretrainedEncoder | None:
    return next((module for module in model.modules() if isinstance(module, PretrainedEncoder)), None)


@register_task("progressive_unfreeze", dataclass=ProgressiveUnfreezeConfig)
class ProgressiveUnfreezeTask(TextTranslationTask):
    """A model without a pretrained encoder trains in one stage."""

    cfg: ProgressiveUnfreezeConfig

    def stages(self, model: nn.Module, run: DictConfig) -> list[Stage]:
        encoder, cfg = _pretrained_encoder(model), self.cfg
        if encoder is None:
            return super().stages(model, run)
        run.common.fp16_no_flatten_grads = True  # one flat parameter could not have two rates

        plans = {"all": [encoder.num_layers], "layerwise": range(1, encoder.num_layers + 1), "never": []}
        rates: list[float | None] = [*(cfg.thawed_lr or ())] or [None]
        stages = [
            Stage(layers, rates[min(index, len(rates) - 1)], cfg.layer_updates, cfg.frozen_patience)
            for index, layers in enumerate(plans[str(cfg.thaw)])
        ]
        if cfg.frozen_updates == 0 and stages:
            stages[0].lr = None  # direct training runs at --lr
        else:
            stages.insert(
                0, Stage(0, None, cfg.frozen_updates if cfg.frozen_updates > 0 else None, cfg.frozen_patience)
            )
        stages[-1].max_updates, stages[-1].patience = None, run.checkpoint.patience
        return stages

    def enter_stage(self, stage: Stage) -> None:
        encoder = _pretrained_encoder(self.trainer.get_model())
        if encoder is None or stage.thawed_layers is None:
            return
        logger.info(f"training {stage.thawed_layers} of the pretrained encoder's {encoder.num_layers} layers")
        encoder.thaw(stage.thawed_layers)
        encoder.freeze_unused()
        for parameter in encoder.parameters():
            parameter.param_group = PRETRAINED_GROUP  # type: ignore[attr-defined]  # --fp16's copies inherit it
        # A GPU computes the states faster than a disk delivers them.
        caches = stage.thawed_layers == 0 and self.cfg.state_cache_gb > 0 and not self.trainer.cuda
        self.trainer.folder.mkdir(parents=True, exist_ok=True)
        encoder.cache = StateCache(self.trainer.folder, int(self.cfg.state_cache_gb * 1e9)) if caches else None

    def group_parameters(self, optimizer: Any) -> None:
        """Move the encoder's parameters into a group of their own, in whichever optimiser was chosen."""
        group = optimizer.param_groups[0]
        pretrained = [p for p in group["params"] if getattr(p, "param_group", None) == PRETRAINED_GROUP]
        if pretrained:
            group["params"] = [p for p in group["params"] if getattr(p, "param_group", None) != PRETRAINED_GROUP]
            # SOAP's axes would double the optimiser's memory for so wide a network, which has little left to learn.
            settings = {"params": pretrained, "name": PRETRAINED_GROUP, "turned": False}
            optimizer.optimizer.add_param_group(group | settings)

    def optimizer_step(self, optimizer: Any, model: nn.Module, update_num: int) -> None:
        # fairseq's schedules give every group the same rate.
        for group in optimizer.param_groups:
            if group.get("name") == PRETRAINED_GROUP:
                group["lr"] = optimizer.get_lr() * self.cfg.encoder_lr_multiplier
        super().optimizer_step(optimizer, model, update_num)
