import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_xlnmt.text.glossary import Glossary
from fairseq_xlnmt.text.placeholders import TrainingMasker, find_placeholders, mask_pair, placeholders_kept
from fairseq_xlnmt.text.protection import Masked

PLACEHOLDERS = [
    "%s",
    "%d",
    "%1$s",
    "%2$05.2f",
    "%(n)d",
    "%lld",
    "%.*s",
    "%@",
    "%%",
    "%1",
    "%L2",
    "%Y",
    "%USER%",
    "%{name}",
    "{name}",
    "{1}",
    "{}",
    "{0:.2f}",
    "{x!r}",
    "{{count}}",
    "$1",
    "$name",
    "${name}",
    "$(dir)",
    "$URL$",
    "<b>",
    "</b>",
    "<br/>",
    "<0>",
    "&amp;",
    "&#39;",
    "a.b+c@example.co.uk",
    "www.example.com",
    "{ $count }",
    '<a href="https://example.com/?a=1&b=%s" download>',
    "https://example.com/a_(b)?c=%20d#e",
    "https://mn.wikipedia.org/wiki/Монгол",
    "https://example.com/{id}/edit",
]


@pytest.mark.parametrize("frame", ["{}", "Buka {}, sila.", "请打开{}文件。", "({})", "Lihat {}."])
def test_placeholders_are_found_whole(frame):
    for placeholder in PLACEHOLDERS:
        assert find_placeholders(frame.format(placeholder)) == [placeholder]


@pytest.mark.parametrize(
    "line",
    [
        "50% of 100%sure 5%-6% 95%CI",
        "a < b and c > d",
        "if a <b and c> d",
        "$20, US$5.99 or 5 $",
        "AT&T, R & D",
        "@user a@b",
        "{ a, b } <3",
    ],
)
def test_ordinary_text_has_none(line):
    assert find_placeholders(line) == []


def test_chinese_is_part_of_a_url_only_as_a_step_of_its_path():
    assert find_placeholders("见 https://example.org/wiki/中国 一文") == ["https://example.org/wiki/中国"]
    assert find_placeholders("访问https://example.org/了解详情。") == ["https://example.org/"]


@pytest.mark.parametrize("unit", ["<a b='", "<a ", "{", "{a:", "%(", "a.", "a@a.", "a://", "$(", "&a", "www."])
def test_hostile_repetition_is_matched_in_linear_time(unit):
    # A quadratic pattern would keep this test busy for many minutes.
    assert len(find_placeholders("% " + unit * 30_000)) <= 30_000


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("%1$s 的 %2$s", "{2} milik {1}", "%2$s milik %1$s"),
        ("%s 的 %d", "{2} milik {1}", "%s milik %d"),  # the program passes its arguments in this order
        ("{} 和 {name} 和 {}", "{3} {1} {2}", "{} {} {name}"),
        ("<b>甲</b><i>乙</i>", "{3}B{4} {1}A{2}", "<i>B</i> <b>A</b>"),
        ("<b>甲</b>", "{2}A{1}", "<b>A</b>"),
        ("<b>甲</b><i>乙</i>", "{1}A {3}B{2}{4}", "<b>A </b>B<i></i>"),
        ("删除 %d 个文件。", "Padam fail.", "Padam %d fail."),  # dropped
        ("打开%s。", "Buka sahaja.", "Buka sahaja %s."),
        ("%s 已删除", "Telah dipadam", "%s Telah dipadam"),
        ("打开 %s", "Buka {1} dan {1}.", "Buka %s dan."),  # repeated
        ("从 {a} 到 {b}", "Dari {1} ke {1}", "Dari {a} ke {b}"),
        ("打开 %s", "Buka {7}", "Buka %s"),  # invented
        ("打开", "Buka {1}, %s http://example.com fail", "Buka, fail"),
        ("打开 %s", "Buka 5% {1}", "Buka 5 %s"),
        ("五美元", "Harga $5", "Harga $ 5"),
        ("<无>", "<tiada>", "< tiada >"),
        ("访问 https://example.com 和 %s", "Lawati{1}dan ({2})", "Lawati https://example.com dan (%s)"),
        ("{1} 和 {1}", "{1} dan {2}", "{1} dan {1}"),
    ],
)
def test_restoring_repairs_the_models_mistakes(source, output, expected):
    assert Masked.of(source).restore(output) == expected


