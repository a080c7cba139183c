import gzip
import itertools
import re

import pytest
from support import SHARED, needs_shared

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines
from fairseq_xlnmt.text.codec import RESERVED, UNK
from fairseq_xlnmt.text.languages import normalize
from fairseq_xlnmt.text.learning import SEGMENTATIONS
from fairseq_xlnmt.text.mongolian import VARIATION_SELECTORS, count_menksoft

SCRIPT = SHARED / "data/mongolian-script"


def check_properties(codec, lines, word_codec, name):
    for line in lines:
        pieces = codec.pieces(line)
        assert codec.decode_pieces(pieces) == normalize(line)
        # What fairseq's tokenize_line does.
        assert re.sub(r"\s+", " ", " ".join(pieces)).strip().split() == pieces
        if name != "sentencepiece":
            assert not any(
                piece[0] in VARIATION_SELECTORS and last[-1].isalpha() for last, piece in itertools.pairwise(pieces)
            )
        if name == "stem-suffix":
            assert all(
                len(codec.pieces(word)) <= 2 for word in map(word_codec.decode_pieces, zip(word_codec.pieces(line)))
            )


@pytest.mark.parametrize("name", SEGMENTATIONS)
@pytest.mark.parametrize("direction", [("mong", "zh"), ("zh", "mong")])
def test_joints_and_selectors_survive_in_either_direction(learn, texts, name, direction):
    codec = learn(*direction, segmentation=name).codec("mn")
    check_properties(codec, texts["mong"], learn(*direction, segmentation="word").codec("mn"), name)
    assert [codec.decode(codec.encode(line)) for line in texts["mong"]] == texts["mong"]


@needs_shared
@pytest.mark.parametrize("name", SEGMENTATIONS)
def test_real_traditional_mongolian_round_trips(learn, name):
    folder = SHARED / "data/ukui-mong-zh"
    corpus = {
        side: [line for path in sorted(folder.glob(f"*.{side}")) for line in read_lines(path)]
        for side in ("mong", "zh")
    }
    samples = read_lines(SCRIPT / "delehi-samples.txt")
    for table in ("menksoft-unicode-pairs", "menksoft-delehi-converted", "udhr-article1"):
        samples += [
            cell
            for row in read_lines(SCRIPT / f"{table}.tsv")
            for cell in row.split("\t")
            if "ᠠ" <= max(cell, default="") < "\ue000"
        ]
    training = {side: lines[:300] for side, lines in corpus.items()}
    pipeline, words = (learn("mong", "zh", training, segmentation=each) for each in (name, "word"))
    check_properties(pipeline.codec("mong"), corpus["mong"] + samples, words.codec("mong"), name)
    check_properties(pipeline.codec("zh"), corpus["zh"], words.codec("zh"), name)


@pytest.mark.parametrize(
    ("language", "line", "pieces"),
    [
        ("mong", "ᠨᠣᠮ\u202fᠤᠳ\u202fᠤᠨ᠃", "▁ᠨᠣᠮ ᠆ᠤᠳ ᠆ᠤᠨ ᠃"),
        ("mong", "ᠮᠣᠩᠭᠣᠯ\u180eᠤᠨ", "▁ᠮᠣᠩᠭᠣᠯ ᠇ᠤᠨ"),
        ("mong", "ᠬᠠᠷ\u180eᠠ ᠨᠣᠮ\u180eᠠᠴᠠ", "▁ᠬᠠᠷ᠇ᠠ ▁ᠨᠣᠮ ᠇ᠠᠴᠠ"),  # a final vowel is no suffix
        ("mn", "Chrome-ийн цонх.", "▁Chrome -ийн ▁цонх ."),
        ("zh", "无法打开 Chrome 文件。", "无法 打开 ▁Chrome ▁文件 。"),
    ],
)
def test_words(learn, language, line, pieces):
    codec = learn(language, "ms", segmentation="word").codec(language)
    assert codec.pieces(line) == pieces.split()


def test_the_longest_listed_suffix_is_cut_once(learn):
    codec = learn("mn", "zh", segmentation="stem-suffix", suffixes=["-ын", "ууд", "уудын", "н"]).codec("mn")
    assert codec.pieces("Файлуудын ФАЙЛЫН ын нэр") == ["▁Файл", "уудын", "▁ФАЙЛ", "ЫН", "▁ын", "▁нэр"]


def test_morfessor_finds_stems_and_repeats_itself(learn):
    stems, suffixes = (
        ["файл", "хавтас", "зураг", "баримт", "систем", "програм", "төхөөрөмж"],
        ["", "ууд", "аас", "тай", "уудаас"],
    )
    words = [stem + suffix for stem in stems for suffix in suffixes]
    first, second = (learn("mn", "zh", {"mn": words[:-1], "zh": ["文件"]}, segmentation="stem-suffix") for _ in "12")
    assert first.codec("mn").pieces(f"Файлаас {words[-1]}") == ["▁Файл", "аас", "▁төхөөрөмж", "уудаас"]
    assert first.codec("mn").symbols == second.codec("mn").symbols


def test_more_merges_give_fewer_pieces_and_no_cut_parts_a_selector(learn, texts):
    few, many = (learn("mong", "zh", segmentation="bpe", merges=merges).codec("mong") for merges in (1, 100))
    assert len(few.encode(texts["mong"][3])) > len(many.encode(texts["mong"][3])) == 4
    assert few.pieces("ᠽ\u180bᠼ\u180f") == ["▁ᠽ\u180b", "ᠼ\u180f"]


def test_a_cap_keeps_the_commonest_pieces(learn):
    pipeline = learn("mn", "ms", segmentation="word", max_source_vocabulary=1, max_target_vocabulary=2)
    assert pipeline.codec("mn").symbols[len(RESERVED) :] == ["▁", "▁нэр"]
    assert len(pipeline.codec("ms").symbols) == len(RESERVED) + 3
    ids = pipeline.codec("mn").encode("Файлын нэр")
    assert ids[0] == UNK and pipeline.codec("mn").decode(ids) == "нэр"


def test_menksoft_is_refused_but_strays_are_counted(texts):
    assert count_menksoft([*texts["mong"], "ᠨᠣᠮ\ue264 ᠬᠡᠯᠡ\ue2b5"], "a.mong") == 2
    with pytest.raises(UserError, match=r"a\.mong is in Menksoft.*convert"):
        count_menksoft([*texts["mong"], "\ue2f1\ue289\ue2bc\ue2ea \ue289\ue2f9\ue2b1\ue26c" * 2], "a.mong")


@needs_shared
def test_real_menksoft_text():
    assert (
        count_menksoft((line for path in SHARED.glob("data/ukui-mong-zh/*.mong") for line in read_lines(path)), "") == 4
    )
    with gzip.open(SCRIPT / "menksoft-words.txt.gz", "rt", encoding="utf-8") as file, pytest.raises(UserError):
        count_menksoft(file, "words")
