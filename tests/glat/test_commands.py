"""Tiny models learn to respell digits in three languages, through the real commands."""

import json
import random
import re
import shutil

import numpy as np
import pytest
import torch
from support import DIGITS, refusal, run, xlnmt

from fairseq_xlnmt import Translator
from fairseq_xlnmt.cli import main
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.metrics.repeats import repeats
from fairseq_xlnmt.metrics.retrieval import retrieval_accuracy
from fairseq_xlnmt.tasks.trainer import StagedTrainer
from fairseq_xlnmt.workflows.train import export_best, run_training, training_command

DIRECTIONS = ["en-de", "de-en", "en-fr", "fr-en"]
TINY = ["--dropout", "0", "--lr", "1e-2", "--warmup-updates", "30", "--max-tokens", "256", "--precision", "float32"]
for side in ("encoder", "decoder"):
    TINY += [f"--{side}-layers", "1", f"--{side}-embed-dim", "32", f"--{side}-ffn-embed-dim", "64"]


def spell(number, language):
    return " ".join(DIGITS[language].split()[int(digit)] for digit in number)


def command(*args):
    assert main(list(map(str, args))) == 0


def train(data, preset, out, *flags):
    run_training(training_command(data, preset, out, [*TINY, *map(str, flags)]), out)


def history(folder):
    return list(map(json.loads, read_lines(folder / "history.jsonl")))


def translations(output):
    lines = sorted((int(number), text) for number, text in re.findall(r"^D-(\d+)\t\S+\t(.*)$", output, re.MULTILINE))
    return [text for _, text in lines]


