"""Where a run stands. It is saved in every checkpoint, so that resuming changes nothing."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass
class Stage:
    """A stretch of training with an optimiser and a learning-rate schedule of its own."""

    thawed_layers: int | None = None  # None where the task does not freeze anything
    lr: float | None = None  # None for --lr
    max_updates: int | None = None
    patience: int = 0  # validations without improvement that end the stage; 0 for no limit


@dataclass
class Progress:
    stage: int = 0
    stage_start: int = 0  # the number of updates before this stage
    best_score: float | None = None
    validations_since_best: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # the trainable ones, while a later stage remains
    history: list[dict[str, Any]] = field(default_factory=list)
    corpus_digest: str = ""

    def record(self, score: float, maximize: bool) -> bool:
        """Count a validation; True if it is the best so far."""
        improved = self.best_score is None or (score > self.best_score if maximize else score < self.best_score)
        self.validations_since_best = 0 if improved else self.validations_since_best + 1
        if improved:
            self.best_score = score
        return improved

    def out_of_patience(self, stage: Stage) -> bool:
        return 0 < stage.patience <= self.validations_since_best

    def out_of_updates(self, stage: Stage, num_updates: int) -> bool:
        return stage.max_updates is not None and num_updates - self.stage_start >= stage.max_updates
