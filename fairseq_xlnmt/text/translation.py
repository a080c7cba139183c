"""Lines in, lines out: everything around the search, for validation, `translate` and the server alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import MASKS, UNK, WORD_START, Codec
from fairseq_xlnmt.text.glossary import Glossary
from fairseq_xlnmt.text.languages import inside_word, same_language, sentence_gap
from fairseq_xlnmt.text.mongolian import count_menksoft
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.protection import Masked, join_parts
from fairseq_xlnmt.text.splitting import split_sentences, split_to_fit

MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 200
# A text with more characters than this for each token is too long without being encoded.
_LONGEST_PIECE = 50


@dataclass
class Hypothesis:
    ids: list[int]  # without EOS
    score: float  # natural log of the probability, per token
    alignment: list[int] | None = None  # a source position for each id


@dataclass
class Translation:
    text: str
    score: float


# Source ids without EOS, in any number and order -> the hypotheses for each, best first.
Search = Callable[[list[list[int]]], list[list[Hypothesis]]]


@dataclass
class Source:
    """A line, or a part of one, as the model reads it."""

    masked: Masked
    codec: Codec

    @cached_property
    def ids(self) -> list[int]:
        """Without EOS."""
        return self.codec.encode(self.masked.text)

    @property
    def needs_model(self) -> bool:
        """Whether there is anything to translate. For a rule of dashes or a lone emoji, a model would invent words."""
        text = self.masked.plain_text
        return bool(text) if self.masked.values else any(character.isalnum() for character in text)

    def fits(self, max_tokens: int) -> bool:
        too_long = len(self.masked.text) > max_tokens * _LONGEST_PIECE or len(self.masked.values) > len(MASKS)
        return not too_long and len(self.ids) <= max_tokens

    def copy(self) -> str:
        return self.masked.restore(self.masked.text)

    def read(self, hypothesis: Hypothesis, codec: Codec, replacements: Mapping[str, str] | None) -> str:
        pieces = [codec.symbols[index] for index in hypothesis.ids]
        if replacements is not None and UNK in hypothesis.ids:
            pieces = replace_unknowns(pieces, hypothesis, self.codec.pieces(self.masked.text), replacements)
        return self.masked.restore(codec.decode_pieces(pieces))


def prepare_source(line: str, codec: Codec, *, glossary: Glossary | None = None, protect: bool = True) -> Source:
    """The first half of translating a line in one piece."""
    return Source(Masked.of(line, glossary, protect=protect), codec)


def finish(source: Source, hypothesis: Hypothesis, codec: Codec, replacements: Mapping[str, str] | None = None) -> str:
    """The second half: plain text from the target's `codec`, which is blank only if the source was."""
    return _alternatives(source, [hypothesis], codec, replacements, 1)[0].text


def replace_unknowns(
    pieces: Sequence[str], hypothesis: Hypothesis, source_pieces: Sequence[str], replacements: Mapping[str, str]
) -> list[str]:
    """Give each UNK the dictionary's entry for the source piece that it attended to, or else that piece itself."""
    replaced = list(pieces)
    for position, (index, attended) in enumerate(zip(hypothesis.ids, hypothesis.alignment or (), strict=False)):
        if index == UNK:
            piece = source_pieces[min(attended, len(source_pieces) - 1)]  # attention may rest on EOS
            # A word copied from Chinese has no space before it, and would run into the last one.
            follows_word = position > 0 and hypothesis.ids[position - 1] != UNK
            glued = follows_word and inside_word(pieces[position - 1][-1] + piece[0], 1)
            replaced[position] = replacements.get(piece, WORD_START * glued + piece)
    return replaced


