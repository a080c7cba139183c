"""The one object that turns raw lines into ids and back, from `prepare` to the server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, write_json
from fairseq_xlnmt.text.codec import BACKTRANSLATED, BOS, EOS, PAD, UNK, Codec, tag_backtranslated
from fairseq_xlnmt.text.encoder_codec import EncoderCodec
from fairseq_xlnmt.text.languages import same_language
from fairseq_xlnmt.text.pretrained import PretrainedVocabulary
from fairseq_xlnmt.text.sentencepiece_codec import SentencePieceCodec
from fairseq_xlnmt.text.word_codec import WordCodec

__all__ = [
    "BACKTRANSLATED",
    "BOS",
    "EOS",
    "PAD",
    "UNK",
    "Codec",
    "Pipeline",
    "PretrainedVocabulary",
    "tag_backtranslated",
]

FORMAT_VERSION = 1
_KINDS: dict[str, type[Codec]] = {codec.kind: codec for codec in (SentencePieceCodec, EncoderCodec, WordCodec)}


@dataclass
class Pipeline:
    directions: list[tuple[str, str]]
    codecs: dict[str, Codec]  # languages that share a vocabulary share the object
    usual_lengths: dict[str, int]  # by language, the number of tokens that 99% of the training lines stay within

    @property
    def languages(self) -> list[str]:
        """In sorted order; a language's position is its tag id."""
        return sorted(self.codecs)

    @property
    def encoder(self) -> PretrainedVocabulary | None:
        return next((codec.vocabulary for codec in self.codecs.values() if isinstance(codec, EncoderCodec)), None)

    def codec(self, language: str) -> Codec:
        for known in sorted(self.codecs, key=lambda known: known != language):
            if same_language(known, language):
                return self.codecs[known]
        raise UserError(f"there is no vocabulary for {language!r}; the languages are {', '.join(self.languages)}")

    def direction(self, src: str | None = None, tgt: str | None = None) -> tuple[str, str]:
        """The one direction that fits. A language may be left out where the rest decides."""
        # Exact names come first, since `mn` and `mong` can be two sides of one model.
        for matches in (str.__eq__, same_language):
            found = [
                (source, target)
                for source, target in self.directions
                if matches(source, src or source) and matches(target, tgt or target)
            ]
            if len(found) == 1:
                return found[0]
        known = ", ".join(map("-".join, self.directions))
        if found:
            raise UserError(f"this model translates {known}; choose one direction with --src and --tgt")
        raise UserError(f"this model does not translate {src or 'anything'} to {tgt or 'anything'}; it has {known}")

    def save(self, folder: Path, *, portable: bool = False) -> None:
        """Write plain files. A `portable` copy, for a model folder, names a local encoder without its path."""
        vocabularies = []
        for number, codec in enumerate(dict.fromkeys(self.codecs.values())):
            (folder / str(number)).mkdir(parents=True, exist_ok=True)
            (codec.without_path() if portable and isinstance(codec, EncoderCodec) else codec).save(folder / str(number))
            languages = [language for language in self.languages if self.codecs[language] is codec]
            vocabularies.append({"kind": codec.kind, "languages": languages})
        settings = {"directions": self.directions, "vocabularies": vocabularies, "usual_lengths": self.usual_lengths}
        write_json(folder / "pipeline.json", {"format_version": FORMAT_VERSION, **settings})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote. File names are fixed, so nothing in them can point outside the folder."""
        saved = read_json(folder / "pipeline.json")
        try:
            if saved["format_version"] > FORMAT_VERSION:
                raise UserError(f"{folder} has format version {saved['format_version']}; upgrade fairseq_xlnmt")
            codecs: dict[str, Codec] = {}
            for number, vocabulary in enumerate(saved["vocabularies"]):
                codecs |= dict.fromkeys(vocabulary["languages"], _KINDS[vocabulary["kind"]].load(folder / str(number)))
            return cls([(source, target) for source, target in saved["directions"]], codecs, saved["usual_lengths"])
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"{folder} is damaged ({error!r:.200}); restore it or make it again") from error
