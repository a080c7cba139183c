"""Untrained models and hand-made batches: three or more languages with ten pieces each."""

from argparse import Namespace
from types import SimpleNamespace

import pytest
import torch

import fairseq_xlnmt

fairseq_xlnmt.register()

from fairseq import models  # noqa: E402
from fairseq.data import Dictionary, data_utils  # noqa: E402

from fairseq_xlnmt.criterions.glancing import GlancingConfig, GlancingCriterion  # noqa: E402
from fairseq_xlnmt.modules.attention import use_lean_layers  # noqa: E402


class Toy:
    """Language i owns ids 4 + 10 i to 13 + 10 i. A run is 100 updates long."""

    def __init__(self, languages=("de", "en", "fr", "ms", "zh")):
        dictionary = Dictionary()
        counts = torch.zeros(len(languages), 4 + 10 * len(languages))
        for index, language in enumerate(languages):
            for digit in range(10):
                counts[index, dictionary.add_symbol(f"{language}{digit}")] = 1
        self.task = SimpleNamespace(
            languages=list(languages),
            source_dictionary=dictionary,
            target_dictionary=dictionary,
            piece_counts=lambda: counts,
            progress=lambda num_updates: num_updates / 100,
        )

    def model(self, arch="switch_glat", **settings):
        torch.manual_seed(0)
        sizes = {"encoder_embed_dim": 16, "encoder_ffn_embed_dim": 32, "max_target_positions": 64, "dropout": 0.25}
        sizes |= {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
        model = models.build_model(Namespace(arch=arch, **sizes | settings), self.task)
        use_lean_layers(model)
        return model.eval()

    def criterion(self, **settings):
        return GlancingCriterion(self.task, GlancingConfig(**settings))

    def batch(self, source_lengths=(9, 4, 6), target_lengths=(10, 12, 5), seed=0):
        """From language 0 to language 1. The lengths leave EOS out."""
        generator = torch.Generator().manual_seed(seed)

        def side(lengths, first):
            rows = [torch.randint(first, first + 10, (length,), generator=generator).tolist() for length in lengths]
            return data_utils.collate_tokens([torch.tensor([*row, 2]) for row in rows], pad_idx=1)

        size = len(source_lengths)
        net_input = {"src_tokens": side(source_lengths, 4), "src_lengths": torch.tensor(source_lengths) + 1}
        net_input |= {"src_lang": torch.full((size,), 0), "tgt_lang": torch.full((size,), 1)}
        target = side(target_lengths, 14)
        return {"net_input": net_input, "target": target, "ntokens": int(target.ne(1).sum()), "nsentences": size}


@pytest.fixture
def toy():
    return Toy()


@pytest.fixture
def bilingual_toy():
    return Toy(("de", "en"))


@pytest.fixture(params=[False, True], ids=["lengths", "ctc"])
def model(toy, request):
    return toy.model(ctc=request.param)


@pytest.fixture
def record(monkeypatch):
    """Make a method note down its arguments and results, in the list that is returned."""

    def start(owner, name):
        calls, method = [], getattr(owner, name)

        def recording(*args, **kwargs):
            calls.append(SimpleNamespace(args=args, result=method(*args, **kwargs)))
            return calls[-1].result

        monkeypatch.setattr(owner, name, recording)
        return calls

    return start
