import random

import numpy as np
import pytest
import torch
from support import refusal

from fairseq_xlnmt.cli import main
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, write_lines
from fairseq_xlnmt.modules.permutation_lm import load_xlnet, pack_blocks, permutation_batch
from fairseq_xlnmt.text.encoder_codec import EncoderCodec
from fairseq_xlnmt.text.pretrained import load_tokenizer
from fairseq_xlnmt.workflows.pretrain import pretrain
from fairseq_xlnmt.workflows.pretrain_options import PretrainOptions

TINY = {"layers": 1, "width": 32, "batch_size": 8}


@pytest.fixture(scope="module")
def lines(texts):
    generator = random.Random(1)
    phrases = [line.replace("{1} ", "") for line in texts["mong"]]
    return [" ".join(generator.choices(phrases, k=4)) for _ in range(500)]


@pytest.fixture(scope="module")
def corpus(lines, tmp_path_factory):
    path = tmp_path_factory.mktemp("monolingual") / "text.mong"
    write_lines(path, lines)
    return path


@pytest.fixture(scope="module")
def encoder(corpus):
    out = corpus.parent / "xlnet"
    flags = "--layers 1 --width 32 --batch-size 8 --updates 250 --lr 0.01"
    assert main(["pretrain", str(corpus), "--out", str(out), *flags.split()]) == 0
    return out


def test_it_learns_from_context(encoder, lines):
    tokenizer, _ = load_tokenizer(str(encoder))
    counts = np.bincount([index for line in lines for index in tokenizer(line, add_special_tokens=False)["input_ids"]])
    shares = counts[counts > 0] / counts.sum()
    without_context = -(shares * np.log(shares)).sum()
    assert read_json(encoder / "pretraining.json")["best"]["loss"] < 0.75 * without_context


def test_whoever_can_read_the_folder_can_read_its_weights(encoder):
    assert (encoder / "model.safetensors").stat().st_mode == (encoder / "pretraining.json").stat().st_mode


def test_prepare_takes_the_folder_with_mongolian_intact(encoder, lines):
    codec = EncoderCodec.learn(str(encoder), lines)
    assert codec.coverage(lines)["unknown_to_encoder"] == 0
    for line in lines[:30]:
        assert codec.decode(codec.encode(line)) == line
        assert min(codec.vocabulary.ids[index] for index in codec.encode(line)) >= 0
    assert (len(codec.vocabulary.prefix_ids), len(codec.vocabulary.suffix_ids)) == (0, 2)


def test_a_prediction_sees_earlier_answers_but_never_its_own(encoder, lines):
    from transformers import XLNetLMHeadModel

    tokenizer, config = load_tokenizer(str(encoder))
    config.n_layer = 3  # a leak needs a second layer to travel through
    torch.manual_seed(0)
    model, batch = XLNetLMHeadModel(config).eval(), permutation_batch(pack_blocks(lines, tokenizer)[:1], tokenizer)
    positions, labels = batch["target_mapping"][0].argmax(dim=1), batch.pop("labels")
    assert labels[0].tolist() == batch["input_ids"][0, positions].tolist()
    logits, others_changed = model(**batch).logits[0], False
    for number, position in enumerate(positions):
        changed = model(**batch | {"input_ids": batch["input_ids"].index_fill(1, position, 0)}).logits[0]
        assert torch.equal(changed[number], logits[number])
        others_changed |= not torch.equal(changed, logits)
    assert others_changed


def test_a_resumed_run_equals_an_unbroken_one(corpus, tmp_path):
    options, messages = PretrainOptions(updates=10, **TINY), []

    def interrupt(message):
        if message.startswith("update 6"):
            raise KeyboardInterrupt

    unbroken = pretrain([corpus], tmp_path / "unbroken", options, messages.append)
    with pytest.raises(KeyboardInterrupt):
        pretrain([corpus], tmp_path / "broken", options, interrupt)
    with pytest.raises(UserError, match="different updates"):
        pretrain([corpus], tmp_path / "broken", PretrainOptions(updates=11, **TINY))
    assert pretrain([corpus], tmp_path / "broken", options, messages.append) == unbroken
    assert "resuming after update 5" in messages
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("unbroken", "broken")}) == 1


def test_continuing_starts_from_the_given_weights(encoder, corpus, tmp_path):
    record = pretrain([corpus], tmp_path / "more", PretrainOptions(start=str(encoder), updates=2), lambda _: None)
    assert record["best"]["loss"] == pytest.approx(read_json(encoder / "pretraining.json")["best"]["loss"], abs=0.3)
    before, after = (load_xlnet(str(folder)).lm_loss.weight for folder in (encoder, tmp_path / "more"))
    assert not torch.equal(before, after)


def test_mistakes_are_refused_and_leave_nothing_behind(encoder, encoder_folders, corpus, tmp_path):
    write_lines(tmp_path / "short", ["a few words"])
    write_lines(tmp_path / "other", [f"совсем другой язык {number}" for number in range(300)])
    for text, out, start, message in [
        (tmp_path / "short", "out", None, "too few"),
        (tmp_path / "other", "out", str(encoder), "is unknown to"),
        (corpus, "out", str(encoder_folders["bert"]), "only an XLNet"),
        (corpus, ".", None, "not written by this command"),
    ]:
        with pytest.raises(UserError, match=message):
            pretrain([text], tmp_path / out, PretrainOptions(start=start))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other", "short"]
    assert "multiple of 32" in refusal("pretrain", corpus, "--out", tmp_path / "out", "--width", 50)
