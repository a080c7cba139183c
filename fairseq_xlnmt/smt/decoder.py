"""Thot's phrase-based stack decoder, tokens in and tokens out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from thot.alignment import AlignmentModelType
from thot.translation import SmtDecoder, SmtModel

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.smt.tables import LANGUAGE_MODEL, MAX_PHRASE_TOKENS, TRANSLATION_MODEL, escape

# Thot's features in its own order: (first weight, least, greatest). The language model's sets the scale.
FEATURES = {
    "word_penalty": (-1.0, -6.0, 3.0),
    "language_model": (1.0, 1.0, 1.0),
    "target_phrase_length": (0.5, -1.0, 3.0),
    "source_jump": (0.5, 0.0, 3.0),
    "source_phrase_length": (0.5, 0.0, 3.0),
    "target_given_source": (1.0, 0.0, 3.0),
    "source_given_target": (1.0, 0.0, 3.0),
    "sentence_length": (0.5, 0.0, 3.0),
}
FIRST_WEIGHTS = [first for first, _, _ in FEATURES.values()]
STACK_SIZE = 5
OPTIONS_PER_PHRASE = 5
LOCAL_TRANSLATION_AND_DISTORTION = 6  # Thot's number for its estimate of the cost of the uncovered words


@dataclass(frozen=True)
class Candidate:
    tokens: list[str]  # a source token that the phrase table lacks is copied
    features: Sequence[float]  # unweighted


class PhraseDecoder:
    def __init__(self, folder: Path, max_jump: int) -> None:
        self.model = model = SmtModel(AlignmentModelType.INCR_IBM1)
        if not (
            model.load_translation_model(str(folder / TRANSLATION_MODEL))
            and model.load_language_model(str(folder / LANGUAGE_MODEL))
        ):
            raise UserError(f"the tables in {folder} are damaged; run `xlnmt smt train` again")
        model.non_monotonicity, model.w, model.a, model.e = max_jump, OPTIONS_PER_PHRASE, MAX_PHRASE_TOKENS, 2
        model.heuristic = LOCAL_TRANSLATION_AND_DISTORTION

    def search(self, sources: Sequence[list[str]], weights: Sequence[float], nbest: int = 1) -> list[list[Candidate]]:
        self.model.weights = weights
        decoder = SmtDecoder(self.model)  # takes a copy of the weights
        decoder.s, decoder.is_breadth_first = STACK_SIZE, True
        found = decoder.translate_n_batch([" ".join(escape(source)) for source in sources], nbest)
        return [
            [Candidate([unquote(word[1:]) for word in result.target], result.score_components) for result in results]
            or [Candidate(source, [0.0] * len(FEATURES))]
            for source, results in zip(sources, found, strict=True)
        ]
