"""Learn from the training data which target words each source token calls for."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairseq_xlnmt.corpus.data_folder import Direction
from fairseq_xlnmt.runtime.onnx_engine.export.samples import Sentences, sample_pairs, target_words
from fairseq_xlnmt.text.codec import RESERVED, WORD_START

# Below this, scoring every word costs no more than choosing some.
SMALLEST_VOCABULARY = 5000
FREQUENT_WORDS = 500  # allowed in every sentence
LEAST_LIKELIHOOD = 0.003
FAMILIAR_SHARE = 0.95  # of the training sentences
ALIGNMENT_PASSES = 2  # more would make the lists of rare tokens too sure of themselves
SAMPLE_COST = 25_000_000  # about 100,000 sentence pairs, which take a few seconds and a gigabyte


def learn_shortlist(
    data: Path, directions: list[Direction], source_symbols: list[str], target_symbols: list[str]
) -> dict[str, np.ndarray]:
    """The tables that `Shortlist` reads. A target language pools all the directions that lead to it."""
    size = len(target_symbols)
    copies = np.fromiter(_copies(source_symbols, target_symbols), dtype=np.int64)
    special = np.isin(target_symbols, RESERVED)
    tables: dict[str, np.ndarray] = {}
    for language in sorted({target for _, target in directions}):
        leading = [direction for direction in directions if direction[1] == language]
        samples = [sample_pairs(data, direction, SAMPLE_COST / len(directions)) for direction in leading]
        pairs = [pair for sample in samples for pair in zip(*sample, strict=True) if all(pair)]
        sources, targets = map(list, zip(*pairs, strict=True))
        counts = np.bincount(np.concatenate(targets), minlength=size)
        always = special.copy()
        always[np.argsort(-counts, kind="stable")[:FREQUENT_WORDS]] = True
        chosen = np.union1d(_translations(sources, targets, size), copies)
        chosen = chosen[~always[chosen % size]]
        tables[f"{language}.always"] = always
        tables[f"{language}.seen"] = always | np.any([target_words(data, each, size) for each in leading], axis=0)
        tables[f"{language}.rarity"] = _rarity(sources, len(source_symbols))
        tables[f"{language}.words"] = (chosen % size).astype(np.min_scalar_type(size))
        tables[f"{language}.starts"] = np.searchsorted(chosen, np.arange(len(source_symbols) + 1) * size)
    return tables


def _rarity(sources: Sentences, size: int) -> np.ndarray:
    tokens, lengths = np.concatenate(sources), np.array([len(source) for source in sources])
    rarity = 1 / (1 + np.bincount(tokens, minlength=size))
    sums = np.add.reduceat(rarity[tokens], lengths.cumsum() - lengths)
    return (rarity / np.quantile(sums, FAMILIAR_SHARE)).astype(np.float32)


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


def _translations(sources: Sentences, targets: Sentences, size: int) -> np.ndarray:
    """Each `token * size + word` that IBM Model 1 finds likely enough."""
    # One entry for each target word of the corpus with each token of its source, those of a word side by side.
    entries = [
        np.add.outer(target, np.multiply(source, size)).ravel() for source, target in zip(sources, targets, strict=True)
    ]
    runs = np.repeat([len(source) for source in sources], [len(target) for target in targets])
    pairs, entry_pairs = np.unique(np.concatenate(entries), return_inverse=True)
    tokens, likelihood = pairs // size, np.ones(len(pairs))
    for _ in range(ALIGNMENT_PASSES):
        shares = likelihood[entry_pairs]
        shares /= np.add.reduceat(shares, runs.cumsum() - runs).repeat(runs)
        counts = np.bincount(entry_pairs, shares)
        likelihood = counts / np.bincount(tokens, counts)[tokens]
    return pairs[likelihood >= LEAST_LIKELIHOOD]
