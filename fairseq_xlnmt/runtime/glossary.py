"""Glossaries, given as a mapping or as a file in any format that a corpus may have."""

import os
from collections.abc import Mapping

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.glossary import Glossary


def load_glossary(
    glossary: Glossary | Mapping[str, str] | str | os.PathLike[str] | None, direction: tuple[str, str]
) -> Glossary | None:
    if glossary is None or isinstance(glossary, Glossary):
        return glossary
    if isinstance(glossary, Mapping):
        if not all(isinstance(term, str) for pair in glossary.items() for term in pair):
            raise TypeError("a glossary maps strings to strings")
        return Glossary(glossary)
    from fairseq_xlnmt.corpus.reading import read_pairs

    # Reversed, since term bases list the preferred translation first.
    terms = dict(reversed(read_pairs(os.fspath(glossary), direction)))
    if not terms:
        raise UserError(f"{glossary} holds no {'-'.join(direction)} terms; give a term and its translation on each row")
    return Glossary(terms)