JUNK = [*"%s{}<>$&@/:;=.'\" 1a文", "{1}", "{2}", "{3}", "{9}", "www.", "http://", "a.com", "<a", " b=c", "amp"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PLACEHOLDERS + JUNK), max_size=8), st.lists(st.sampled_from(JUNK), max_size=14))
def test_any_output_gets_exactly_the_sources_placeholders(source, output):
    restored = Masked.of("".join(source)).restore("".join(output))
    assert Counter(find_placeholders(restored)) == Counter(find_placeholders(" ".join("".join(source).split())))


@given(st.permutations(["{1}", "{2}", "{3}", "{4}", "x"]), st.integers(0, 5))
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
def test_the_program_can_always_format_the_result(tokens, length):
    output = " ".join(tokens[:length])
    assert (Masked.of("%s 有 %d 个 %.1f%%").restore(output) % ("a", 2, 0.5)).count("0.5") == 1
    assert re.findall("<.*?>", Masked.of("<b>甲<i>乙</i></b>").restore(output)) == ["<b>", "<i>", "</i>", "</b>"]


@pytest.mark.parametrize(
    ("source", "masked", "output", "expected"),
    [
        ("打开文件夹和文件", "打开{1}和{2}", "Buka{1}dan {2}.", "Buka folder dan fail."),
        ("Open the TAB table", "Open the {1} table", "打开 {1} 表", "打开标签页表"),
        ("it is IT at %s", "it is {1} at {2}", "{2} {1}", "%s TM"),
        ("https://example.com/tab", "{1}", "{1}", "https://example.com/tab"),
        ("ᠨᠣᠮ\u180eᠤᠨ ᠨᠣᠮ\u180eᠠ", "{1}\u180eᠤᠨ ᠨᠣᠮ\u180eᠠ", "的", "书的"),
    ],
)
def test_glossary_terms(source, masked, output, expected):
    glossary = Glossary({"文件": "fail", "文件夹": "folder", "tab": "标签页", "IT": "TM", "ᠨᠣᠮ": "书", "": "x"})
    assert Masked.of(source, glossary).text == masked
    assert Masked.of(source, glossary).restore(output) == expected


def test_a_pair_is_masked_alike_on_both_sides():
    assert mask_pair("{2} 的 %s 和 %s", "%s, %s milik {2}") == ("{1} 的 {2} 和 {3}", "{2}, {3} milik {1}")


def test_the_share_kept_counts_lost_and_invented_placeholders():
    assert placeholders_kept(["%s {a}", "<b>", "x"], ["{a} % s", "<b><b>", "y"]) == (2, 4)


@pytest.mark.parametrize(
    ("pair", "share", "masked"),
    [
        (("用Chrome打开3个", "Buka 3 dengan Chrome"), 0.05, ("用{1}打开{2}个", "Buka {2} dengan {1}")),
        (("打开文件", "buka fail"), 0.03, ("打开{1}文件", "buka {1} fail")),
    ],
)
def test_a_corpus_without_placeholders_still_teaches_the_mask_tokens(pair, share, masked):
    masker = TrainingMasker()
    pairs = Counter(masker(*pair) for _ in range(1050))
    assert 1050 - pairs[pair] == pytest.approx(3 * share * 1000, abs=1)
    pairs.update(masker(*pair) for _ in range(11_000))
    assert 12_050 - pairs[pair] == pytest.approx(share * 12_000, abs=1) and masked in pairs
    assert all(find_placeholders(source) == sorted(find_placeholders(target)) for source, target in pairs)


def test_a_corpus_with_enough_placeholders_is_left_alone():
    masker = TrainingMasker()
    pairs = [("打开 {1}", "Buka {1}"), *[("打开 Chrome", "Buka Chrome")] * 5] * 50
    assert [masker(*pair) for pair in pairs] == pairs
