"""The pairs of several directions as one dataset, in batches of one direction each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from fairseq.data import ConcatDataset, FairseqDataset
from torch import Tensor


def direction_probabilities(sizes: np.ndarray, temperature: float) -> np.ndarray:
    """Proportional to size ** (1 / temperature): 1 follows the sizes, and infinity is uniform."""
    weights = np.where(sizes > 0, (sizes / sizes.max()) ** (1 / temperature), 0)
    return weights / weights.sum()


def tag_inputs(src_tokens: Tensor, tags: tuple[int, int]) -> dict[str, Tensor]:
    size = (len(src_tokens),)
    return {"src_lang": src_tokens.new_full(size, tags[0]), "tgt_lang": src_tokens.new_full(size, tags[1])}


class MultilingualDataset(ConcatDataset):
    """`datasets` hold a direction each, and `tags` their source and target languages."""

    def __init__(self, datasets: Sequence[FairseqDataset], tags: Sequence[tuple[int, int]]) -> None:
        super().__init__(list(datasets))
        self.tags = list(tags)
        self.starts = [0, *self.cumulative_sizes[:-1]]

    def __getitem__(self, index: int) -> dict[str, Any]:
        direction, inner = self._get_dataset_and_sample_index(index)
        return {**self.datasets[direction][inner], "direction": direction}

    def collater(self, samples: list[dict[str, Any]], **options: Any) -> dict[str, Any]:
        if not samples:  # fairseq evens out the workers' shares with empty batches
            return {}
        direction = samples[0]["direction"]
        batch = self.datasets[direction].collater(samples, **options)
        batch["net_input"] |= tag_inputs(batch["net_input"]["src_tokens"], self.tags[direction])
        return batch

    def ordered_indices(self) -> np.ndarray:
        parts = zip(self.datasets, self.starts, strict=True)
        return np.concatenate([start + dataset.ordered_indices() for dataset, start in parts])

    def filter_indices_by_size(self, indices: np.ndarray, max_sizes: Any) -> tuple[np.ndarray, list[int]]:
        kept, ignored = [], []
        for dataset, start, own in self._by_direction(indices):
            fitting, too_long = dataset.filter_indices_by_size(own, max_sizes)
            kept.append(start + fitting)
            ignored += [start + index for index in too_long]
        return np.concatenate(kept), ignored

    def batch_by_size(self, indices: np.ndarray, **limits: Any) -> list[np.ndarray]:
        return [batch for batches in self._batches_by_direction(indices, limits) for batch in batches]

    def _batches_by_direction(self, indices: np.ndarray, limits: dict[str, Any]) -> list[list[np.ndarray]]:
        return [
            [start + np.asarray(batch) for batch in dataset.batch_by_size(own, **limits)]
            for dataset, start, own in self._by_direction(indices)
        ]

    def _by_direction(self, indices: np.ndarray) -> list[tuple[Any, int, np.ndarray]]:
        return [
            (dataset, start, indices[(start <= indices) & (indices < start + len(dataset))] - start)
            for dataset, start in zip(self.datasets, self.starts, strict=True)
        ]


class SampledMultilingualDataset(MultilingualDataset):
    """For training. An epoch has as many batches as one pass over all the data, and each draws its direction.

    The draws depend on the seed and the epoch alone, so a resumed run sees what an unbroken one would.
    """

    def __init__(self, datasets: Sequence[FairseqDataset], tags: Sequence[tuple[int, int]]) -> None:
        super().__init__(datasets, tags)
        self.epoch, self.seed = 1, 1
        self.temperature_at: Callable[[int], float] = lambda batches_seen: 1.0

    @property
    def can_reuse_epoch_itr_across_epochs(self) -> bool:
        return False

    def __getstate__(self) -> dict[str, Any]:
        """Data-loading workers only collate, and could not unpickle the schedule."""
        return vars(self) | {"temperature_at": None}

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def batch_by_size(self, indices: np.ndarray, **limits: Any) -> list[np.ndarray]:
        """This epoch's batches, in the order of training."""
        pools = self._batches_by_direction(indices, limits)
        sizes = np.array([sum(map(len, pool)) for pool in pools])
        num_batches = sum(map(len, pools))
        generator = np.random.default_rng([self.seed, self.epoch])
        waiting: list[list[int]] = [[] for _ in pools]
        batches = []
        for seen in range((self.epoch - 1) * num_batches, self.epoch * num_batches):
            direction = generator.choice(len(pools), p=direction_probabilities(sizes, self.temperature_at(seen)))
            if not waiting[direction]:  # no batch comes twice before all of its direction have come once
                waiting[direction] = generator.permutation(len(pools[direction])).tolist()
            batches.append(pools[direction][waiting[direction].pop()])
        return batches
