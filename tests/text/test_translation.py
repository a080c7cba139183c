import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import RESERVED, UNK
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.text.learning import SEGMENTATIONS
from fairseq_xlnmt.text.placeholders import find_placeholders
from fairseq_xlnmt.text.splitting import split_sentences, split_to_fit
from fairseq_xlnmt.text.translation import (
    MAX_LINE_CHARACTERS,
    Hypothesis,
    finish,
    prepare_source,
    replace_unknowns,
    translate_lines,
)

ZH_MS = ("zh", "ms")
FRAGMENTS = [
    "%s",
    "%1$d",
    "{name}",
    "{1}",
    "<b>",
    "</b>",
    "https://example.com/a",
    "a@example.com",
    "文件",
    *"。，. \n\u202f",
]
LINES = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=30).map("".join)


class Echo:
    """A perfect copier, for a pipeline with one vocabulary."""

    def __call__(self, sources):
        self.sources = sources
        return [[Hypothesis(ids, -1.0)] for ids in sources]


def saying(codec, *lines):
    return lambda sources: (
        [[Hypothesis(codec.encode(line), -rank) for rank, line in enumerate(lines, 1)]] * len(sources)
    )


def best(*args, **options):
    return [translations[0].text for translations in translate_lines(*args, **options)]


@pytest.mark.parametrize("name", SEGMENTATIONS)
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(lines=st.lists(LINES, max_size=4), seed=st.integers(0, 999))
def test_even_a_babbling_model_keeps_lines_blanks_and_placeholders(pipelines, name, lines, seed):
    size, generator = len(pipelines[name].codec("ms").symbols), random.Random(seed)

    def babble(source):
        ids = [generator.randrange(generator.choice([len(RESERVED), size])) for _ in range(generator.randrange(9))]
        return Hypothesis(ids, -1.0, [generator.randrange(len(source) + 1) for _ in ids])

    def search(sources):
        assert all(0 < len(ids) <= 12 for ids in sources)
        return [[babble(ids), babble(ids)] for ids in sources]

    results = translate_lines(lines, pipelines[name], ZH_MS, search, nbest=2, max_tokens=12, replacements={})
    for line, translations in zip(lines, results, strict=True):
        assert 1 <= len(translations) <= 2
        for text in (translation.text for translation in translations):
            assert bool(text.strip()) == bool(line.strip()) and len(text.splitlines()) <= 1
            assert Counter(find_placeholders(text)) == Counter(find_placeholders(normalize(line)))


@pytest.mark.parametrize(
    "line",
    ["打开文件。" * 40, "打开文件，" * 40, "buka fail " * 99, "文" * 500, "x" * 3000, "{a}文%s，" * 30, "é\u0323" * 90],
    ids=["sentences", "clauses", "words", "characters", "one word", "placeholders", "marks"],
)
def test_a_long_line_is_split_and_nothing_is_lost(pipelines, line):
    search = Echo()
    [text] = best([line], pipelines["sentencepiece"], ZH_MS, search, max_tokens=20)
    assert text.replace(" ", "") == normalize(line).replace(" ", "")
    assert max(map(len, search.sources)) <= 20


def test_more_placeholders_than_mask_tokens(pipelines):
    line, search = " ".join(f"a %{number}$s" for number in range(1, 41)), Echo()
    assert best([line], replace(pipelines["sentencepiece"], usual_lengths={"zh": 200}), ZH_MS, search) == [line]
    codec = pipelines["sentencepiece"].codec("zh")
    assert "{16}" in codec.decode(search.sources[0]) and not any("{17}" in codec.decode(ids) for ids in search.sources)


@pytest.mark.parametrize(
    "sentences",
    [
        ["他说：“好。”", "真的吗？！", "是!", "3.5 元"],
        ["Dr. Lee paid 3.5 ringgit, e.g. in the U.S. Army. ", 'He said "no." ', "Why? ", "Fine"],
        ["ᠨᠣᠮ᠃ ", "ᠬᠡᠯᠡ᠃"],
        ["Сайн уу? ", "Сайн."],
    ],
)
def test_sentences(sentences):
    assert split_sentences("".join(sentences)) == sentences


