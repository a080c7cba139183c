"""Reading a fairseq checkpoint, which may be a stranger's, without running any of its code."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

import fairseq_xlnmt
from fairseq_xlnmt.compat.safe_loading import map_checkpoint
from fairseq_xlnmt.compat.untrusted_settings import harmless
from fairseq_xlnmt.errors import UserError

# A model's settings are a copy of the whole command line; these groups of it concern training alone.
_TRAINING_GROUPS = (
    *("common", "common_eval", "distributed_training", "dataset", "optimization", "checkpoint", "bmuf", "ema"),
    *("generation", "eval_lm", "interactive", "optimizer", "lr_scheduler"),
)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    path: Path
    data: Path  # the data folder, as it was typed for training
    task: dict[str, Any]
    model: dict[str, Any]
    weights: dict[str, torch.Tensor]  # the moving average, if training kept one
    averaged: bool
    updates: int

    @classmethod
    def read(cls, run_or_checkpoint: Path) -> "Checkpoint":
        path = _best_of(run_or_checkpoint) if run_or_checkpoint.is_dir() else run_or_checkpoint
        path.stat()
        fairseq_xlnmt.register()  # allows the few classes that fairseq pickles
        try:
            return cls._from_state(path, map_checkpoint(path))
        except (RuntimeError, LookupError, TypeError, ValueError, AttributeError, EOFError, OSError) as error:
            raise UserError(f"{path} is damaged or is not a fairseq checkpoint; choose another checkpoint") from error

    @classmethod
    def _from_state(cls, path: Path, state: dict[str, Any]) -> "Checkpoint":
        groups = {name: vars(group) if isinstance(group, Namespace) else group for name, group in state["cfg"].items()}
        own_groups = [state["cfg"].get(name) for name in _TRAINING_GROUPS]
        training = {key for group in own_groups if isinstance(group, dict) for key in group} - {"_name"}
        task = harmless(groups["task"])
        if task["_name"] == "translation":  # ours reads the same data, and knows the text pipeline
            task |= {"_name": "progressive_unfreeze", "left_pad_source": False}
        average = state["extra_state"].get("ema")
        return cls(
            path=path,
            data=Path(groups["task"]["data"]),
            task=task,
            model=harmless({key: value for key, value in groups["model"].items() if key not in training}),
            weights=dict(average or state["model"]),
            averaged=bool(average),
            updates=int(state["optimizer_history"][-1]["num_updates"]),
        )


def _best_of(run: Path) -> Path:
    for name in ("checkpoint_best.pt", "checkpoint_last.pt"):
        if (run / name).exists():
            return run / name
    raise UserError(f"{run} holds no checkpoint_best.pt or checkpoint_last.pt; name a run's folder or a checkpoint")
