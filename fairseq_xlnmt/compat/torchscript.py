"""torch 2.16 has no `torch.jit.script`, with which fairseq decorates a few functions that also run unscripted."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def script_is_optional() -> Iterator[None]:
    if hasattr(torch.jit, "script"):
        yield
        return
    vars(torch.jit)["script"] = lambda function: function
    try:
        yield
    finally:
        del vars(torch.jit)["script"]
