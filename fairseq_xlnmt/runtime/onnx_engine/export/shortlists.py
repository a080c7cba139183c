"""Learn from the training data which target words each source token calls for."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from fairseq.data.data_utils import load_indexed_dataset

from fairseq_xlnmt.corpus.data_folder import Direction, file_stem
from fairseq_xlnmt.text.codec import BYTES, RESERVED, WORD_START

# Below this, scoring every word costs about as much as choosing some.
SMALLEST_VOCABULARY = 2000
FREQUENT_WORDS = 300  # allowed in every sentence
WORDS_PER_TOKEN = 50
# These bound time and memory on a large corpus.
MOST_SENTENCES = 300_000
PAIRS_AT_ONCE = 5_000_000


def learn_shortlist(
    data: Path, directions: list[Direction], source_symbols: list[str], target_symbols: list[str]
) -> dict[str, np.ndarray]:
    """The tables that `Shortlist` reads. A target language pools all the directions that lead to it."""
    size = len(target_symbols)
    copies = np.fromiter(_copies(source_symbols, target_symbols), dtype=np.int64)
    special = np.isin(target_symbols, [*RESERVED, *BYTES])
    tables = {}
    for language in sorted({target for _, target in directions}):
        sources, targets = _sentences(data, [direction for direction in directions if direction[1] == language])
        source_counts = np.bincount(np.concatenate(sources), minlength=len(source_symbols))
        target_counts = np.bincount(np.concatenate(targets), minlength=size)
        always = special.copy()
        always[np.argsort(-target_counts, kind="stable")[:FREQUENT_WORDS]] = True

        pairs, together = _count_pairs(sources, [target[~always[target]] for target in targets], size)
        tokens, words = np.divmod(pairs, size)
        dice = together / (source_counts[tokens] + target_counts[words])
        order = np.lexsort((-dice, tokens))
        ranks = np.arange(len(order)) - np.searchsorted(tokens, tokens)
        chosen = np.union1d(pairs[order[ranks < WORDS_PER_TOKEN]], copies[~always[copies % size]])

        tables[f"{language}.always"] = always
        tables[f"{language}.words"] = (chosen % size).astype(np.min_scalar_type(size))
        tables[f"{language}.starts"] = np.searchsorted(chosen, np.arange(len(source_symbols) + 1) * size)
    return tables


def _copies(source_symbols: list[str], target_symbols: list[str]) -> Iterator[int]:
    """Each `token * vocabulary + word` whose word spells all or part of its token, after a space or not."""
    spelling: dict[str, list[int]] = {}
    for word, symbol in enumerate(target_symbols):
        spelling.setdefault(symbol.removeprefix(WORD_START), []).append(word)
    beginnings = {text[:end] for text in spelling for end in range(1, len(text) + 1)}
    for token, symbol in enumerate(source_symbols):
        for start in range(len(symbol)):
            end = start + 1
            while end <= len(symbol) and (part := symbol[start:end]) in beginnings:
                yield from (token * len(target_symbols) + word for word in spelling.get(part, ()))
                end += 1


def _sentences(data: Path, directions: list[Direction]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The distinct tokens of training sources and of their targets."""
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for direction in directions:
        for side, language in zip(sides, direction, strict=True):
            dataset = load_indexed_dataset(str(data / file_stem("train", direction, language)), dataset_impl="mmap")
            every = len(dataset) * len(directions) // MOST_SENTENCES + 1
            side += [np.fromiter(set(dataset[row].tolist()), np.int64) for row in range(0, len(dataset), every)]
    return sides


def _count_pairs(
    sources: Sequence[np.ndarray], targets: Sequence[np.ndarray], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Every `token * size + word` that some sentence pair holds, in order, and the number of those that do."""
    pairs, counts = np.empty(0, dtype=np.int64), np.empty(0)
    waiting, num_waiting = [], 0
    for row, (source, target) in enumerate(zip(sources, targets, strict=True), start=1):
        waiting.append((source[:, None] * size + target).ravel())
        num_waiting += len(waiting[-1])
        if num_waiting >= max(PAIRS_AT_ONCE, len(pairs)) or row == len(sources):
            new_pairs, new_counts = np.unique(np.concatenate(waiting), return_counts=True)
            pairs, places = np.unique(np.concatenate([pairs, new_pairs]), return_inverse=True)
            counts = np.bincount(places, np.concatenate([counts, new_counts]))
            waiting, num_waiting = [], 0
    return pairs, counts