def prepare(corpus, pairs, out):
    splits = [word for split in ("train", "valid", "test") for word in (f"--{split}", corpus / split)]
    command("prepare", "--pairs", pairs, *splits, "--out", out)
    return out


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Unlike the shared toy corpus, this one repeats digits."""
    folder, generator = tmp_path_factory.mktemp("corpus"), random.Random(1)
    numbers = ["".join(generator.choices("0123456789", k=generator.randint(1, 6))) for _ in range(1500)]
    numbers = [number for number in dict.fromkeys(numbers) if number != "112"]
    for split, part in {"train": numbers[:-60], "valid": numbers[-60:-30], "test": numbers[-30:]}.items():
        for language in ("en", "de", "fr"):
            write_lines(folder / f"{split}.{language}", (spell(number, language) for number in part))
    return folder


@pytest.fixture(scope="module")
def data(corpus):
    return prepare(corpus, ",".join(DIRECTIONS), corpus / "data")


@pytest.fixture(scope="module")
def switch_glat(data):
    out = data.parent / "switch-glat"
    xlnmt("train", data, "--preset", "switch-glat", "--out", out, *TINY, "--max-update", 400, "--validate-interval", 9)
    return out


@pytest.fixture(scope="module")
def transformer(data):
    train(
        data, "multilingual-transformer", data.parent / "transformer", "--max-update", 1000, "--validate-interval", 99
    )
    return data.parent / "transformer"


@pytest.fixture(scope="module")
def translator(switch_glat):
    return Translator.load(switch_glat / "model", engine="fairseq")


@pytest.mark.parametrize("system", ["switch_glat", "transformer"])
def test_one_model_learns_every_direction(request, system):
    scores = history(request.getfixturevalue(system))[-1]["bleu_by_direction"]
    assert list(scores) == DIRECTIONS and min(scores.values()) > 85


@pytest.mark.parametrize("number", ["112", "7", "40953"])
@pytest.mark.parametrize("language", ["de", "fr"])
def test_the_tag_selects_the_language_and_a_true_repeat_survives(translator, number, language):
    assert translator.translate([spell(number, "en")], src="en", tgt=language) == [spell(number, language)]


def test_empty_and_overlong_lines_are_translated(translator):
    empty, long = translator.translate(["", spell("1234" * 400, "en")], src="en", tgt="de")
    assert empty == "" and len(long.split()) > 800


def test_the_log_follows_glancing_and_code_switching(switch_glat):
    rows = [json.loads(row) for row in re.findall(r"train_inner \| (.*)", (switch_glat / "train.log").read_text())]
    assert [float(rows[end]["glance_ratio"]) for end in (0, 27)] == pytest.approx([0.5, 0.36], abs=0.005)
    assert min(int(row["num_updates"]) for row in rows if row.get("bigram_match")) == 290
    shares = {int(row["num_updates"]): float(row["csbt_in_language"]) for row in rows if row.get("csbt_in_language")}
    assert min(shares) > 200 and 0 < max(shares.values()) <= 1


def test_raw_and_binarised_decoding_agree(data, switch_glat, translator):
    sources = read_lines(data / "text/test.en-fr.en")
    flags = [data, "--user-dir", "fairseq_xlnmt", "--path", switch_glat / "checkpoint_best.pt", "-s", "en", "-t", "fr"]
    expected = translator.translate(sources, src="en", tgt="fr")
    assert translations(run("fairseq-generate", *flags).stdout) == expected
    typed = run("fairseq-interactive", *flags, stdin="\n".join([*sources, ""]) + "\n")
    assert translations(typed.stdout) == [*expected, ""]


@pytest.fixture
def generate(data, monkeypatch, capsys):
    """fairseq-generate, in this process."""
    from fairseq_cli.generate import cli_main

    def call(*flags, folder=data):
        monkeypatch.setattr("sys.argv", ["generate", str(folder), "--user-dir", "fairseq_xlnmt", *map(str, flags)])
        cli_main()
        return translations(capsys.readouterr().out)

    return call


def test_the_last_model_reranks(data, switch_glat, transformer, generate):
    models = f"{switch_glat}/checkpoint_best.pt:{transformer}/checkpoint_best.pt"
    outputs = generate("--path", models, "-s", "fr", "-t", "en", "--beam", 5)
    assert np.mean(np.equal(outputs, read_lines(data / "text/test.fr-en.en"))) > 0.85


@pytest.mark.parametrize("flags", [[], ["-s", "en"], ["-s", "en", "-t", "cs"], ["-s", "de", "-t", "fr"]])
def test_a_missing_or_unknown_direction_is_refused_with_the_known_ones(switch_glat, generate, flags):
    with pytest.raises(UserError, match="en-de, de-en, en-fr, fr-en with -s and -t"):
        generate("--path", switch_glat / "checkpoint_best.pt", *flags)


def test_glat_with_a_length_predictor_learns_a_bilingual_folder(corpus, tmp_path, generate):
    bilingual = prepare(corpus, "en-de", tmp_path / "data")
    flags = ["--decoder-normalize-before", "--encoder-normalize-before", "--validate-interval", 99]
    train(bilingual, "glat-paper", tmp_path, "--max-update", 800, "--lr-scheduler", "warmup_linear", *flags)
    model, references = ["--path", tmp_path / "checkpoint_best.pt", "--nbest", 3], read_lines(corpus / "test.de")
    assert np.mean(np.equal(generate(*model, folder=bilingual), references)) > 0.85  # one length unless asked
    assert len(generate(*model, "--iter-decode-with-beam", 3, folder=bilingual)) > 2 * len(references)


def test_a_student_of_one_direction_starts_from_its_teachers_sizes_and_weights(corpus, data, transformer, tmp_path):
    teacher, splits = export_best(data, transformer), ["--train", corpus / "train", "--valid", corpus / "valid"]
    command("prepare", "--pairs", "en-fr", *splits, "--vocabulary-from", teacher, "--out", tmp_path / "data")
    flags = ["--lr", "0", "--max-update", "1", "--no-eval-bleu"]
    run_training(training_command(tmp_path / "data", "glat", tmp_path, flags, str(teacher)), tmp_path)
    taught, student = (torch.load(run / "checkpoint_best.pt")["model"] for run in (transformer, tmp_path))
    assert set(student) - set(taught) == {"decoder.placeholders.weight"}
    assert all(student[name].equal(taught[name]) for name in taught if not name.endswith("_float_tensor"))


def test_fine_tuning_keeps_the_models_own_attention_and_alignment(data, switch_glat, tmp_path):
    model = str(switch_glat / "model")
    flags = ["--max-update", "1", "--no-eval-bleu", "--no-local-attention"]
    run_training(training_command(data, "switch-glat", tmp_path, flags, model), tmp_path)
    settings = torch.load(tmp_path / "checkpoint_last.pt")["cfg"]
    assert settings["model"].local_attention and settings["criterion"]["even_updates"] == 0


def test_a_resumed_run_equals_an_unbroken_one(data, tmp_path, monkeypatch):
    """The break comes inside the second epoch, with every schedule under way."""
    flags = ["--max-update", 24, "--max-tokens", 2048, "--dropout", 0.2, "--save-interval-updates", 17]
    flags += ["--save-interval", 9, "--validate-interval", 9, "--no-eval-bleu", "--best-checkpoint-metric", "loss"]
    stock = StagedTrainer.train_step

    def train_step(trainer, *args):
        if trainer.get_num_updates() == 17:
            shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
        return stock(trainer, *args)

    with monkeypatch.context() as patch:
        patch.setattr(StagedTrainer, "train_step", train_step)
        train(data, "switch-glat-paper", tmp_path / "whole", *flags)
    train(data, "switch-glat-paper", tmp_path / "resumed", *flags)
    assert "epoch 2 @ 17 updates" in (tmp_path / "resumed/train.log").read_text()
    whole, resumed = (torch.load(tmp_path / name / "checkpoint_last.pt")["model"] for name in ("whole", "resumed"))
    assert all(whole[name].equal(resumed[name]) for name in whole if not name.endswith("_float_tensor"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-s", "en", "-t", "de"], "trains every direction"),
        (["--sampling-temperature", "0"], "positive numbers"),
        (["--glance-start", "2"], "--glance-start must be from 0 to 1"),
        (["--arch", "tagged_transformer", "--criterion", "glancing"], "no other model does"),
    ],
)
def test_clashing_flags_are_refused(data, tmp_path, flags, message):
    with pytest.raises(UserError, match=message):
        train(data, "multilingual-transformer" if "--arch" in flags else "glat", tmp_path, *flags)


def test_probes_give_100_on_identical_lists_and_draw_words(data, switch_glat, tmp_path, capsys):
    words = {language: DIGITS[language].split() for language in ("en", "de")}
    write_lines(tmp_path / "en-de.tsv", map("\t".join, zip(words["en"], words["de"], strict=True)))
    write_lines(tmp_path / "en-fr.tsv", (f"{word}\t{word}" for word in words["en"]))
    write_lines(tmp_path / "en-cs.tsv", ["one\tjedna"])  # not a language of the model
    command("probe", switch_glat, "--words", tmp_path, "--sentences", data, "--plot", tmp_path / "words.svg", "--json")
    results = {(row["probe"], row["direction"]): row for row in json.loads(capsys.readouterr().out)["results"]}
    assert sorted(results) == [
        (probe, name) for probe in ("sentence retrieval", "word induction") for name in sorted(DIRECTIONS)
    ]
    assert results["word induction", "en-fr"]["accuracy"] == results["word induction", "fr-en"]["accuracy"] == 100
    assert results["sentence retrieval", "de-en"]["queries"] == 30
    assert ">fünf<" in (tmp_path / "words.svg").read_text(encoding="utf-8")
    assert "(de, en, fr)" in refusal("probe", switch_glat, "--words", tmp_path / "en-cs.tsv")


def test_retrieval_accepts_any_listed_translation_and_ranks_by_cosine_or_dot():
    vectors = {"a": [1, 0], "b": [0, 1], "x": [1, 0.1], "y": [0.1, 1], "long": [5, 4]}
    pairs = [("a", "x"), ("a", "long"), ("b", "y")]

    def embed(texts):
        return np.array([vectors[text] for text in texts])

    assert retrieval_accuracy(pairs, embed) == (100, 2)
    assert retrieval_accuracy(pairs, embed, cosine=False) == (50, 2)


def test_the_rate_of_repeats_counts_equal_neighbours_within_a_line():
    (measure,) = repeats([["a a a b", "b c b."], ["", ""]], [["x x y z"], ["z"]], "en")
    assert measure.scores().tolist() == [25, 0]
    assert measure.signature.endswith("references:20.00")
