"""Python refuses unhashable dataclass defaults, and fairseq's configs are each other's defaults.

Turning them into factories would not do, since fairseq reads `field.default`.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def hashable_configs() -> Iterator[None]:
    """Make the dataclasses that fairseq defines inside the block hash by identity."""
    stock = dataclasses.dataclass

    def dataclass(cls: Any = None, /, **options: Any) -> Any:
        if cls is None:
            return lambda cls: dataclass(cls, **options)
        cls = stock(cls, **options)
        if cls.__hash__ is None and cls.__module__.partition(".")[0] == "fairseq":
            cls.__hash__ = object.__hash__
        return cls

    dataclasses.dataclass = dataclass
    try:
        yield
    finally:
        dataclasses.dataclass = stock
