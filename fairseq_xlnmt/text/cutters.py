"""Ways of cutting one word into pieces: not at all, by BPE, or once between its stem and its suffixes."""

import io
import random
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import redirect_stderr
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Self

from fairseq_xlnmt.text.codec import escape
from fairseq_xlnmt.text.languages import lower_in_place, normalize

_JOINTS = "-" + escape("\u202f\u180e")
_SHORTEST_STEM = 2


class Cutter:
    """Leaves words whole. A subclass is defined by its `rules`, which are plain JSON data."""

    kind: ClassVar[str] = "word"

    def __init__(self, rules: Any = None) -> None:
        self.rules = rules

    def __reduce__(self) -> tuple[type[Self], tuple[Any]]:
        return type(self), (self.rules,)

    def cut(self, word: str) -> list[str]:
        # A variation selector or an accent always stays with its letter.
        cuts = (at for at in self._positions(word) if 0 < at < len(word) and unicodedata.category(word[at])[0] != "M")
        return [word[start:end] for start, end in pairwise([0, *cuts, len(word)])]

    def _positions(self, word: str) -> Iterable[int]:
        return ()


class BytePairs(Cutter):
    """subword-nmt's BPE (Sennrich et al. 2016). The rules are the lines of its codes file."""

    kind = "bpe"

    @classmethod
    def learn(cls, words: Counter[str], merges: int) -> Self:
        from subword_nmt.learn_bpe import learn_bpe

        codes = io.StringIO()
        if any(len(word) > 1 for word in words):
            with redirect_stderr(io.StringIO()):  # its progress bar cannot be switched off
                learn_bpe([f"{word} {count}" for word, count in words.items()], codes, merges, is_dict=True)
        return cls(codes.getvalue().split("\n")[:-1])

    @cached_property
    def _model(self) -> Any:
        from subword_nmt.apply_bpe import BPE

        return BPE(io.StringIO("\n".join(self.rules)), separator="")

    def _positions(self, word: str) -> Iterable[int]:
        if len(self.rules) < 2:  # only the version line, which subword-nmt refuses to load
            return range(len(word))
        pieces = self._model.segment_tokens([word])
        self._model.cache.clear()  # it has no bound, and the codec keeps one of its own
        return accumulate(map(len, pieces))


class SuffixList(Cutter):
    """Cuts off the longest of the listed suffixes."""

    kind = "suffix-list"

    @classmethod
    def of(cls, suffixes: Iterable[str]) -> Self:
        # Grammars write a suffix with a hyphen or a joint before it.
        return cls(sorted({lower_in_place(escape(normalize(suffix))).lstrip(_JOINTS) for suffix in suffixes} - {""}))

    @cached_property
    def _suffixes(self) -> set[str]:
        return set(self.rules)

    def _positions(self, word: str) -> Iterable[int]:
        lowered = lower_in_place(word)
        found = [at for at in range(_SHORTEST_STEM, len(word)) if lowered[at:] in self._suffixes]
        return [] if word[0] in _JOINTS else found[:1]


class Morphs(Cutter):
    """Cuts after the first morph that Morfessor Baseline finds. The rules are the count of each morph."""

    kind = "morfessor"
    MAX_WORDS = 50_000

    @classmethod
    def learn(cls, words: Counter[str]) -> Self:
        import morfessor

        morfessor.utils.show_progress_bar = False
        stems = [word for word, _ in words.most_common(cls.MAX_WORDS) if word[0].isalpha()]
        model = morfessor.BaselineModel()
        # Each word counts once; by their frequencies, the common ones would never be cut.
        model.load_data([(1, word) for word in sorted(set(map(lower_in_place, stems)))])
        state = random.getstate()
        random.seed(1)  # Morfessor shuffles with the global generator
        if stems:
            model.train_batch()
        random.setstate(state)
        return cls(dict(model.get_constructions()))

    @cached_property
    def _model(self) -> Any:
        import morfessor

        model = morfessor.BaselineModel()
        model.load_data([(count, morph) for morph, count in self.rules.items()])
        return model

    def _positions(self, word: str) -> Iterable[int]:
        if not self.rules or not word[0].isalpha():
            return ()
        morphs, _ = self._model.viterbi_segment(lower_in_place(word))
        return [at for at in accumulate(map(len, morphs)) if at >= _SHORTEST_STEM][:1]


CUTTERS: dict[str, type[Cutter]] = {cutter.kind: cutter for cutter in (Cutter, BytePairs, SuffixList, Morphs)}
