"""A trained phrase-based system: a folder of Thot's tables, the text pipeline and the tuned weights."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json
from fairseq_xlnmt.smt.decoder import FEATURES, PhraseDecoder
from fairseq_xlnmt.text.codec import RESERVED, Codec
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.translation import Hypothesis, translate_lines

CONFIG = "smt.json"
FORMAT_VERSION = 1


class _OpenVocabulary(Codec):
    """Another codec's pieces, numbered as they come: a phrase table needs no cap, and copies the words it lacks."""

    def __init__(self, segmenter: Codec) -> None:
        self.segmenter, self.symbols = segmenter, list(RESERVED)

    def number(self, pieces: Iterable[str]) -> list[int]:
        ids = []
        for piece in pieces:
            ids.append(self.index.setdefault(piece, len(self.symbols)))
            if ids[-1] == len(self.symbols):
                self.symbols.append(piece)
        return ids

    def encode(self, line: str) -> list[int]:
        return self.number(self.segmenter.pieces(line))

    def save(self, folder: Path) -> NoReturn:
        raise TypeError("an open vocabulary lasts for one call")

    @classmethod
    def load(cls, folder: Path) -> NoReturn:
        raise TypeError("an open vocabulary lasts for one call")


class PhraseSystem:
    def __init__(self, folder: Path) -> None:
        if not (folder / CONFIG).is_file():
            raise UserError(f"{folder} is not a phrase-based system; make one with `xlnmt smt train`")
        config = read_json(folder / CONFIG)
        try:
            if config["format_version"] > FORMAT_VERSION:
                raise UserError(f"{folder} has format version {config['format_version']}; upgrade fairseq_xlnmt")
            self.weights = [float(config["weights"][feature]) for feature in FEATURES]
            self.decoder = PhraseDecoder(folder, config["max_jump"])
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{folder / CONFIG} is damaged ({error!r:.200}); run `xlnmt smt train` again") from error
        self.pipeline = Pipeline.load(folder / "pipeline")
        self.direction = self.pipeline.direction()

    def translate(self, lines: Iterable[str]) -> list[str]:
        """Blank lines, long lines and placeholders are treated as for the networks."""
        codecs = {language: _OpenVocabulary(self.pipeline.codec(language)) for language in self.direction}
        source, target = codecs.values()

        def search(sources: list[list[int]]) -> list[list[Hypothesis]]:
            found = self.decoder.search([[source.symbols[index] for index in ids] for ids in sources], self.weights)
            return [[Hypothesis(target.number(best.tokens), score=0.0)] for best, *_ in found]

        pipeline = replace(self.pipeline, codecs=dict(codecs))
        return [best.text for (best,) in translate_lines(lines, pipeline, self.direction, search)]
