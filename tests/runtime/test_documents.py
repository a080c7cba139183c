"""PO and XLIFF: empty entries are filled and marked, and every other byte stays. A stand-in model upper-cases."""

import re
from pathlib import Path

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree
from support import SHARED, needs_shared

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.documents import po, xliff
from fairseq_xlnmt.runtime.documents.messages import MessageTranslator

PATH = Path("file")
CODE = re.compile(r"(<xlnmt\d+/>)")


def shout(line):
    return "".join(part if CODE.fullmatch(part) else part.upper() for part in CODE.split(line))


def fill(kind, text, model=shout, encoding="utf-8"):
    translator = MessageTranslator(
        PATH, None, None, lambda src, tgt: (src or "en", tgt or "ms"), lambda lines, _: list(map(model, lines))
    )
    return kind.fill(text.encode(encoding), PATH, translator).decode(encoding)


HEADER = 'msgid ""\nmsgstr ""\n"Language: ms\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n\n'
PO_CASES = {
    "plain": ('#: a.c:1\nmsgid "open"\nmsgstr ""\n', '#: a.c:1\n#, fuzzy\nmsgid "open"\nmsgstr "OPEN"\n'),
    "flags": ('#, c-format\nmsgid "a"\nmsgstr ""', '#, fuzzy, c-format\nmsgid "a"\nmsgstr "A"'),
    "fuzzy already": ('#, no-wrap, fuzzy\nmsgid "a"\nmsgstr ""', '#, no-wrap, fuzzy\nmsgid "a"\nmsgstr "A"'),
    "context and previous id": (
        '#| msgid "b"\nmsgctxt "menu"\nmsgid "a"\nmsgstr ""\n""\n',
        '#, fuzzy\n#| msgid "b"\nmsgctxt "menu"\nmsgid "a"\nmsgstr "A"\n',
    ),
    "one plural form": (
        'msgid "a file"\nmsgid_plural "files"\nmsgstr[0] ""\n',
        '#, fuzzy\nmsgid "a file"\nmsgid_plural "files"\nmsgstr[0] "FILES"\n',
    ),
    "three plural forms": (
        'msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""\nmsgstr[1] ""\nmsgstr[2] ""\n',
        '#, fuzzy\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0] "A"\nmsgstr[1] "B"\nmsgstr[2] "B"\n',
    ),
    "layout and escapes": (
        'msgid ""\n"  say \\"a\\"\\n\\n"\n"\\tb\\\\c \\n"\nmsgstr ""\n',
        '#, fuzzy\nmsgid ""\n"  say \\"a\\"\\n\\n"\n"\\tb\\\\c \\n"\n'
        'msgstr ""\n"  SAY \\"A\\"\\n"\n"\\n"\n"\\tB\\\\C \\n"\n',
    ),
    "after a fuzzy obsolete entry": (
        '#, fuzzy\n#~ msgid "old"\n#~ msgstr ""\n\nmsgid "a"\nmsgstr ""\n',
        '#, fuzzy\n#~ msgid "old"\n#~ msgstr ""\n\n#, fuzzy\nmsgid "a"\nmsgstr "A"\n',
    ),
    "translated": ('msgid   "a"\nmsgstr ""\n  "oddly"  "wrapped"\n',) * 2,
    "partly translated plural": ('msgid "a"\nmsgid_plural "b"\nmsgstr[0] "mine"\nmsgstr[1] ""\n',) * 2,
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("case", PO_CASES)
def test_po(case, newline):
    before, after = ((HEADER + text).replace("\n", newline) for text in PO_CASES[case])
    assert fill(po, before) == after


def test_po_keeps_its_byte_order_mark_and_charset():
    assert fill(po, '\ufeffmsgid "a"\nmsgstr ""') == '\ufeff#, fuzzy\nmsgid "a"\nmsgstr "A"'
    legacy = HEADER.replace("UTF-8", "GBK") + 'msgid "a"\nmsgstr ""'
    assert fill(po, legacy, lambda _: "打开", encoding="gbk").endswith('msgstr "打开"')
    with pytest.raises(UserError, match="msgconv"):
        fill(po, legacy.replace("GBK", "ISO-8859-1"), lambda _: "打开")


@pytest.mark.parametrize("entry", ['msgid "a\nmsgstr ""', 'msgid "a"\n', "plain text"])
def test_damaged_po_is_refused_with_its_line(entry):
    with pytest.raises(UserError, match="line 6"):
        fill(po, HEADER + entry)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text('ab "\\\n\t#中', min_size=1).filter(str.strip))
def test_polib_reads_back_what_was_written(message):
    catalogue = polib.POFile()
    catalogue.append(polib.POEntry(msgid=message))
    (entry,) = polib.pofile(fill(po, str(catalogue)))
    assert (entry.msgstr, entry.fuzzy) == (message.upper(), True)


V1 = '<xliff version="1.2"><file source-language="en" target-language="ms"><body>\n{}\n</body></file></xliff>'
V2 = '<xliff version="2.0" srcLang="en" trgLang="ms"><file id="f">{}</file></xliff>'
TARGET = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
SEGMENT = '<segment state="translated" subState="xlnmt:needs-review">'
INLINE = {
    "a &amp; <![CDATA[<b>]]> ": "A &amp; &lt;B&gt; ",
    "a <g id='1'>b <x id=\"2\"/></g>": "A <g id='1'>B <x id=\"2\"/></g>",
    '<bpt id="1">&lt;b></bpt>a<ept id="1">&lt;/b></ept>': '<bpt id="1">&lt;b></bpt>A<ept id="1">&lt;/b></ept>',
    'a <mrk mtype="protected">name</mrk>': 'A <mrk mtype="protected">name</mrk>',
    'a <pc id="1">b</pc><mrk id="m" translate="no">c</mrk>': 'A <pc id="1">B</pc><mrk id="m" translate="no">c</mrk>',
    '<sm id="m" translate="no"/>a<em startRef="m"/> b': '<sm id="m" translate="no"/>a<em startRef="m"/> B',
    "a &lt;xlnmt7/&gt;": "A &lt;xlnmt7/&gt;",
}


