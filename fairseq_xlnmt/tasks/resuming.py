"""The checks that stand between an existing run folder and more training in it."""

import hashlib
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf

from fairseq_xlnmt.compat.safe_loading import map_checkpoint
from fairseq_xlnmt.errors import UserError

PREVIOUS = "checkpoint_previous.pt"

# Beside the settings of the task, model, criterion and optimiser, these decide what a resumed run would learn.
GENERAL_SETTINGS = {
    "common": ("seed",),
    "dataset": ("max_tokens", "batch_size"),
    "optimization": ("lr", "update_freq", "clip_norm"),
    "checkpoint": ("best_checkpoint_metric",),
}
# Where things are, how long to go on and how fast may all change.
FREE_SETTINGS = {"data", "from_model", "pretrained_encoder", "max_update", "max_epoch", "precision", "state_cache_gb"}
FREE_SETTINGS |= {"default_beam", "eval_bleu", "frozen_updates", "pretrained_config"}


# The system lets go when the process ends; a program that goes on after training closes this.
run_locks = ExitStack()


def lock_run(folder: Path) -> None:
    try:
        run_locks.enter_context(FileLock(folder / ".training.lock", blocking=False))
    except Timeout:
        raise UserError(f"another run is training in {folder}; wait for it, or choose another folder") from None


def digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A damaged file is named, with the newest good one beside it."""
    if not _is_intact(path):
        others = [path.with_name(name) for name in (PREVIOUS, "checkpoint_best.pt")]
        good = max(filter(_is_intact, others), key=lambda other: other.stat().st_mtime, default=None)
        fix = f"to resume from the last good one, run: cp {good} {path}" if good else "delete it to start again"
        raise UserError(f"{path} is damaged; {fix}")
    return map_checkpoint(path)


def _is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
        return False


def refuse_changed_settings(saved: dict[str, Any], current: DictConfig, folder: Path) -> None:
    old, new = _deciding_settings(saved), _deciding_settings(OmegaConf.to_container(current, enum_to_str=True))
    changed = [name for name in old if name in new and old[name] != new[name]]
    if changed:
        clashes = ", ".join(
            f"--{name.replace('_', '-')} was {old[name]} and is now {new[name]}" for name in changed[:4]
        )
        raise UserError(f"{folder} was started with other options ({clashes}); use those, or train in a new folder")


def _deciding_settings(cfg: Any) -> dict[str, Any]:
    groups = {name: group if isinstance(group, dict) else getattr(group, "__dict__", {}) for name, group in cfg.items()}
    # A model's settings are the whole command line, so its own are those that no other group has.
    elsewhere = {key for name, group in groups.items() if name != "model" for key in group}
    settings = {key: value for key, value in groups["model"].items() if key not in elsewhere}
    for name in ("task", "criterion", "optimizer", "lr_scheduler"):
        settings |= {**groups[name], name: groups[name].get("_name")}
    settings |= {key: groups[name][key] for name, keys in GENERAL_SETTINGS.items() for key in keys}
    return {key: value for key, value in settings.items() if key not in FREE_SETTINGS and not key.startswith("_")}
