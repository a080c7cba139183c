"""Language tags, and the few rules that depend on them."""

import re
import unicodedata
from functools import lru_cache

import regex

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.mongolian import JOINT

# Scripts written without spaces between words, as the inside of a regex character class:
# Thai and Lao, Tibetan, Myanmar, Khmer, then Han and kana with their full-width punctuation.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u312f\u3190-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff"
)
# Thai and its neighbours are absent, since they do put a space between sentences.
_JOINED_WITHOUT_SPACE = {"zh", "yue", "lzh", "wuu", "ja"}
_BLEU_TOKENIZERS = dict.fromkeys(("zh", "yue", "lzh", "wuu"), "zh") | dict.fromkeys(
    ("ja", "th", "lo", "km", "my", "bo", "dz"), "char"
)
# Members of a macrolanguage that corpora use as its name.
_ALIASES = {"mong": "mn", "khk": "mn", "mvf": "mn", "cmn": "zh", "zsm": "ms", "zlm": "ms"}

# U+202F is white space to Python, but in Mongolian it joins a suffix to its word.
_SPACING = re.compile(r"[^\S\u202f]+")
_SURROGATES = re.compile("[\ud800-\udfff]")
_PILED_MARKS = regex.compile(r"\P{ccc=0}{100}(?=\P{ccc=0})")
_SPACED_LETTER = rf"(?!{JOINT.pattern})[[\w\u180e]--[{UNSPACED}]]"
_INSIDE_WORD = regex.compile(rf"(?<={_SPACED_LETTER}|[\u202f\u180e])(?={_SPACED_LETTER})", regex.VERSION1)


def _primary(tag: str) -> str:
    return re.split("[-_@.]", tag.strip().lower())[0]


def parse_language(tag: str) -> str:
    """The name under which a BCP 47 tag appears in file names: `zh-CN` gives `zh`."""
    import langcodes

    name = _primary(tag)
    if name != "mong" and not (re.fullmatch("[a-z]{2,3}", name) and langcodes.tag_is_valid(name)):
        raise UserError(f"unknown language {tag!r}; give a BCP 47 tag such as zh, ms, mn or pt-BR")
    return name


@lru_cache(maxsize=1024)
def _canonical(tag: str) -> str:
    name = _primary(tag)
    if name not in _ALIASES and re.fullmatch("[a-z]{3}", name):
        import langcodes

        name = langcodes.Language.get(name).language or name
    return _ALIASES.get(name, name)


def same_language(first: str, second: str) -> bool:
    """Whether two tags name one language, whatever their region, script, case or number of letters."""
    return _canonical(first) == _canonical(second)


def bleu_tokenizer(language: str) -> str:
    """The name of the sacreBLEU tokeniser that suits a language."""
    return _BLEU_TOKENIZERS.get(_canonical(language), "13a")


def sentence_gap(language: str) -> str:
    """What a language puts between two sentences."""
    return "" if _canonical(language) in _JOINED_WITHOUT_SPACE else " "


def normalize(line: str) -> str:
    """The line in NFC with single plain spaces and no breaks. Mongolian joints stay, which NFKC would destroy."""
    if len(line) > 2000:  # NFC sorts a run of marks in quadratic time, and the invisible U+034F ends a run
        line = _PILED_MARKS.sub("\\g<0>\u034f", line)
    if line.isprintable():  # the usual case: no white space but U+0020, and no surrogate
        return unicodedata.normalize("NFC", " ".join(line.split()))
    if line.isspace():
        return ""
    return unicodedata.normalize("NFC", _SPACING.sub(" ", _SURROGATES.sub("\ufffd", line)).strip(" "))


def lower_in_place(text: str) -> str:
    """Lower-cased text in which every character keeps its position."""
    return text.replace("İ", "i").lower()  # the one letter that would grow


def inside_word(text: str, position: int) -> bool:
    """Whether a position lies between two letters of a script that has spaces between its words."""
    return _INSIDE_WORD.match(text, position) is not None
