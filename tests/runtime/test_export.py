"""`xlnmt export`, on checkpoints from the real training commands."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import yaml
from support import DIGITS, run, write_toy_corpus, xlnmt

from fairseq_xlnmt import Translator
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, write_json
from fairseq_xlnmt.runtime.model_card import without_paths
from fairseq_xlnmt.workflows.prepare import prepare

TINY = [
    f"--{side}-{size}"
    for side in ("encoder", "decoder")
    for size in ("layers=1", "embed-dim=16", "ffn-embed-dim=16", "attention-heads=2")
]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """A run of fairseq's own task, with a moving average, on one direction of a folder that has two."""
    work = write_toy_corpus(tmp_path_factory.mktemp("stock"), train=60)
    prepare([("zh", "ms"), ("ms", "zh")], [work / "train"], work / "data")
    flags = "data -s zh -t ms --arch transformer --share-all-embeddings --optimizer adam --lr 0.1 --batch-size 8"
    flags += " --max-update 3 --store-ema --ema-decay 0.5 --num-workers 0 --save-dir run"
    run("fairseq-train", *flags.split(), *TINY, cwd=work)
    return work


@pytest.fixture
def work(stock, tmp_path):
    return shutil.copytree(stock, tmp_path / "moved")


def test_a_stock_checkpoint_exports_its_average_with_tied_weights_once(work, command):
    command("export", work / "run", "--out", work / "model")
    state = torch.load(work / "run/checkpoint_best.pt")
    saved, name = safetensors.torch.load_file(work / "model/model.safetensors"), "encoder.embed_tokens.weight"
    assert torch.equal(saved[name], state["extra_state"]["ema"][name])
    assert not torch.equal(saved[name], state["model"][name])
    assert sum(tensor.shape == saved[name].shape for tensor in saved.values()) == 1
    assert Translator.load(work / "model", "fairseq").directions == [("zh", "ms")]
    assert "ms-zh" not in (work / "model/README.md").read_text(encoding="utf-8")


def test_a_moved_or_plain_data_folder_is_explained(work, command):
    arguments = "export", work / "run", "--out", work / "model", "--no-scores"
    elsewhere = (work / "data").rename(work / "elsewhere")
    assert "--data" in command(*arguments, refused=True)
    command(*arguments, "--data", elsewhere)
    before = (work / "model/config.json").read_bytes()

    (elsewhere / "config.json").unlink()
    assert "no pipeline/" in command(*arguments, "--data", elsewhere, refused=True)
    assert (work / "model/config.json").read_bytes() == before


def test_another_vocabulary_or_folder_is_refused(work, data, command):
    assert "do not fit" in command("export", work / "run", "--out", work / "model", "--data", data, refused=True)
    assert "not a model folder" in command("export", work / "run", "--out", work / "data", refused=True)


def test_a_damaged_or_hostile_checkpoint_is_refused(work, command):
    class Hostile:
        def __reduce__(self):
            return open, (str(work / "trace"), "w")

    path = work / "run/checkpoint_best.pt"
    path.write_bytes(path.read_bytes()[:5000])
    assert "checkpoint_best.pt is damaged" in command("export", path, "--out", work / "model", refused=True)
    torch.save({"cfg": Hostile()}, path)
    assert "run code" in command("export", path, "--out", work / "model", refused=True)
    assert not (work / "trace").exists()


def test_the_command_in_the_card_names_no_folder(tmp_path):
    command = f"fairseq-train {tmp_path} --save-dir r --a=/home/me/x/ --b ../../me/y --c org/name --d '{{\"e\": 1}}'"
    expected = "fairseq-train DATA --save-dir RUN --a=x --b y --c org/name --d '{\"e\": 1}'"
    assert without_paths(command, tmp_path) == expected


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """A model with a pretrained encoder, moved away from all that made it, and where that was."""
    from transformers import BertConfig, BertModel, BertTokenizer

    work = write_toy_corpus(tmp_path_factory.mktemp("private"), train=60, held_out=4)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", *DIGITS["zh"].split()]
    BertTokenizer({piece: index for index, piece in enumerate(pieces)}).save_pretrained(work / "bert")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(work / "bert")
    splits = [part for split in ("train", "valid", "test") for part in (f"--{split}", work / split)]
    xlnmt("prepare", "--src", "zh", "--tgt", "ms", *splits, "--encoder", work / "bert", "--out", work / "data")
    flags = "--max-update", 2, "--pretrained-encoder", work / "bert", *TINY
    xlnmt("train", work / "data", "--preset", "xlnet-transformer", "--out", work / "run", *flags)
    model = (work / "run/model").rename(tmp_path_factory.mktemp("public") / "model")
    shutil.rmtree(work)
    return model, work


@pytest.mark.parametrize("engine", ["onnx", "fairseq"])
def test_a_moved_model_needs_neither_its_data_nor_its_encoder(shipped, engine):
    assert Translator.load(shipped[0], engine, threads=1).translate(["一二三", ""], beam=1)[0]


def test_no_file_tells_where_it_was_made(shipped):
    model, work = shipped
    files = [file for file in model.rglob("*") if file.is_file()]
    assert {file.suffix for file in files} >= {".onnx", ".md", ".json", ".safetensors"}
    for secret in (work.name, "site-packages", "fairseq_xlnmt/"):
        assert [file for file in files if secret.encode() in file.read_bytes()] == []


def test_the_card_has_metadata_counts_scores_and_the_command(shipped):
    _, header, text = (shipped[0] / "README.md").read_text(encoding="utf-8").split("---\n", 2)
    metadata = yaml.safe_load(header)
    assert (metadata["language"], metadata["pipeline_tag"]) == (["ms", "zh"], "translation")
    assert [result["dataset"]["split"] for result in metadata["model-index"][0]["results"]] == ["valid", "test"]
    for fact in ("| training | zh-ms | 60 |", "tok:13a", "fairseq-train DATA ", "--pretrained-encoder bert"):
        assert fact in text


@pytest.mark.parametrize(("encoder", "cause"), [(None, "do not fit"), ({"model_type": "detr"}, "'detr' encoder")])
def test_a_folder_cannot_make_us_fetch_an_encoder(shipped, tmp_path, encoder, cause):
    copy = shutil.copytree(shipped[0], tmp_path / "copy")
    config = read_json(copy / "config.json")
    config["model"]["pretrained_config"] = encoder and json.dumps(encoder)
    write_json(copy / "config.json", config)
    with pytest.raises(UserError, match=cause):
        Translator.load(copy, "fairseq")


def test_only_a_one_pass_model_takes_a_reranker_of_its_vocabulary(model, shipped):
    with pytest.raises(UserError, match="another vocabulary"):
        Translator.load(model, reranker=shipped[0])
    with pytest.raises(UserError, match="only a one-pass model"):
        Translator.load(model, reranker=model)