def test_clauses_are_packed_and_preferred_to_spaces():
    parts = split_to_fit("a b, c d, e f g h i j k l, m", lambda text: len(text) <= 10)
    assert list(parts) == ["a b, c d, ", "e f g h i ", "j k l, ", "m"]


@pytest.mark.parametrize(("target", "sentence", "joined"), [("ms", "Baik.", "Baik. Baik."), ("zh", "好。", "好。好。")])
def test_parts_are_rejoined_with_the_target_languages_spacing(learn, target, sentence, joined):
    pipeline = learn("mn", target)
    line = "Файлыг нээх " * 8 + "нэр. Цонхны " + "нэр " * 15
    assert best([line], pipeline, ("mn", target), saying(pipeline.codec(target), sentence)) == [joined]


def test_what_needs_no_model_never_reaches_it(pipelines):
    lines = ["", " \t", "%s {a}", "* * *", "https://example.com"]
    assert best(lines, pipelines["word"], ZH_MS, None) == ["", "", *lines[2:]]


def test_an_empty_answer_gives_way_to_the_next_and_then_to_the_source(pipelines):
    pipeline = pipelines["sentencepiece"]
    assert best(["打开"], pipeline, ZH_MS, saying(pipeline.codec("ms"), "", "Buka")) == ["Buka"]
    assert best(["打开"], pipeline, ZH_MS, saying(pipeline.codec("ms"), "{1}")) == ["打开"]


def test_nbest_lists_are_distinct_and_sorted(pipelines):
    pipeline = pipelines["sentencepiece"]
    search = saying(pipeline.codec("ms"), "A.", "A. {1}", "B.", "C.")
    short, long = translate_lines(["打开", "甲乙丙丁戊。己庚辛壬癸。"], pipeline, ZH_MS, search, nbest=2)
    assert [(translation.text, translation.score) for translation in short] == [("A.", -1), ("B.", -3)]
    assert [(translation.text, translation.score) for translation in long] == [("A. A.", -1), ("B. A.", -2)]


def test_glossary_and_switching_protection_off(pipelines):
    pipeline = pipelines["sentencepiece"]
    search = saying(pipeline.codec("ms"), "Buka {1}")
    assert best(["打开证书"], pipeline, ZH_MS, search, glossary={"证书": "sijil digital"}) == ["Buka sijil digital"]
    assert best(["打开 %s"], pipeline, ZH_MS, search, protect=False) == ["Buka {1}"]


def test_unknown_words(pipelines):
    source, target = map(pipelines["word"].codec, ZH_MS)
    hypothesis = Hypothesis([*target.encode("Buka"), UNK, *target.encode("fail"), UNK], -1.0, [2, 1, 2, 2])
    prepared = prepare_source("打开图片Firefox", source)
    assert finish(prepared, hypothesis, target, {"图片": "▁gambar"}) == "Buka gambar fail Firefox"
    assert finish(prepared, hypothesis, target) == "Buka fail"
    pieces = [target.symbols[index] for index in hypothesis.ids]
    assert replace_unknowns(pieces, hypothesis, ["▁a", "▁b", "▁c"], {"▁b": "▁x"}) == ["▁Buka", "▁x", "▁fail", "▁c"]


def test_input_that_cannot_be_translated_is_refused(learn, pipelines):
    with pytest.raises(UserError, match="limit is 1,000,000"):
        translate_lines(["文" * (MAX_LINE_CHARACTERS + 1)], pipelines["word"], ZH_MS, None)
    with pytest.raises(UserError, match="Menksoft"):
        translate_lines(["\ue2f1\ue289\ue2bc\ue2ea"], learn("mong", "zh"), ("mong", "zh"), None)
