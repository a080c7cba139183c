"""Edits that leave the rest of a file as it is."""

from collections.abc import Iterable
from typing import AnyStr


def splice(original: AnyStr, edits: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    """Replace each span (start, end) by its new content. The spans do not overlap."""
    parts: list[AnyStr] = []
    position = 0
    for start, end, content in sorted(edits):
        parts += [original[position:start], content]
        position = end
    parts.append(original[position:])
    return original[:0].join(parts)
