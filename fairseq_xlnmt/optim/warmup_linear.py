"""A rate that rises for the warm-up and then falls in a straight line to zero."""

from dataclasses import dataclass, field

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from fairseq_xlnmt.errors import UserError


@dataclass
class WarmupLinearConfig(FairseqDataclass):
    warmup_updates: int = field(default=400, metadata={"help": "updates of rising rate; at most a third of the stage"})
    lr: list[float] = II("optimization.lr")
    max_update: int = II("optimization.max_update")


@register_lr_scheduler("warmup_linear", dataclass=WarmupLinearConfig)
class WarmupLinearSchedule(FairseqLRScheduler):
    def __init__(self, cfg: WarmupLinearConfig, optimizer: FairseqOptimizer) -> None:
        super().__init__(cfg, optimizer)
        if cfg.max_update <= 0:
            raise UserError("--lr-scheduler warmup_linear needs to know where the run ends; give --max-update")
        self.peak, self.length = cfg.lr[0], cfg.max_update
        self.warmup = max(1, min(cfg.warmup_updates, self.length // 3))

    def step_update(self, num_updates: int) -> float:
        rising = (num_updates + 1) / self.warmup
        # Never quite zero, at which fairseq's --stop-min-lr would end the run between two stages.
        falling = max(1, self.length - num_updates) / (self.length - self.warmup + 1)
        rate = self.peak * min(rising, falling)
        self.optimizer.set_lr(rate)
        return rate
