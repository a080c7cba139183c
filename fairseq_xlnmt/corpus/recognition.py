"""Which language a tag, a column's heading or a column's text stands for."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.languages import parse_language, same_language

_ROLES = {
    "source": r"source|src|original|sumber|asal|原文|源文本?|源语言|源|原句",
    "target": r"target|tgt|trg|translation|translated|reference|ref|terjemahan|sasaran|译文|譯文|翻译|目标语言|目标",
}
_FILLERS = (
    r"sentences?|segments?|string|text|teks|ayat|terms?|bahasa|文本|句子|内容|简体|繁体|繁體|simplified|traditional"
)
_BETWEEN_LETTERS = r"(?<![a-z])(?:{})(?![a-z])"
# What people write and the registry of language names lacks.
_NAMES = {
    **dict.fromkeys(["cn", "chn", "mandarin", "华文", "华语", "汉文", "汉语"], "zh"),
    **dict.fromkeys(["bm", "malaysia", "melayu"], "ms"),
    **dict.fromkeys(["蒙文", "蒙语"], "mn"),
}
_MISTAKEN_FOR = {"ms": {"id"}, "id": {"ms"}, "zh": {"wuu", "yue"}}


@lru_cache(maxsize=1024)
def language_of_tag(tag: str, wanted: tuple[str, ...]) -> str | None:
    """The language of a tag such as `ZH-cn`, under its name in `wanted` if it is there. None for any other word."""
    try:
        language = parse_language(tag.strip())
    except UserError:
        return None
    return (
        language if language in wanted else next((name for name in wanted if same_language(name, language)), language)
    )


def is_traditional_chinese(label: str) -> bool:
    """Whether a tag or heading says so. Where a corpus has both kinds, `zh` means the Simplified."""
    return bool(re.search(r"(?i)[-_ (](tw|hk|hant)\b|tradi|繁", label))


def _words(heading: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading).casefold()


def role_of_heading(heading: str) -> str | None:
    """`source` or `target`, for headings such as `Source text`, `targetString` and `译文`."""
    rest = re.sub(rf"{_BETWEEN_LETTERS.format(_FILLERS)}|[\W\d_]", "", _words(heading[:100]))
    return next((role for role, words in _ROLES.items() if re.fullmatch(words, rest)), None)


@lru_cache(maxsize=1024)
def language_of_heading(heading: str, wanted: tuple[str, ...]) -> str | None:
    """The language that a heading such as `zh_CN`, `Target (Malay)` or `马来文` names."""
    import langcodes

    if len(heading) > 50:
        return None
    name = re.sub(_BETWEEN_LETTERS.format("|".join([*_ROLES.values(), _FILLERS])), " ", _words(heading))
    name = next((part for piece in re.split(r"[()（）\[\]/:：]", name) if (part := piece.strip(" _-.*12"))), "")
    if name in _NAMES:
        return language_of_tag(_NAMES[name], wanted)
    if re.fullmatch(r"([a-z]{2,3}|mong)([-_][a-z]{2,4})*", name):
        language = language_of_tag(name, wanted)
        # `No.`, `ID`, `key` and `pos` are all tags of some language.
        return language if language in wanted or (len(language or "") == 2 and name not in ("no", "id", "nr")) else None
    for spelling in (name, re.sub("文$", "语", name), f"bahasa {name}") if name else ():
        try:
            language = language_of_tag(langcodes.find(spelling).language or "", wanted)
        except LookupError:
            continue
        # The library also takes a name followed by anything at all, such as the rest of a sentence.
        if len(name.split()) <= 2 and (language in wanted or len(language or "") == 2):
            return language
    return None


def languages_in_name(path: Path, wanted: tuple[str, ...]) -> list[str]:
    """The languages in a file name such as `terms.en-ms.tsv` or `zh_CN.txt`, in their order."""
    languages = (language_of_tag(word, wanted) for word in re.split(r"[^A-Za-z]+", path.name) if 2 <= len(word) <= 4)
    return list(dict.fromkeys(language for language in languages if language and language in (*wanted, "en")))


def identify(lines: Sequence[str]) -> set[str]:
    """The languages that a text may well be in; none if it is too short or too odd to tell."""
    text = " ".join(lines)[:20_000]
    letters = sum(map(str.isalpha, text))
    scripts = Counter(ja=len(re.findall("[぀-ヿ]", text)), zh=len(re.findall("[一-鿿]", text)))
    if len(re.findall("[\u1820-\u18aa\ue234-\ue34f]", text)) * 3 > letters:
        return {"mn", "mong"}
    if scripts.total() * 8 > letters:
        return {"ja" if scripts["ja"] * 10 > scripts["zh"] else "zh"}
    if len({word for word in text.split() if word.isalpha() and len(word) > 1}) < 8:
        return set()

    import py3langid

    found = py3langid.classify(text)[0]
    return {found, *_MISTAKEN_FOR.get(found, ())}


def assign_languages(
    columns: Sequence[Sequence[str]], expected: Sequence[str], by_order: bool = True
) -> list[str | None] | None:
    """The language of each unlabelled column, or None if that is in doubt.

    The text decides where it can. The columns that remain take the languages that remain, in order.
    """
    guesses = [identify(column) for column in columns]
    assigned: list[str | None] = []
    for guess in guesses:
        language = next((language for language in expected if language in guess), None)
        assigned.append(language if guesses.count(guess) == 1 else None)
    open_columns = [index for index, language in enumerate(assigned) if not language]
    open_languages = [language for language in expected if language not in assigned]
    if not open_languages:
        return assigned
    # English beside one expected language is half of a join, and never a stand-in for the other.
    english = [index for index in open_columns if guesses[index] == {"en"} and _is_english(columns[index])]
    if "en" not in expected and len(english) == 1:
        assigned[english[0]] = "en"
    elif len(open_columns) == len(open_languages) and (by_order or any(assigned)):
        for index, language in zip(open_columns, open_languages, strict=True):
            assigned[index] = language
    return assigned if all(assigned) else None


def _is_english(lines: Sequence[str]) -> bool:
    # The identifier also answers English for text that it knows nothing of.
    return len({"the", "of", "and", "to", "is", "you", "for", "not"} & set(" ".join(lines).casefold().split())) >= 2