def translate_lines(
    lines: Iterable[str],
    pipeline: Pipeline,
    direction: tuple[str, str],
    search: Search,
    *,
    nbest: int = 1,
    glossary: Glossary | Mapping[str, str] | None = None,
    protect: bool = True,
    max_tokens: int | None = None,
    replacements: Mapping[str, str] | None = None,
) -> list[list[Translation]]:
    """From 1 to `nbest` different translations of each line, best first. `search` is called once at most.

    `max_tokens` lowers the length of a part, for a model with few positions. With `replacements`, an UNK that
    has an alignment is replaced (see `replace_unknowns`); any other UNK is dropped.
    """
    lines = list(lines)
    if (longest := max(map(len, lines), default=0)) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"a line has {longest:,} characters and the limit is {MAX_LINE_CHARACTERS:,}; "
            "put each paragraph on a line of its own"
        )
    if same_language(direction[0], "mn"):
        count_menksoft(lines, "the input")
    source_codec, target_codec = map(pipeline.codec, direction)
    terms = Glossary(glossary) if isinstance(glossary, Mapping) else glossary
    limits = _length_limits(pipeline, direction[0], max_tokens)
    parts_by_line = [
        _split(prepare_source(line, source_codec, glossary=terms, protect=protect), *limits) for line in lines
    ]

    distinct = dict.fromkeys(tuple(part.ids) for parts in parts_by_line for part in parts if part.needs_model)
    found = dict(zip(distinct, search([list(ids) for ids in distinct]) if distinct else [], strict=True))

    def alternatives(part: Source) -> list[Translation]:
        return _alternatives(part, found.get(tuple(part.ids), []), target_codec, replacements, nbest)

    return [_join(parts, list(map(alternatives, parts)), sentence_gap(direction[1])) for parts in parts_by_line]


def _length_limits(pipeline: Pipeline, language: str, max_tokens: int | None) -> tuple[int, int]:
    """The lengths above which a line is cut into sentences, and a sentence into smaller parts.

    Models drop words from input much longer than they were trained on, so both follow the training text.
    """
    usual = max(24, pipeline.usual_lengths.get(language, MAX_TOKENS))
    most = min(max_tokens or MAX_TOKENS, MAX_TOKENS, usual * 3 // 2)
    if encoder := pipeline.encoder:
        most = min(most, encoder.max_length - len(encoder.prefix_ids) - len(encoder.suffix_ids) - 1)
    return min(usual, most), most


def _split(whole: Source, usual: int, most: int) -> list[Source]:
    def part(text: str) -> Source:
        return Source(whole.masked.excerpt(text), whole.codec)

    if whole.fits(usual):
        return [whole]
    sentences = split_sentences(whole.masked.text)
    return [part(text) for sentence in sentences for text in split_to_fit(sentence, lambda text: part(text).fits(most))]


def _alternatives(
    source: Source, hypotheses: Sequence[Hypothesis], codec: Codec, replacements: Mapping[str, str] | None, nbest: int
) -> list[Translation]:
    if not source.needs_model:
        return [Translation(source.copy(), 0.0)]
    scores: dict[str, float] = {}
    for hypothesis in hypotheses:
        if len(scores) < nbest and (text := source.read(hypothesis, codec, replacements)):
            scores.setdefault(text, hypothesis.score)
    # When the model says nothing, the source is of more use than a blank.
    scores = scores or {source.copy(): hypotheses[0].score if hypotheses else 0.0}
    return [Translation(text, score) for text, score in scores.items()]


def _join(parts: Sequence[Source], alternatives: Sequence[list[Translation]], gap: str) -> list[Translation]:
    """The best of every part, and then the lines that differ from that in one part, most probable first."""
    if len(parts) == 1:
        return alternatives[0]
    total = sum(len(part.ids) + 1 for part in parts)
    weights = [(len(part.ids) + 1) / total for part in parts]
    best_score = sum(weight * options[0].score for weight, options in zip(weights, alternatives, strict=True))
    swaps = [
        (weights[position] * (options[0].score - option.score), position, option.text)
        for position, options in enumerate(alternatives)
        for option in options[1:]
    ]
    joined = []
    for loss, position, text in [(0.0, 0, alternatives[0][0].text), *sorted(swaps)][: max(map(len, alternatives))]:
        texts = [text if index == position else options[0].text for index, options in enumerate(alternatives)]
        joined.append(Translation(join_parts(texts, gap), best_score - loss))
    return joined
