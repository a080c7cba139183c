"""Training sentences, from which export learns the shortlist and the ranges of activations."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from fairseq.data.data_utils import load_indexed_dataset

from fairseq_xlnmt.corpus.data_folder import Direction, file_stem

Sentences = list[list[int]]


def sample_pairs(data: Path, direction: Direction, most_cost: float) -> tuple[Sentences, Sentences]:
    """Sources and targets without EOS, spread evenly over the lengths.

    A pair costs the product of its two lengths, and the sample about `most_cost` at most.
    """
    sides = [_side(data, direction, language) for language in direction]
    costs = sides[0].sizes.astype(np.int64) * sides[1].sizes
    every = math.ceil(costs.sum() / most_cost)
    rows = np.argsort(costs, kind="stable")[min(every, len(costs)) // 2 :: every].tolist()
    sources, targets = ([side[row].tolist()[:-1] for row in rows] for side in sides)
    return sources, targets


def target_words(data: Path, direction: Direction, size: int) -> np.ndarray:
    """A mask of the vocabulary, True for each word that any training target has."""
    side = _side(data, direction, direction[1])
    ids = np.memmap(f"{side._path}.bin", side._index.dtype, mode="r")  # reading sentence by sentence takes minutes
    used = np.zeros(size, dtype=bool)
    used[ids] = True
    return used


def _side(data: Path, direction: Direction, language: str) -> Any:
    return load_indexed_dataset(str(data / file_stem("train", direction, language)), dataset_impl="mmap")
