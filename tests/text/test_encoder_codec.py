import json
import shutil
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.text.codec import BYTES, RESERVED, SPECIALS
from fairseq_xlnmt.text.encoder_codec import EncoderCodec
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.pretrained import load_tokenizer
from fairseq_xlnmt.text.translation import translate_lines

FAMILIES = ["bert", "bert-uncased", "xlnet", "xlm-r", "roberta"]


@pytest.fixture(scope="module")
def codecs(encoder_folders, texts):
    return {
        name: EncoderCodec.learn(str(folder), texts["zh"] + texts["mong"]) for name, folder in encoder_folders.items()
    }


def letters(text):
    """The text as far as no encoder may change it."""
    return unicodedata.normalize("NFD", text.lower().replace(" ", ""))


@pytest.mark.parametrize("name", FAMILIES)
def test_known_text_gets_the_encoders_own_ids(codecs, encoder_folders, name):
    codec, (tokenizer, _) = codecs[name], load_tokenizer(str(encoder_folders[name]))
    vocabulary, line = codec.vocabulary, "Buka fail, membuka 文件 sijil."
    ids = [vocabulary.ids[index] for index in codec.encode(line)]
    assert vocabulary.prefix_ids + ids + vocabulary.suffix_ids == tokenizer(line)["input_ids"]
    assert vocabulary.ids[: len(RESERVED)] == [-1] * len(RESERVED) and len(vocabulary.ids) == len(codec.symbols)
    assert " ".join(codec.symbols).split() == list(dict.fromkeys(codec.symbols))


def test_special_tokens_and_lengths(codecs):
    shapes = {
        name: (len(codec.vocabulary.prefix_ids), len(codec.vocabulary.suffix_ids), codec.vocabulary.max_length)
        for name, codec in codecs.items()
    }
    assert (shapes["bert"], shapes["xlnet"], shapes["xlm-r"]) == ((1, 1, 512), (0, 2, 1024), (1, 1, 512))


@pytest.mark.parametrize(
    ("line", "pieces"),
    [
        ("membuka fail", "▁mem buka ▁fail"),
        ("“fail”…", '▁" ▁fail ▁" ▁. ▁. ▁.'),  # folded
        ("文删件", "▁文 删 ▁件"),  # an added piece
        ("memZbuka", "▁mem <0x5A> buka"),  # unseen, and the rest of the word stays
        ("failT", "▁fail <0x54>"),  # known, but not inside a word
        ("文{2}件 {1}", "▁文 {2} ▁件 {1}"),
    ],
)
def test_wordpiece_spelling(codecs, line, pieces):
    assert codecs["bert"].pieces(line) == pieces.split()


@pytest.mark.parametrize("name", FAMILIES)
def test_marks_joints_and_typed_special_tokens_are_kept(codecs, texts, name):
    codec = codecs[name]
    for line in ["мой café", "<pad> a<sep>[SEP] </s><bt> <unk>", "a\u200bb ▁ 😀", "a" * 150, *texts["mong"]]:
        assert min(codec.encode(line)) >= len(SPECIALS)
        assert letters(codec.decode(codec.encode(line))) == letters(line)
    if name != "roberta":  # where bytes are the encoder's own pieces
        assert not set(BYTES) & set(codec.pieces(texts["mong"][0]))
        assert codec.decode(codec.encode(texts["mong"][0])) == texts["mong"][0]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text(st.sampled_from("<>/spad[]SEP{1}▁ ") | st.characters(), max_size=20))
def test_no_text_is_unknown_or_vanishes(codecs, line):
    for codec in codecs.values():
        ids = codec.encode(line)
        assert all(index >= len(SPECIALS) for index in ids) and bool(ids) == bool(line.strip())


def test_coverage(codecs):
    shares = codecs["bert"].coverage(["fail", "“fail”", "删", "😀"])
    assert shares == {"unknown_to_encoder": 0.75, "folded": 0.25, "added_pieces": 0.25, "bytes": 0.25}


def test_a_portable_pipeline_needs_no_encoder_folder(learn, encoder_folders, tmp_path):
    folder = shutil.copytree(encoder_folders["xlnet"], tmp_path / "my-xlnet")
    pipeline = learn("zh", "ms", encoder=str(folder))
    pipeline.save(tmp_path / "pipeline", portable=True)
    shutil.rmtree(folder)
    loaded, line = Pipeline.load(tmp_path / "pipeline"), "删除 {1} й<pad>😀"
    assert loaded.codec("zh").encode(line) == pipeline.codec("zh").encode(line)
    assert (pipeline.encoder.name, loaded.encoder.name) == (str(folder), "my-xlnet")
    assert loaded.codec("zh") is not loaded.codec("ms")


def test_long_lines_fit_the_encoders_positions(learn, encoder_folders):
    pipeline, lengths = learn("zh", "ms", encoder=str(encoder_folders["roberta"])), []
    translate_lines(
        ["文件" * 99], pipeline, ("zh", "ms"), lambda batch: [lengths.append(len(ids)) or [] for ids in batch]
    )
    assert 10 < max(lengths) <= 20 - 3


def test_an_encoder_that_cannot_be_loaded_is_refused(encoder_folders, tmp_path):
    with pytest.raises(UserError, match="cannot load the encoder"):
        load_tokenizer(str(tmp_path))
    shutil.copy(encoder_folders["bert"] / "config.json", tmp_path)
    with pytest.raises(UserError, match="tokenizer"):
        load_tokenizer(str(tmp_path))


def test_an_encoders_own_code_is_never_run(tmp_path):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": {"AutoConfig": "custom.C"}}))
    with pytest.raises(UserError, match="cannot load the encoder"):
        load_tokenizer(str(tmp_path))
    assert not (tmp_path / "ran").exists()
