"""Edits that leave the rest of a file as it is."""

from collections.abc import Iterable


def splice[Text: (bytes, str)](original: Text, edits: Iterable[tuple[int, int, Text]]) -> Text:
    """Replace each span (start, end) by its new content. The spans do not overlap."""
    parts: list[Text] = []
    position = 0
    for start, end, content in sorted(edits):
        parts += [original[position:start], content]
        position = end
    parts.append(original[position:])
    return original[:0].join(parts)
