import json
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import write_toy_corpus

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.text.codec import MASKS, RESERVED, SPECIALS
from fairseq_xlnmt.text.languages import bleu_tokenizer, normalize, parse_language, same_language
from fairseq_xlnmt.text.learning import SEGMENTATIONS, PipelineOptions, learn_pipeline
from fairseq_xlnmt.text.pipeline import BACKTRANSLATED, BOS, EOS, PAD, UNK, Pipeline, tag_backtranslated
from fairseq_xlnmt.text.sentencepiece_codec import fitted_size

AWKWARD = [*SPECIALS, "<0x41>", "{1}", "{17}", "@@", "</w>", "文件", "fail", *"▁␛᠆᠇nw \u202f\u180e\u180b\r\0\u0301ᠠ"]
LINES = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=5), max_size=10).map("".join)
seeded = settings(derandomize=True, database=None, deadline=None)


@pytest.mark.parametrize(("tag", "name"), [("zh-CN", "zh"), ("ms_MY", "ms"), ("MN-Mong", "mn"), ("mong", "mong")])
def test_language_names(tag, name):
    assert parse_language(tag) == name


@pytest.mark.parametrize("tag", ["xx", "chinese", "", "../zh"])
def test_unknown_languages_are_refused(tag):
    with pytest.raises(UserError, match="BCP 47"):
        parse_language(tag)


def test_language_rules_follow_the_language_not_its_spelling():
    assert same_language("mong", "mn") and same_language("zho_Hans", "ZH-cn") and same_language("zsm", "ms")
    assert not same_language("ms", "mn")
    assert [bleu_tokenizer(tag) for tag in ("zh-TW", "zho", "ms", "ja")] == ["zh", "zh", "13a", "char"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (" a\rb\u2028c\t d\xa0e\n", "a b c d e"),
        ("e\u0301，？", "é，？"),
        ("ᠨᠣᠮ\u202fᠤᠨ\u180eᠢ\u180b\u200c", "ᠨᠣᠮ\u202fᠤᠨ\u180eᠢ\u180b\u200c"),
        ("\u202f ", ""),
        ("a\ud800", "a\ufffd"),
    ],
)
def test_normalize(line, expected):
    assert normalize(line) == expected


def test_a_pile_of_combining_marks_is_normalised_in_linear_time():
    line = normalize("1" + "\u0301\u0323" * 200_000)
    assert line.count("\u0301") == 200_000 and normalize(line) == line


@seeded
@given(LINES)
@example("␛\u0301 ▁\u0338")
def test_any_line_round_trips_and_never_becomes_a_special_symbol(pipelines, line):
    for name, pipeline in pipelines.items():
        for codec in map(pipeline.codec, ("zh", "ms")):
            ids, pieces = codec.encode(line), codec.pieces(line)
            assert codec.decode_pieces(pieces) == normalize(line)
            assert " ".join(pieces).split() == pieces and len(pieces) == len(ids)
            assert not {BOS, PAD, EOS, BACKTRANSLATED} & set(ids)
            assert codec.encode_batch([line]) == [ids]
            if name == "sentencepiece":
                assert UNK not in ids and codec.decode(ids) == normalize(line)


@pytest.mark.parametrize("name", SEGMENTATIONS)
def test_masks_are_single_pieces_that_keep_their_spacing(pipelines, name):
    codec = pipelines[name].codec("ms")
    assert codec.symbols[: len(RESERVED)] == RESERVED and len(set(codec.symbols)) == len(codec.symbols)
    line = "{1}Buka {2}, {16}{3} fail"
    assert [piece for piece in codec.pieces(line) if piece in MASKS] == ["{1}", "{2}", "{16}", "{3}"]
    assert codec.decode_pieces(codec.pieces(line)) == line
    assert codec.decode([BOS, *tag_backtranslated(codec.encode("Buka fail")), UNK, EOS, PAD]) == "Buka fail"


