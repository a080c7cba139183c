"""Which model translates each direction, and which of their languages a text is in."""

from collections.abc import Sequence

import numpy as np

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines
from fairseq_xlnmt.pages import language_name
from fairseq_xlnmt.runtime.model_folder import ModelFolder
from fairseq_xlnmt.runtime.translator import Translator
from fairseq_xlnmt.text.languages import normalize, same_language
from fairseq_xlnmt.text.placeholders import PLACEHOLDER

_DETECTION_CHARACTERS = 1000
# The log-probability of one character of a piece that a language's training text never had.
_UNSEEN_CHARACTER = -8.0


class _UnigramModel:
    """A language's piece frequencies in training. Ready-made detectors know few low-resource languages."""

    def __init__(self, folder: ModelFolder, language: str) -> None:
        self._codec = folder.pipeline.codec(language)
        entries = (line.split(" ") for line in read_lines(folder.path / f"dict.{language}.txt"))
        counts = {piece: int(count) for piece, count, *_ in entries if int(count) > 0}
        self._rarest = -np.log(sum(counts.values()) + 1)
        self._log_probability = dict(zip(counts, np.log(list(counts.values())) + self._rarest, strict=True))

    def log_probability(self, text: str) -> float:
        return sum(
            self._log_probability.get(piece, self._rarest + _UNSEEN_CHARACTER * len(piece))
            for piece in self._codec.pieces(text)
        )


class Catalogue:
    def __init__(self, translators: Sequence[Translator]) -> None:
        self.translators: dict[tuple[str, str], Translator] = {}
        self._unigrams: dict[str, _UnigramModel] = {}
        for translator in translators:
            for direction in translator.directions:
                if (other := self.translators.setdefault(direction, translator)) is not translator:
                    raise UserError(
                        f"{other.folder.path} and {translator.folder.path} both translate {'-'.join(direction)}, "
                        "and a request cannot choose between them; serve them on different ports"
                    )
                for language in direction:
                    if language not in self._unigrams:
                        self._unigrams[language] = _UnigramModel(translator.folder, language)
        self.languages = list(self._unigrams)

    def describe(self) -> list[dict[str, object]]:
        return [
            {"code": code, "name": language_name(code), "targets": [to for of, to in self.translators if of == code]}
            for code in self.languages
        ]

    def directions(self, source: str, target: str) -> dict[str, tuple[str, str]]:
        """The directions that a request may mean, by source language: one, unless the source is `auto`."""
        found = [
            direction
            for direction in self.translators
            if same_language(direction[1], target) and (source == "auto" or same_language(direction[0], source))
        ]
        if not found:
            served = ", ".join(map("-".join, self.translators))
            raise UserError(f"{source} to {target} is not supported; this server translates {served}")
        # `mn` and `mong` stand in for each other, unless there is a model for each.
        found.sort(key=lambda direction: (direction[0] != source, direction[1] != target))
        return {direction[0]: direction for direction in reversed(found if source == "auto" else found[:1])}

    def detect(self, text: str, candidates: Sequence[str]) -> list[tuple[str, float]]:
        """The candidates with their probabilities in per cent, the likeliest first."""
        sample = normalize(PLACEHOLDER.sub(" ", text.lstrip()[:_DETECTION_CHARACTERS]))
        scores = np.array([self._unigrams[language].log_probability(sample) for language in candidates])
        shares = 100 * np.exp(scores - np.logaddexp.reduce(scores))
        return sorted(zip(candidates, shares.round(1).tolist(), strict=True), key=lambda pair: -pair[1])
