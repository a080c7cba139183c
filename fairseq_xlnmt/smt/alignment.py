"""Word alignment: Thot's eflomal in both directions, joined by grow-diag-final-and."""

import random
from collections.abc import Iterator, Sequence
from itertools import starmap

import numpy as np
from thot import alignment as thot

from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.placeholders import mask_pair

TokenPair = tuple[list[str], list[str]]

# The paper's limit. Aligning costs the product of the lengths, and long pairs add little.
MAX_TOKENS = 175


def training_pairs(data: DataFolder, max_pairs: int | None = None) -> list[TokenPair]:
    """The training text as surface pieces, with no vocabulary cap. `max_pairs` draws a fixed random subset."""
    direction = data.directions[0]
    source_codec, target_codec = map(Pipeline.load(data.pipeline_path).codec, direction)
    texts = list(zip(data.sources("train", direction), data.references("train", direction)[0], strict=True))
    if max_pairs is not None and max_pairs < len(texts):
        texts = random.Random(1).sample(texts, max_pairs)
    pairs = ((source_codec.pieces(source), target_codec.pieces(target)) for source, target in starmap(mask_pair, texts))
    return [pair for pair in pairs if all(0 < len(side) <= MAX_TOKENS for side in pair)]


def reverse(pairs: Sequence[TokenPair]) -> list[TokenPair]:
    return [(target, source) for source, target in pairs]


def fit(model: thot.AlignmentModel, pairs: Sequence[TokenPair], passes: int) -> thot.AlignmentModel:
    for source, target in pairs:
        model.add_sentence_pair(source, target)
    model.start_training()
    for _ in range(passes):
        model.train()
    model.end_training()
    return model


def align(pairs: Sequence[TokenPair]) -> Iterator[np.ndarray]:
    """For each pair, a (source, target) matrix that is True where two tokens are linked."""
    models = _sample(pairs), _sample(reverse(pairs))
    both = thot.SymmetrizedAlignmentModel(*models)
    both.heuristic = thot.SymmetrizationHeuristic.GROW_DIAG_FINAL_AND
    for index in range(len(pairs)):
        yield both.get_training_alignment(index)[1].to_numpy()


def _sample(pairs: Sequence[TokenPair]) -> thot.AlignmentModel:
    model = thot.EflomalAlignmentModel()
    model.num_samplers, model.deterministic, model.emit_training_alignments = 1, True, True
    # Like eflomal itself, give a smaller corpus more sweeps.
    sweeps = round(min(32, max(2, 1000 / len(pairs) ** 0.5)))
    model.set_iterations(ibm1=sweeps, hmm=sweeps, fertility=2 * sweeps)
    return fit(model, pairs, 4 * sweeps)
