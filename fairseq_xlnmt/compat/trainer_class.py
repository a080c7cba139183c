"""Let a task bring its own subclass of `Trainer`, which fairseq-train would otherwise not ask for."""

import sys
from collections.abc import Callable
from typing import Any

from fairseq.trainer import Trainer


def apply() -> None:
    def new(cls: type, cfg: Any, task: Any, *_: Any, **__: Any) -> Trainer:
        return object.__new__(getattr(task, "trainer_class", cls) if cls is Trainer else cls)

    Trainer.__new__ = staticmethod(new)


def stop_early_when(condition: Callable[[], bool]) -> None:
    """Replace fairseq-train's own patience, which knows nothing of stages and starts again on resuming."""
    for name in ("fairseq_cli.train", "__main__", "__mp_main__"):  # by script, by `python -m`, by spawning
        if hasattr(sys.modules.get(name), "should_stop_early"):
            sys.modules[name].should_stop_early = lambda cfg, score: condition()  # type: ignore[attr-defined]