@pytest.mark.parametrize("name", SEGMENTATIONS)
def test_a_saved_pipeline_encodes_the_same(pipelines, name, tmp_path):
    pipelines[name].save(tmp_path)
    loaded = Pipeline.load(tmp_path)
    for language, line in (("zh", "打开新的证书文件"), ("ms", "Membukakan tetingkapnya sekarang")):
        assert loaded.codec(language).encode(line) == pipelines[name].codec(language).encode(line)
    assert (loaded.codec("zh") is loaded.codec("ms")) == (name == "sentencepiece")


def test_loading_imports_no_deep_learning_library(learn, encoder_folders, tmp_path):
    learn("zh", "ms", encoder=str(encoder_folders["bert"])).save(tmp_path)
    script = (
        "import sys, pathlib; from fairseq_xlnmt.text.translation import Pipeline\n"
        "assert Pipeline.load(pathlib.Path(sys.argv[1])).codec('zh').encode('文件')\n"
        "assert not {'torch', 'transformers', 'fairseq'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "version 2"), ({"vocabularies": [{"kind": "../x", "languages": ["zh"]}]}, "damaged")],
)
def test_a_newer_or_damaged_pipeline_is_refused(pipelines, tmp_path, change, message):
    pipelines["word"].save(tmp_path)
    path = tmp_path / "pipeline.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        Pipeline.load(tmp_path)


def test_directions(texts, tmp_path):
    for language, lines in texts.items():
        write_lines(tmp_path / language, lines)
    directions = [("mn", "zh"), ("mong", "zh"), ("zh", "ms")]
    pipeline = learn_pipeline({language: tmp_path / language for language in texts}, directions)
    assert pipeline.languages == ["mn", "mong", "ms", "zh"]
    assert pipeline.direction("mong", None) == ("mong", "zh")
    assert pipeline.direction("zh-CN", None) == pipeline.direction(None, "ms") == ("zh", "ms")
    for src, tgt in ((None, None), ("ms", "zh")):
        with pytest.raises(UserError, match="mn-zh, mong-zh, zh-ms"):
            pipeline.direction(src, tgt)


def test_a_small_corpus_gets_no_rare_pieces(learn, tmp_path):
    write_toy_corpus(tmp_path)
    toy = {language: read_lines(tmp_path / f"train.{language}")[:500] for language in ("zh", "ms")}
    codec = learn("zh", "ms", toy).codec("ms")
    assert len(codec.symbols) < 400 and codec.pieces("sembilan kosong") == ["▁sembilan", "▁kosong"]


def test_the_vocabulary_fits_the_corpus(learn):
    assert [fitted_size(lines, 2) for lines in (5_000, 30_000, 60_000, 400_000, 10**7)] == [
        4000,
        8000,
        8000,
        16000,
        32000,
    ]
    assert fitted_size(60_000, 1) == 4000
    assert len(learn("zh", "ms", vocabulary_size=360).codec("ms").symbols) == 360
    with pytest.raises(UserError, match=r"ask for \d+ or more"):
        learn("zh", "ms", vocabulary_size=100)


@pytest.mark.parametrize("name", SEGMENTATIONS)
@pytest.mark.parametrize("line", ["a", "{1}", "字" * 30_000], ids=["letter", "mask", "long"])
def test_any_corpus_is_enough(learn, name, line):
    pipeline = learn("zh", "ms", {"zh": [line], "ms": [line[:9]]}, segmentation=name)
    assert pipeline.codec("zh").decode(pipeline.codec("zh").encode(line)) == line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segmentation": "char"}, "choose from"),
        ({"merges": 100}, "--merges needs --segmentation bpe"),
        ({"segmentation": "word", "max_target_vocabulary": 0}, "at least 1"),
        ({"encoder": "bert"}, "several directions"),
    ],
)
def test_clashing_options_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        PipelineOptions(**options).check([("zh", "ms"), ("ms", "zh")])