@pytest.mark.parametrize(("source", "target"), INLINE.items())
def test_xliff_inline_content(source, target):
    unit = f"<trans-unit id='1'>\n  <source>{source}</source>%s\n  <note>n</note></trans-unit>"
    assert fill(xliff, V1.format(unit % "")) == V1.format(unit % f"\n  {TARGET}{target}</target>")
    assert fill(xliff, V2.format(f"<unit><segment><source>{source}</source></segment></unit>")) == V2.format(
        f"<unit>{SEGMENT}<source>{source}</source><target>{target}</target></segment></unit>"
    )


@pytest.mark.parametrize("empty", ["<target/>", "<target state='new' />", "<target> </target>"])
def test_xliff_empty_target_is_filled(empty):
    unit = "<trans-unit><source>a</source>%s</trans-unit>"
    assert fill(xliff, V1.format(unit % empty)) == V1.format(unit % f"{TARGET}A</target>")


@pytest.mark.parametrize(
    "document",
    [
        V1.format("<trans-unit><source>a</source><target>mine</target></trans-unit>"),
        V1.format('<trans-unit translate="no"><source>a</source></trans-unit>'),
        V1.format('<group translate="no"><trans-unit><source>a</source></trans-unit></group>'),
        V1.format('<trans-unit><source>a</source><target state="final"/></trans-unit>'),
        V1.format("<trans-unit><source/></trans-unit><!-- <trans-unit><source>a</source></trans-unit> -->"),
        V2.format('<unit translate="no"><segment><source>a</source></segment></unit>'),
        V2.format("<unit><ignorable><source>a</source></ignorable></unit>"),
    ],
)
def test_xliff_with_nothing_to_do_is_unchanged(document):
    assert fill(xliff, document) == document


def test_xliff_segmented_source_is_translated_sentence_by_sentence():
    marked = '<mrk mtype="seg" mid="1">%s</mrk> <mrk mtype="seg" mid="2">%s</mrk>'
    unit = f"<trans-unit><source>a. b.</source><seg-source>{marked % ('a.', 'b.')}</seg-source>%s</trans-unit>"
    assert fill(xliff, V1.format(unit % "")) == V1.format(unit % f"{TARGET}{marked % ('A.', 'B.')}</target>")


def test_xliff_stays_well_formed_when_the_model_swaps_tags():
    document = V1.format('<trans-unit><source>a<g id="1">b</g>c</source></trans-unit>')
    filled = fill(xliff, document, lambda line: "".join(reversed(CODE.split(line))) + "\x01<")
    assert f'{TARGET}c<g id="1">b</g>a&lt;</target>' in filled


def test_xliff_keeps_utf16_and_prefixes_and_gains_a_target_language():
    head = '\ufeff<?xml version="1.0" encoding="UTF-16"?><x:xliff xmlns:x="urn:x" srcLang="en"'
    body = "<x:file><x:unit><x:segment><x:source>中a</x:source></x:segment></x:unit></x:file></x:xliff>"
    filled = fill(xliff, f"{head}>{body}", encoding="utf-16-be")
    assert filled.startswith(f'{head} trgLang="ms">')
    assert "<x:target>中A</x:target>" in filled


@pytest.mark.parametrize(("declared", "real"), [("GB18030", "gb18030"), ("utf-16", "utf-8"), ("utf-8", "utf-8-sig")])
def test_xliff_keeps_its_encoding(declared, real):
    document = f'<?xml version="1.0" encoding="{declared}"?>'
    document += V1.format("<trans-unit><source>中a</source>%s</trans-unit>")
    assert fill(xliff, document % "", encoding=real) == document % f"{TARGET}中A</target>"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('<!DOCTYPE xliff [<!ENTITY a "aaaa">]>' + V1.format("&a;"), "entities"),
        ('<!DOCTYPE xliff [<!ENTITY a SYSTEM "secret.txt">]>' + V1.format("&a;"), "entities"),
        (V1.format("<group>" * 200), "nested"),
        (V1.format("<trans-unit>"), "line 3"),
        ("<html/>", "not XLIFF"),
    ],
)
def test_unsafe_or_damaged_xliff_is_refused(document, cause):
    with pytest.raises(UserError, match=cause):
        fill(xliff, document)


@needs_shared
def test_real_files_change_only_where_they_were_empty():
    before = (SHARED / "data/formats/focus-ios.ms.xliff").read_text(encoding="utf-8")
    after = fill(xliff, before)
    assert re.sub(rf"(?s)\n *{TARGET}.*?</target>", "", after) == before != after
    assert not etree.fromstring(after.encode()).xpath("//*[local-name()='trans-unit'][not(*[local-name()='target'])]")

    before = (SHARED / "data/formats/ukui-settings-daemon.zh_CN.po").read_text(encoding="utf-8")
    before += '\nmsgid "new"\nmsgstr ""\n'
    for old, new in zip(polib.pofile(before), polib.pofile(fill(po, before)), strict=True):
        assert (new.msgstr, new.fuzzy) == ((old.msgstr, old.fuzzy) if old.msgstr else (old.msgid.upper(), True))
