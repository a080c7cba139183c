"""When the loss diverges, fairseq looks for the layer with backward hooks that crash on today's torch."""

import functools

from fairseq import trainer


def apply() -> None:
    trainer.NanDetector = functools.partial(trainer.NanDetector, backward=False)
