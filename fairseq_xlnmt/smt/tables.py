"""Write the files that Thot's decoder loads: a phrase table, word tables and n-gram counts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from thot.alignment import Ibm1AlignmentModel
from thot.translation import PhraseExtractParameters, PhraseModel

from fairseq_xlnmt.files import write_lines
from fairseq_xlnmt.smt.alignment import TokenPair, align, fit, reverse

TRANSLATION_MODEL, LANGUAGE_MODEL = "phrases", "ngrams"  # what the names of their files start with
MAX_PHRASE_TOKENS = 7
TRANSLATIONS_PER_PHRASE = 20
COUNT_BUCKETS = 50
# How Thot smooths phrase probabilities, and its distributions of phrase lengths.
SETTINGS = {"lambda": "0.7 0.7", "srcsegmlentable": "Uniform", "trgcutstable": "0.999", "trgsegmlentable": "Geometric"}
_ESCAPES = {ord(character): f"%{ord(character):02X}" for character in "%<>|\0"}


def escape(tokens: Iterable[str]) -> list[str]:
    """Spell tokens so that none is taken for Thot's markup (`|||`, `<s>`, `NULL`, `({`, its XML tags)."""
    return ["_" + token.translate(_ESCAPES) for token in tokens]


def write_translation_model(pairs: Sequence[TokenPair], folder: Path) -> None:
    pairs = [(escape(source), escape(target)) for source, target in pairs]
    prefix = folder / TRANSLATION_MODEL
    for name, oriented in (("invswm", pairs), ("swm", reverse(pairs))):
        fit(Ibm1AlignmentModel(), oriented, passes=3).print(f"{prefix}_{name}")
        for corpus_copy in ("src", "trg", "srctrgc"):  # only further training would read them
            Path(f"{prefix}_{name}.{corpus_copy}").write_bytes(b"")
    alignments = prefix.with_suffix(".giza")
    write_lines(alignments, map(_as_giza, pairs, align(pairs)))
    extraction = PhraseExtractParameters()
    extraction.max_target_phrase_length, extraction.constrain_source_length = MAX_PHRASE_TOKENS, True
    phrases = PhraseModel()
    if not (
        phrases.build(str(alignments), extraction, pseudo_ml=False)
        and phrases.print_phrase_table(f"{prefix}.ttable", TRANSLATIONS_PER_PHRASE)
    ):
        raise OSError(f"Thot could not write its phrase table in {folder}")
    alignments.unlink()
    for suffix, value in SETTINGS.items():
        write_lines(prefix.with_suffix(f".{suffix}"), [value])


def _as_giza(pair: TokenPair, links: np.ndarray) -> str:
    """Thot models the source given the target, so each target token lists the source positions that it explains."""
    source, target = pair
    explained = zip(["NULL", *target], [~links.any(axis=1), *links.T], strict=True)
    entries = (" ".join([token, "({", *map(str, np.flatnonzero(column) + 1), "})"]) for token, column in explained)
    return f"# 1\n{' '.join(source)}\n{' '.join(entries)}"


def write_language_model(sentences: Iterable[list[str]], order: int, folder: Path) -> None:
    """Count n-grams; Thot interpolates the orders (Jelinek-Mercer)."""
    counts: Counter[tuple[str, ...]] = Counter()
    for words in _with_first_sightings_unknown(sentences):
        counts[()] += len(words)
        for size in range(1, order + 1):
            counts.update(zip(*(words[start:] for start in range(size)), strict=False))
    rows = (f"{' '.join(ngram)} {counts[ngram[:-1]]} {counts[ngram]}" for ngram in sorted(counts, key=len) if ngram)
    write_lines(folder / LANGUAGE_MODEL, rows)
    # Each order's share against the orders below it, by the count of its context. An unseen context gets none, or a
    # higher order would do harm. The constants gave the least perplexity on a Chinese validation set.
    shares = [0.99 if size == 0 else 0.7 * seen / (seen + 3) for size in range(order) for seen in range(COUNT_BUCKETS)]
    write_lines(folder / f"{LANGUAGE_MODEL}.weights", [" ".join(map(str, [order, COUNT_BUCKETS, 1, *shares]))])


def _with_first_sightings_unknown(sentences: Iterable[list[str]]) -> Iterator[list[str]]:
    """A word's first occurrence stands for `<unk>`, which gives new words the probability of being new."""
    seen: set[str] = set()
    for sentence in sentences:
        words = escape(sentence)
        yield ["<s>", *(word if word in seen else "<unk>" for word in words), "</s>"]
        seen.update(words)
