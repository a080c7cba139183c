"""Translation with fairseq's own search: the reference for the fast engine, and the engine for a GPU."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import torch

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.runtime.weights import build_model, read_weights
from fairseq_xlnmt.text.codec import EOS
from fairseq_xlnmt.text.translation import Hypothesis

if TYPE_CHECKING:
    from fairseq_xlnmt.runtime.model_folder import ModelFolder

# A batch of long sentences holds fewer of them, so that memory does not depend on the text.
TOKENS_PER_SENTENCE = 64


def load_model(folder: "ModelFolder") -> tuple[Any, Any]:
    """The fairseq task and model of a model folder, in float32 on the CPU and in evaluation mode."""
    weights = read_weights(folder.checked("model.safetensors"))
    return build_model(folder.config["task"], folder.config["model"], folder.path, weights, origin=folder.path)


class FairseqEngine:
    """Searches with `models` as they are: one model, an ensemble, or a one-pass model and then its reranker."""

    def __init__(self, task: Any, models: Sequence[Any]) -> None:
        self.task = task
        self.models = list(models)

    @classmethod
    def load(cls, folders: "Sequence[ModelFolder]", threads: int | None = None) -> "FairseqEngine":
        """The engine of a model and, if there is a second folder, its reranker."""
        if threads is not None:
            torch.set_num_threads(threads)
        tasks, models = zip(*map(load_model, folders), strict=True)
        from fairseq_xlnmt.modules.one_pass_generator import is_one_pass

        if len(models) > 1 and list(map(is_one_pass, models)) != [True, False]:
            raise UserError("only a one-pass model takes a reranker, which must be autoregressive; drop the reranker")
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return cls(tasks[0], [model.to(device) for model in models])

    def search(
        self, sources: list[list[int]], direction: tuple[str, str], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        # Only unknown words need alignments, and attention that reports its weights is slower.
        align = self.task.pipeline.codec(direction[1]).has_unknowns
        arguments = Namespace(**asdict(options), print_alignment="hard" if align else None)
        generator = self.task.build_generator(self.models, arguments)
        results: list[list[Hypothesis]] = [[] for _ in sources]
        with torch.no_grad():
            for batch in _batches(sources, options.batch_size):
                found = self.task.generate(generator, self.models, [sources[index] for index in batch], direction)
                for index, hypotheses in zip(batch, found, strict=True):
                    best = hypotheses[: options.nbest]
                    results[index] = [to_hypothesis(hypothesis, len(sources[index]), align) for hypothesis in best]
        return results


def to_hypothesis(found: dict[str, Any], source_length: int, align: bool) -> Hypothesis:
    """Our form of one of fairseq's hypotheses."""
    ids = found["tokens"].tolist()
    if ids[-1:] == [EOS]:
        ids.pop()
    attention = found.get("attention")  # source x target
    alignment = None
    if align and source_length and attention is not None and attention.numel():
        alignment = attention[:source_length, : len(ids)].argmax(dim=0).tolist()
    return Hypothesis(ids, float(found["score"]), alignment)


def _batches(sources: list[list[int]], batch_size: int) -> Iterator[list[int]]:
    """Indices of sentences of similar length, the longest first."""
    order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    start = 0
    while start < len(order):
        longest = max(len(sources[order[start]]), TOKENS_PER_SENTENCE)
        size = max(1, batch_size * TOKENS_PER_SENTENCE // longest)
        yield order[start : start + size]
        start += size
