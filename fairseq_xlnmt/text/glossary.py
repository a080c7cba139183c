"""Terms whose translation is fixed."""

from collections.abc import Iterator, Mapping

from fairseq_xlnmt.text.languages import inside_word, lower_in_place, normalize


class Glossary:
    """Finds whole terms, longest first. Case is ignored unless the term is listed in several, or in capitals."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        pairs = ((normalize(source), normalize(target)) for source, target in terms.items())
        self._exact = {source: target for source, target in pairs if source and target}
        # "IT" and "US" must not catch "it" and "us".
        self._any_case = {
            lower_in_place(source): target for source, target in self._exact.items() if not source.isupper()
        }
        lengths: dict[str, set[int]] = {}
        for source in self._exact:
            lengths.setdefault(lower_in_place(source[0]), set()).add(len(source))
        self._lengths = {first: sorted(found, reverse=True) for first, found in lengths.items()}

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and translation of each term in normalised text."""
        lowered, done = lower_in_place(text), 0
        for start, first in enumerate(lowered):
            if start < done or first not in self._lengths or inside_word(text, start):
                continue
            for end in (start + length for length in self._lengths[first] if start + length <= len(text)):
                target = self._exact.get(text[start:end]) or self._any_case.get(lowered[start:end])
                if target and not inside_word(text, end):
                    yield start, end, target
                    done = end
                    break
