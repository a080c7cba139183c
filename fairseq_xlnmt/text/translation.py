"""Lines in, lines out: everything around the search, for validation, `translate` and the server alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import MASKS, UNK, WORD_START, Codec
from fairseq_xlnmt.text.glossary import Glossary, inside_word
from fairseq_xlnmt.text.languages import normalize, same_language, sentence_gap
from fairseq_xlnmt.text.mongolian import count_menksoft
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.protection import MASK, Masked, join_parts, mask_source
from fairseq_xlnmt.text.splitting import split_sentences, split_to_fit

MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 200
# No piece is longer, so a text of more characters than this for each token need not be encoded to be measured.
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
    ids: list[int]  # without EOS
    codec: Codec
    protect: bool = True


def prepare_source(line: str, codec: Codec, *, glossary: Glossary | None = None, protect: bool = True) -> Source:
    """The first half of translating a line in one piece."""
    masked = mask_source(normalize(line), glossary, protect=protect)
    if not protect and not glossary:
        masked = Masked(normalize(line), ())
    return Source(masked, codec.encode(masked.text), codec, protect)


def finish(source: Source, hypothesis: Hypothesis, codec: Codec, replacements: Mapping[str, str] | None = None) -> str:
    """The second half: plain text from the target's `codec`, which is blank only if the source was."""
    if not source.masked.text:
        return ""
    text = _decode(source, hypothesis, codec, replacements)
    # When the model says nothing, the source is more use than a blank.
    return _restore(source, text) or _restore(source, source.masked.text)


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
    """From 1 to `nbest` different translations of each line, best first. `search` is called once at most."""
    source_codec, target_codec = map(pipeline.codec, direction)
    terms = Glossary(glossary) if isinstance(glossary, Mapping) else glossary
    usual, most = _length_limits(pipeline, direction[0], max_tokens)
    lines = list(lines)
    if same_language(direction[0], "mn"):
        count_menksoft(lines, "the input")
    parts_by_line = []
    for line in lines:
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"a line has {len(line):,} characters and the limit is {MAX_LINE_CHARACTERS:,}; "
                "put each paragraph on a line of its own"
            )
        parts_by_line.append(_parts(line, source_codec, terms, protect, usual, most))
    # Equal parts are searched once.
    distinct = dict.fromkeys(tuple(part.ids) for parts in parts_by_line for part in parts if _has_text(part))
    found = dict(zip(distinct, search([list(ids) for ids in distinct]) if distinct else [], strict=True))

    def alternatives(part: Source) -> list[Translation]:
        scores: dict[str, float] = {}
        for hypothesis in found.get(tuple(part.ids), []) if _has_text(part) else []:
            if len(scores) < nbest and (text := _restore(part, _decode(part, hypothesis, target_codec, replacements))):
                scores.setdefault(text, hypothesis.score)
        if not scores:
            hypotheses = found.get(tuple(part.ids))
            scores[_restore(part, part.masked.text)] = hypotheses[0].score if hypotheses else 0.0
        return [Translation(text, score) for text, score in scores.items()]

    gap = sentence_gap(direction[1])
    return [_join(parts, [alternatives(part) for part in parts], gap) for parts in parts_by_line]


def _length_limits(pipeline: Pipeline, language: str, max_tokens: int | None) -> tuple[int, int]:
    """The lengths above which a line is cut into sentences, and a sentence into smaller parts.

    Models drop words from input much longer than they were trained on, so both follow the training text.
    """
    usual = max(24, pipeline.usual_lengths.get(language, MAX_TOKENS))
    most = max_tokens or min(MAX_TOKENS, usual * 3 // 2)
    if encoder := pipeline.encoder:
        most = min(most, encoder.max_length - len(encoder.prefix_ids) - len(encoder.suffix_ids) - 1)
    return min(usual, most), most


def _parts(line: str, codec: Codec, glossary: Glossary | None, protect: bool, usual: int, most: int) -> list[Source]:
    whole = prepare_source(line, codec, glossary=glossary, protect=protect)
    values = whole.masked.values
    if len(whole.ids) <= usual and len(values) <= len(MASKS):
        return [whole]

    def part(text: str) -> Source:
        own, numbers = [values[int(number) - 1] for number in MASK.findall(text)] if values else [], count(1)
        text = MASK.sub(lambda _: f"{{{next(numbers)}}}", text) if values else text
        return Source(Masked(text, own), codec.encode(text), codec, protect)

    def fits(text: str) -> bool:
        if len(text) > most * _LONGEST_PIECE:
            return False
        source = part(text)
        return len(source.ids) <= most and len(source.masked.values) <= len(MASKS)

    return [part(text) for sentence in split_sentences(whole.masked.text) for text in split_to_fit(sentence, fits)]


def _has_text(source: Source) -> bool:
    return bool(
        source.ids and (MASK.sub("", source.masked.text) if source.masked.values else source.masked.text).strip()
    )


def _decode(source: Source, hypothesis: Hypothesis, codec: Codec, replacements: Mapping[str, str] | None) -> str:
    pieces = [codec.symbols[index] for index in hypothesis.ids]
    if UNK in hypothesis.ids and replacements is not None and source.ids:
        pieces = replace_unknowns(pieces, hypothesis, source.codec.pieces(source.masked.text), replacements)
    return codec.decode_pieces(pieces)


def _restore(source: Source, text: str) -> str:
    return source.masked.restore(text) if source.protect or source.masked.values else normalize(text)


def _join(parts: Sequence[Source], alternatives: Sequence[list[Translation]], gap: str) -> list[Translation]:
    """The k-th translation of a line joins the k-th of each of its parts, or the last that a part has."""
    if len(parts) == 1:
        return alternatives[0]
    weights = [len(part.ids) + 1 for part in parts]
    joined = []
    for rank in range(max(map(len, alternatives))):
        chosen = [options[min(rank, len(options) - 1)] for options in alternatives]
        score = sum(weight * option.score for weight, option in zip(weights, chosen, strict=True)) / sum(weights)
        joined.append(Translation(join_parts([option.text for option in chosen], gap), score))
    return joined
