from collections import Counter

import numpy as np
import pytest
import torch
from fairseq.data import LanguagePairDataset

from fairseq_xlnmt.data.multilingual_dataset import SampledMultilingualDataset

SIZES, TAGS = (3200, 400, 50), [(0, 1), (1, 0), (0, 2)]


@pytest.fixture
def dataset(toy):
    def direction(size, token):
        rows, lengths = [torch.tensor([token, 2])] * size, [2] * size
        return LanguagePairDataset(rows, lengths, toy.task.source_dictionary, rows, lengths)

    return SampledMultilingualDataset([direction(size, 4 + index) for index, size in enumerate(SIZES)], TAGS)


def draw(dataset, epoch=1, size=1):
    dataset.set_epoch(epoch)
    return dataset.batch_by_size(np.arange(len(dataset)), max_sentences=size)


def shares(dataset, batches):
    counts = Counter(dataset[batch[0]]["direction"] for batch in batches)
    return [counts[direction] / len(batches) for direction in range(len(SIZES))]


@pytest.mark.parametrize(("temperature", "weights"), [(1, SIZES), (3, (4, 2, 1)), (np.inf, (1, 1, 1))])
def test_directions_come_in_proportion_to_a_root_of_their_size(dataset, temperature, weights):
    dataset.temperature_at = lambda batches_seen: temperature
    assert shares(dataset, draw(dataset)) == pytest.approx(np.divide(weights, sum(weights)), abs=0.025)


def test_the_temperature_can_change_inside_a_later_epoch(dataset):
    dataset.temperature_at = lambda batches_seen: np.inf if batches_seen < 1.5 * sum(SIZES) else 1
    batches = draw(dataset, epoch=2)
    assert shares(dataset, batches[:1825])[0] == pytest.approx(1 / 3, abs=0.04)
    assert shares(dataset, batches[1825:])[0] == pytest.approx(3200 / 3650, abs=0.04)


def test_a_batch_holds_one_direction_and_its_tags(dataset):
    for indices in draw(dataset, size=64):
        net_input = dataset.collater([dataset[index] for index in indices])["net_input"]
        (token,) = set(net_input["src_tokens"][:, 0].tolist())
        assert set(zip(net_input["src_lang"].tolist(), net_input["tgt_lang"].tolist(), strict=True)) == {
            TAGS[token - 4]
        }


def test_an_epoch_depends_on_its_number_and_not_on_earlier_draws(dataset):
    second, first, again = (np.concatenate(draw(dataset, epoch, size=50)).tolist() for epoch in (2, 1, 2))
    assert second == again != first
