"""Files that other people's tools wrote."""

import pytest
from support import SHARED, needs_shared

from fairseq_xlnmt.corpus.reading import read_corpora, read_pairs
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines

pytestmark = needs_shared
CASES = SHARED / "cases"


@pytest.mark.parametrize(
    "name",
    [
        "bom-crlf",
        "breaks-inside-lines",
        "no-final-newline",
        "excel-unicode-text.txt",
        "excel-gb18030.csv",
        "semicolon-title-row.csv",
        "malay-first.csv",
        "workbook.xlsx",
        "inline-tags.tmx",
    ],
)
def test_awkward_files_give_the_clean_pairs(name):
    expected = zip(read_lines(CASES / "expected.zh"), read_lines(CASES / "expected.ms"), strict=True)
    assert read_pairs(CASES / name, ("zh", "ms")) == list(expected)


@pytest.mark.parametrize(
    ("name", "direction", "message"),
    [
        ("unequal-lines", ("zh", "ms"), r"lines\.zh has 12 lines and .*lines\.ms has 11"),
        ("damaged-byte", ("zh", "ms"), r"byte\.zh, line 8: the text is damaged"),
        ("menksoft", ("mn", "zh"), r"menksoft\.mong is in Menksoft.*convert"),
    ],
)
def test_refusals(name, direction, message):
    with pytest.raises(UserError, match=message):
        read_pairs(CASES / "refuse" / name, direction)


@pytest.mark.parametrize(
    ("names", "direction", "pairs", "references"),
    [
        ("tico19.en-ms.tmx.gz", "en-ms", 3071, 1),
        ("tico19.en-zh.tmx.zip", "en-zh", 3071, 1),
        ("tico19.en-zh.tmx.zip,tico19.en-ms.tmx.gz", "zh-ms", 3071, 1),
        ("tico19-terms.en-ms.csv", "en-ms", 328, 1),
        ("focus-ios.ms.xliff", "en-ms", 134, 1),
        ("ukui-settings-daemon.mn.po", "en-mong", 224, 1),
        ("ukui-settings-daemon.zh_CN.po", "zh-en", 147, 1),
        ("gatitos.en_fr.tsv", "en-fr", 3999, 1),
        ("newstest2019-ende-src.en.sgm,newstest2019-ende-ref.de.sgm", "en-de", 75, 1),
        ("wmttest2022.en-zh.first8docs.xml", "en-zh", 116, 2),
        ("wmt16.en-ro.val.jsonl", "en-ro", 16, 1),
    ],
)
def test_published_files(tmp_path, names, direction, pairs, references):
    direction = tuple(direction.split("-"))
    name = ",".join(str(SHARED / "data" / "formats" / name) for name in names.split(","))
    (corpus,) = read_corpora([name], [direction], tmp_path)[direction]
    assert [sum(map(bool, row)) for row in corpus.rows()] == [1 + references] * pairs
