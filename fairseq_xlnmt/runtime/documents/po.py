"""gettext catalogues: empty entries are translated and flagged fuzzy, which is gettext's mark for review."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.documents.messages import MessageTranslator
from fairseq_xlnmt.runtime.documents.splicing import splice

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_STRINGS = rf"{_STRING}(?:\s*+{_STRING})*+"
_COMMENTS = r"(?:\s|#.*+)*+"
_ENTRY = re.compile(
    rf"\ufeff?(?P<comments>{_COMMENTS})(?:msgctxt\s*(?P<context>{_STRINGS})\s*)?msgid\s*(?P<singular>{_STRINGS})"
    rf"(?:\s*msgid_plural\s*(?P<plural>{_STRINGS}))?(?P<forms>(?:\s*+msgstr(?:\[\d+\])?\s*{_STRINGS})++)"
)
_CONTROLS = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_ESCAPES = str.maketrans({character: f"\\{letter}" for letter, character in _CONTROLS.items()})


def fill(data: bytes, path: Path, translator: MessageTranslator) -> bytes:
    declared = re.search(rb'"Content-Type:[^"\n]*charset=([\w-]+)', data)
    # A template says CHARSET.
    encoding = declared[1].decode() if declared and declared[1].upper() != b"CHARSET" else "utf-8"
    try:
        text = data.decode(encoding)
    except (UnicodeDecodeError, LookupError) as error:
        raise UserError(
            f"{path} is not in {encoding}, as its header says; save it as UTF-8, with that charset"
        ) from error
    text = _fill(text, path, translator)
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise UserError(
            f"{path} is in {encoding}, which cannot hold the translations; convert it with: msgconv -t UTF-8"
        ) from error


def _fill(text: str, path: Path, translator: MessageTranslator) -> str:
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    header = ""
    edits, spans, sources = [], [], []
    for entry in _entries(text, path):
        singular, plural = _value(entry["singular"]), _value(entry["plural"] or "")
        forms = list(re.compile(_STRINGS).finditer(text, *entry.span("forms")))
        if not singular and entry["context"] is None:
            header = _value(forms[0][0])
        elif singular.strip() and not any(_value(form[0]) for form in forms):
            edits += _fuzzy_flag(entry, newline)
            spans += [form.span() for form in forms]
            # A language with one form, such as Malay or Chinese, uses it for every number.
            sources += [plural or singular] if len(forms) == 1 else [singular] + [plural] * (len(forms) - 1)
    languages = (re.search(rf"(?m)^{name}: *(\S+)", header) for name in ("X-Source-Language", "Language"))
    source, target = (found[1] if found else None for found in languages)
    for (start, end), translation in zip(spans, translator.translate(sources, source, target), strict=True):
        edits.append((start, end, _quoted(translation, newline)))
    return splice(text, edits)


def _entries(text: str, path: Path) -> Iterator[re.Match[str]]:
    """The live entries. Obsolete ones are comments to this reader, and so stay as they are."""
    position = 0
    while entry := _ENTRY.match(text, position):
        yield entry
        position = entry.end()
    if stray := re.compile(rf"\ufeff?+{_COMMENTS}.").match(text, position):
        line = text.count("\n", 0, stray.end()) + 1
        raise UserError(f"{path}, line {line}: this is not a valid PO entry; `msgfmt --check` says what to repair")


def _fuzzy_flag(entry: re.Match[str], newline: str) -> list[tuple[int, int, str]]:
    text, (start, end) = entry.string, entry.span("comments")
    start = max(start, text.rfind("\n#~", start, end) + 1)  # earlier comments belong to an obsolete entry
    flags = list(re.compile(r"(?m)^[ \t]*#,(.*)").finditer(text, start, end))
    if any(flag.strip() == "fuzzy" for line in flags for flag in line[1].split(",")):
        return []
    if flags:  # gettext heeds only the last line of flags
        position = flags[-1].start(1)
        return [(position, position, " fuzzy," if flags[-1][1].strip() else " fuzzy")]
    previous = re.compile(r"(?m)^#\|").search(text, start, end)
    position = previous.start() if previous else end
    return [(position, position, f"#, fuzzy{newline}")]


def _value(strings: str) -> str:
    def unescape(run: re.Match[str]) -> str:
        return codecs.escape_decode(run[0].encode())[0].decode(errors="replace")

    raw = "".join(string[1:-1] for string in re.findall(_STRING, strings))
    return re.sub(r"""(?:\\(?:[ntrabfv"'\\]|[0-3]?[0-7]{1,2}|x[0-9a-fA-F]{2}))+""", unescape, raw)


def _quoted(text: str, newline: str) -> str:
    lines = re.findall(r".*\n|.+", text)
    return newline.join(f'"{line.translate(_ESCAPES)}"' for line in (lines if len(lines) == 1 else ["", *lines]))
