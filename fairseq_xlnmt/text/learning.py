"""Learning a pipeline from the training text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import Codec
from fairseq_xlnmt.text.cutters import BytePairs, Cutter, Morphs, SuffixList
from fairseq_xlnmt.text.encoder_codec import EncoderCodec
from fairseq_xlnmt.text.languages import normalize, sentence_gap
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.placeholders import mask
from fairseq_xlnmt.text.sentencepiece_codec import SentencePieceCodec, affordable_merges, fitted_size
from fairseq_xlnmt.text.word_codec import WordCodec

SEGMENTATIONS = ("sentencepiece", "bpe", "word", "stem-suffix")
# Lines, over all languages, that subwords are learnt from; more would cost memory and change little.
SAMPLE_LINES = 400_000


@dataclass(frozen=True)
class PipelineOptions:
    segmentation: str = "sentencepiece"
    encoder: str | None = None  # a Hugging Face name or folder, whose tokenizer then encodes the source
    vocabulary_size: int | None = None  # sentencepiece: the number of pieces; fitted to the corpus by default
    merges: int | None = None  # bpe: merges for each language; fitted to the corpus by default
    max_source_vocabulary: int | None = None  # bpe, word, stem-suffix: the commonest pieces stay, the rest are UNK
    max_target_vocabulary: int | None = None
    suffixes: Sequence[str] = ()  # stem-suffix: cut these off instead of asking Morfessor

    def check(self, directions: Sequence[tuple[str, str]]) -> None:
        """Refuse clashing options. `learn_pipeline` does so too, but only after the corpus has been read."""
        if self.segmentation not in SEGMENTATIONS:
            raise UserError(f"unknown segmentation {self.segmentation!r}; choose from {', '.join(SEGMENTATIONS)}")
        for flag, value, segmentations in (
            ("--vocabulary-size", self.vocabulary_size, ["sentencepiece"]),
            ("--merges", self.merges, ["bpe"]),
            ("--max-source-vocabulary", self.max_source_vocabulary, SEGMENTATIONS[1:]),
            ("--max-target-vocabulary", self.max_target_vocabulary, SEGMENTATIONS[1:]),
            ("--suffixes", len(self.suffixes) or None, ["stem-suffix"]),
        ):
            if value is not None and self.segmentation not in segmentations:
                raise UserError(f"{flag} needs --segmentation {' or '.join(segmentations)}")
            if value is not None and value < 1:
                raise UserError(f"{flag} must be at least 1, not {value}")
        if len(directions) > 1 and (self.encoder or self.segmentation != "sentencepiece"):
            raise UserError("several directions share one SentencePiece vocabulary; drop --encoder and --segmentation")


def learn_pipeline(
    texts: Mapping[str, Path], directions: Sequence[tuple[str, str]], options: PipelineOptions | None = None
) -> Pipeline:
    """Learn the vocabularies from each language's training lines, which may be masked already or not."""
    options = options or PipelineOptions()
    options.check(directions)
    totals = {language: _count_lines(path) for language, path in texts.items()}
    limit = SAMPLE_LINES // len(texts)
    samples = {
        language: list(_masked_lines(texts[language], 1 + totals[language] // limit)) for language in sorted(texts)
    }
    for language, sample in samples.items():
        if not sample:
            raise UserError(f"there is no {language} text to learn a vocabulary from; check the training corpus")
    source, target = directions[0]
    codecs: dict[str, Codec] = {}
    if options.encoder:
        codecs[source] = EncoderCodec.learn(options.encoder, samples[source])
    rest = [language for language in samples if language not in codecs]
    if options.segmentation == "sentencepiece":
        size = options.vocabulary_size or fitted_size(sum(totals[language] for language in rest) / len(rest), len(rest))
        lines = [line for language in rest for line in samples[language]]
        codecs |= dict.fromkeys(rest, SentencePieceCodec.learn(lines, size, exact=bool(options.vocabulary_size)))
    else:
        caps = {source: options.max_source_vocabulary, target: options.max_target_vocabulary}
        for language in rest:
            learn_cutter = partial(_learn_cutter, options, language, totals[language])
            codecs[language] = WordCodec.learn(language, _masked_lines(texts[language]), learn_cutter, caps[language])
    lengths = {language: _usual_length(codecs[language], sample) for language, sample in samples.items()}
    return Pipeline(list(directions), codecs, lengths)


def _learn_cutter(options: PipelineOptions, language: str, num_lines: int, words: Counter[str]) -> Cutter:
    if options.segmentation == "bpe":
        affordable = affordable_merges(sum((len(word) + 1) * count for word, count in words.items()))
        return BytePairs.learn(words, options.merges or min(affordable, fitted_size(num_lines, 1)))
    if options.segmentation == "word" or not sentence_gap(language):  # Chinese words have no suffixes
        return Cutter()
    return SuffixList.of(options.suffixes) if options.suffixes else Morphs.learn(words)


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def _masked_lines(path: Path, stride: int = 1) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in islice(file, 0, None, stride):
            if line := normalize(line.removesuffix("\n")):
                yield mask(line)


def _usual_length(codec: Codec, lines: Sequence[str]) -> int:
    lengths = sorted(map(len, codec.encode_batch(lines[:: 1 + len(lines) // 3000])))
    return lengths[len(lengths) * 99 // 100]
