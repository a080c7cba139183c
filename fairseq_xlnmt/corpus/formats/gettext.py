"""gettext PO catalogues: the translated entries that are neither fuzzy nor obsolete."""

import re
from collections.abc import Iterator

import polib

from fairseq_xlnmt.corpus.columns import CONTEXT, Unit
from fairseq_xlnmt.corpus.formats.markup import catalogue_language
from fairseq_xlnmt.corpus.formats.source_file import SourceFile
from fairseq_xlnmt.corpus.recognition import identify
from fairseq_xlnmt.errors import UserError


def read_po(source: SourceFile) -> Iterator[Unit]:
    # polib would end a line at any of Unicode's breaks.
    text = "".join(" ".join(line.splitlines()) + "\n" for line in source.whole_lines())
    try:
        catalogue = polib.pofile(f"{text}\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        raise UserError(f"{source.path}: {error}; check it with msgfmt") from error

    messages = []
    for entry in catalogue:
        if not (entry.fuzzy or entry.obsolete):
            forms = entry.msgstr_plural
            # A language with one form, such as Chinese, words it as the plural.
            originals = [entry.msgid, entry.msgid_plural][-len(forms) :] if forms else [entry.msgid]
            translations = [forms[index] for index in sorted(forms)] or [entry.msgstr]
            for original, translation in zip(originals, translations, strict=False):
                if original and translation and not re.fullmatch(r"translator[-_]credits", original):
                    messages.append((original, translation, entry.msgctxt or ""))

    sample = messages[:200]
    declared = source.language(catalogue.metadata.get("Language", "").partition("@")[0])
    original_language = source.language(catalogue.metadata.get("X-Source-Language"))
    if not original_language:  # English by convention, unless the messages are plainly in a language that was asked for
        guess = identify([message[0] for message in sample])
        original_language = next((name for name in source.wanted if name in guess and name != declared), "en")
    language = declared or catalogue_language(source, original_language, [message[1] for message in sample])
    for original, translation, context in messages:
        yield [(original_language, original), (language, translation), (CONTEXT, context)]
