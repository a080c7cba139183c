"""One corpus, saved in every way that people save one, gives the same pairs."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import polib
import pytest
from compression import zstd
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_xlnmt.corpus.reading import read_corpora, read_pairs
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.languages import normalize

ZH_MS = ("zh", "ms")
PAIRS = [
    ("火车晚点了二十分钟。", "Kereta api lewat dua puluh minit."),
    ("“快跑！”哥哥喊道。", '"Lari!" jerit abang.'),
    ("我买了米、盐和油。", "Saya membeli beras, garam dan minyak."),
    ("门开着；屋里没有人。", "Pintu terbuka; tiada orang di dalam."),
    ("水温<5°C & 很冷", "Suhu air <5°C & sangat sejuk"),
    ("屏幕宽 12 英寸", 'Lebar skrin 12"'),
]
ENGLISH = [
    "The train is twenty minutes late.",
    '"Run!" shouted my brother.',
    "I bought rice, salt and oil.",
    "The door is open; nobody is inside.",
    "The water is <5°C & very cold",
    "The screen is 12 inches wide",
]
SWAPPED = [pair[::-1] for pair in PAIRS]


def bare(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def quoted(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tmx(rows, tags=("zh-CN", "MS")):
    units = "".join(
        "<tu>" + "".join(f'<tuv xml:lang="{g}"><seg>{escape(t)}</seg></tuv>' for g, t in zip(tags, row)) + "</tu>\n"  # noqa: B905
        for row in rows
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx><body>{units}</body></tmx>'


def po(rows, **metadata):
    catalogue = polib.POFile()
    catalogue.metadata = metadata
    catalogue.extend(polib.POEntry(msgid=original, msgstr=translation) for original, translation in rows)
    catalogue.append(polib.POEntry(msgid="unsure", msgstr="entah", flags=["fuzzy"]))
    catalogue.append(polib.POEntry(msgid="gone", msgstr="hilang", obsolete=True))
    return str(catalogue)


def sides(template):
    return "".join(template.format(escape(source), escape(target)) for source, target in PAIRS)


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("corpus", data)
        archive.writestr("__MACOSX/._corpus", "")
    return packed.getvalue()


def save(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder / name)


TEXTS = {
    "tsv": bare(PAIRS),
    "tsv-swapped": bare(SWAPPED),
    "tsv-excel": quoted(PAIRS, delimiter="\t"),
    "tsv-numbered": bare((f"s{number}", *pair, "0.98") for number, pair in enumerate(PAIRS)),
    "tsv-three-languages": bare((english, *pair) for english, pair in zip(ENGLISH, SWAPPED, strict=True)),
    "tsv-roles": bare([("Source text", "Translation"), *SWAPPED]),
    "fast-align": bare(PAIRS, " ||| "),
    "csv": quoted(PAIRS),
    "csv-all-quoted": quoted([("zh_CN", "ms-MY"), *PAIRS], quoting=csv.QUOTE_ALL),
    "csv-title": quoted([("Senarai", "2024"), (), ("Bahasa Melayu", "简体中文"), *SWAPPED, ("", "")], delimiter=";"),
    "csv-separator-line": "sep=;\n" + quoted([("Chinese (Simplified)", "Target (Malay)"), *PAIRS], delimiter=";"),
    "csv-notes": quoted([("ID", "中文", "马来文", "Notes"), *(("7", *pair, "checked") for pair in PAIRS)]),
    "csv-half-named": quoted([("原文", "马来文"), *PAIRS]),
    "csv-more-columns": quoted([("zh-TW", "zh-CN", "Malay notes", "Malay"), *(("繁", s, "ok", t) for s, t in PAIRS)]),
    "csv-breaks": quoted((source, target.replace(" ", "\n", 1)) for source, target in PAIRS),
    "tsv-breaks": quoted(((source, target.replace(" ", "\n", 1)) for source, target in PAIRS), delimiter="\t"),
    "tmx": tmx(PAIRS),
    "tmx-both-chinese": tmx([("繁體", *pair) for pair in PAIRS], ("zh-TW", "zh-CN", "msa")),
    "xliff-1": '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file source-language="zh" target-language="ms">'
    + sides('<trans-unit><source><x id="1"/>{}</source><target><g id="2">{}</g></target></trans-unit>')
    + '<trans-unit><source>新</source><target state="new">新</target></trans-unit></file></xliff>',
    "xliff-2": '<xliff srcLang="zh-Hans" trgLang="ms"><file>'
    + sides("<unit><segment><source>{}</source><target>{}</target></segment></unit>")
    + "</file></xliff>",
    "po": po(PAIRS, Language="ms"),
    "jsonl": "\n".join(json.dumps({"id": 1, "translation": {"ms": t, "zh": s}}, ensure_ascii=False) for s, t in PAIRS),
    "jsonl-flat": "\n\n".join(json.dumps({"zh-CN": source, "ms": target}) for source, target in PAIRS),
    "json-roles": json.dumps([{"source": source, "target": target} for source, target in PAIRS], indent=2),
}
SAVINGS = {
    "utf-8": str.encode,
    "notepad": lambda text: text.replace("\r", "").replace("\n", "\r\n").encode("utf-8-sig"),
    "old-mac": lambda text: text.replace("\r", "").replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-no-mark": lambda text: text.encode("utf-16-be"),
    "gb18030": lambda text: text.encode("gb18030"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode(), preset=0),
    "zstandard": lambda text: zstd.compress(text.encode()),
    "zip": zipped,
}


@pytest.mark.parametrize("kind", TEXTS)
def test_every_format_in_every_saving(tmp_path, kind):
    for name, saving in SAVINGS.items():
        assert read_pairs(save(tmp_path, "corpus", saving(TEXTS[kind])), ZH_MS) == PAIRS, name


@pytest.mark.parametrize("saving", SAVINGS)
def test_plain_text_as_a_prefix_or_as_two_files(tmp_path, saving):
    chinese = save(tmp_path, "c.zh-CN", SAVINGS[saving](bare(pair[:1] for pair in PAIRS)))
    malay = save(tmp_path, "c.ms.txt", SAVINGS[saving](bare(pair[1:] for pair in PAIRS) + "\n\n"))
    for corpus in (tmp_path / "c", f"{chinese},{malay}", f"{malay},{chinese}"):
        assert read_pairs(corpus, ZH_MS) == PAIRS


def test_a_zip_of_both_sides_as_opus_has_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "ms-zh.txt.zip", "w") as archive:
        archive.writestr("README", "About this corpus")
        archive.writestr("QED.ms-zh.ms", bare(pair[1:] for pair in PAIRS))
        archive.writestr("QED.ms-zh.zh", bare(pair[:1] for pair in PAIRS))
    assert read_pairs(tmp_path / "ms-zh.txt.zip", ZH_MS) == PAIRS


def test_workbook_sheets(tmp_path, caplog):
    book = openpyxl.Workbook()
    sheets = {"a": [("No.", "Malay", "Chinese"), *((1, *pair) for pair in SWAPPED[:3])], "b": PAIRS[3:]}
    for title, rows in {**sheets, "about": [("Owner", "Sales"), ("Status", "Draft")]}.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "c.xlsx")
    assert read_pairs(tmp_path / "c.xlsx", ZH_MS) == PAIRS
    assert "sheet about" in caplog.text


@pytest.mark.parametrize(
    "rows",
    [
        [("一", '"Satu'), ("二", "dua"), ("三", 'tiga"')],
        [("一", '"Satu'), ('二"', "dua"), ("三", "tiga")],
        [("一", '"Satu"'), ("二", "dua")],
        [("一", '"Ya, satu"'), ("二", "tidak, dua")],
        [('"一', '"Satu'), ("二", 'kata "dua"')],
    ],
)
def test_quotation_marks_in_an_unquoted_tsv_are_text(tmp_path, rows):
    assert read_pairs(save(tmp_path, "c.tsv", bare(rows)), ZH_MS) == rows


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab \"',;|\n\u2028", max_size=8), min_size=2, max_size=6), st.sampled_from("\t,;"))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, cells, separator):
    rows = [(f"字{cell}", f"{cell}kata") for cell in cells]
    path = save(tmp_path_factory.getbasetemp(), "written.csv", quoted([ZH_MS, *rows], delimiter=separator))
    assert read_pairs(path, ZH_MS) == [tuple(map(normalize, row)) for row in rows]


def test_columns_of_one_script_are_told_apart_by_their_words(tmp_path):
    rows = [(malay, english) for (_, malay), english in zip(PAIRS, ENGLISH, strict=True)]
    assert read_pairs(save(tmp_path, "c.tsv", bare(rows)), ("en", "ms")) == [row[::-1] for row in rows]


def test_inline_codes_go_but_variables_and_breaks_stay(tmp_path):
    text = tmx([("你好，@1@2再见", "Helo @1@2bye")])
    text = text.replace("@1", "<ph>%s</ph>").replace("@2", "<ph>&lt;br/&gt;</ph><bpt>&lt;b&gt;</bpt>")
    assert read_pairs(save(tmp_path, "c.tmx", text), ZH_MS) == [("你好，%s 再见", "Helo %s bye")]


@pytest.mark.parametrize(
    "write",
    [lambda rows, tag: tmx(rows, ("en", tag)), lambda rows, tag: po(rows, Language=tag), lambda rows, _: bare(rows)],
)
def test_corpora_join_through_a_third_language(tmp_path, write):
    chinese = [*zip(ENGLISH, (pair[0] for pair in PAIRS), strict=True), ("Not for you", "不是给你的")]
    malay = list(zip(ENGLISH, (pair[1] for pair in PAIRS), strict=True))[::-1]
    names = [save(tmp_path, "a", write(malay, "ms")), save(tmp_path, "b", write(chinese, "zh_CN"))]
    (joined,) = read_corpora(names, [ZH_MS], tmp_path)[ZH_MS]
    assert list(joined.rows()) == PAIRS
    with pytest.raises(UserError, match="has text in en, ms"):
        read_pairs(names[0], ZH_MS)


def test_a_repeated_pivot_does_not_multiply_pairs(tmp_path):
    left = save(tmp_path, "a", tmx([("Open", "打开"), ("Open", "营业中")] * 500, ("en", "zh")))
    right = save(tmp_path, "b", tmx([("Open", "Buka"), ("Open", "Dibuka")] * 500, ("en", "ms")))
    assert read_pairs(f"{left},{right}", ZH_MS) == [("打开", "Buka"), ("营业中", "Dibuka")] * 500


def test_sgml_matches_documents_and_gathers_references(tmp_path):
    def document(name, text):
        return f'<DOC docid="{name}"><p>\n<seg id=1> {text} </seg>\n</p></DOC>'

    source = f'<srcset srclang="any">{document("a", "甲 & 乙")}{document("b", "丙<丁")}</srcset>'
    references = "".join(document(*item) for item in [("b", "c<d"), ("a", "a &amp; b"), ("a", "A"), ("b", "C")])
    files = save(tmp_path, "s", source), save(tmp_path, "r", f'<refset trglang="ms">{references}</refset>')
    (corpus,) = read_corpora([",".join(files)], [ZH_MS], tmp_path)[ZH_MS]
    assert list(corpus.rows()) == [("甲 & 乙", "a & b", "A"), ("丙<丁", "c<d", "C")]


ENTITY = tmx([("@", "x")]).replace("@", "&e;")
REFUSED = {
    "line 3: 3 cells": bare([*PAIRS[:2], ("一", "satu", "lebih"), *PAIRS[2:]]),
    "line 2: a quotation mark": 'zh,ms\n一,"satu\n二,dua, tiga\n',
    "line 2: the text is damaged": bare(PAIRS).encode().replace("哥".encode(), b"\xff\x93\xa5", 1),
    "no columns": bare(pair[1:] for pair in PAIRS),
    "header row": bare([("aa", "bb", "cc")] * 3),
    "cannot tell which columns": bare([("id", "Chinese"), *((str(n), pair[0]) for n, pair in enumerate(PAIRS))]),
    "swap their names": bare([ZH_MS, *SWAPPED]),
    "is empty": "\n",
    "has text in de, fr": bare([("German", "French"), ("Hund", "chien")]),
    "XML is damaged": tmx(PAIRS)[:-30],
    "depth": tmx([("@", "x")]).replace("@", "<hi>" * 300 + "</hi>" * 300),
    "XML entities": ENTITY.replace('SYSTEM "tmx14.dtd"', '[<!ENTITY e SYSTEM "secret.txt">]'),
    "entities of its own": ENTITY,
    "does not begin as TMX": '<?xml version="1.0"?><resources/>',
    "line 2: .*object a line": '{"zh": "一", "ms": "satu"}\n{"zh": ',
    "line 1: it is nested too deeply": '{"zh": ' + "[" * 100_000,
    "Syntax error.*line 2": 'msgid "a"\nmsgstx "b"\n',
    "damaged or encrypted archive": gzip.compress(bare(PAIRS).encode())[:-12],
    "damaged or encrypted archive .Unable": zstd.compress(bare(PAIRS).encode())[:4] + b"\xff" * 40,
    "over 200 times": gzip.compress(b"a\tb\n" * 250_000) * 120,
    "line 2: over 5,000,000": "一\tsatu\n" + "x" * 5_000_001,
    "save it as .xlsx": b"\xd0\xcf\x11\xe0" + bytes(100),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_damaged_or_ambiguous_is_refused_by_name(tmp_path, cause):
    with pytest.raises(UserError, match=f"corpus.*{cause}"):
        read_pairs(save(tmp_path, "corpus", REFUSED[cause]), ZH_MS)
