"""Both networks learn through the real commands, and every interface replaces their unknown words."""

import shutil

import pytest
from support import DIGITS, run, xlnmt

from fairseq_xlnmt import Translator, presets
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.text.pipeline import UNK, Pipeline
from fairseq_xlnmt.workflows.train import run_training, training_command

TINY = ["--embed-dim", 48, "--hidden-dim", 48, "--dropout", 0, "--lr", 0.01, "--max-tokens", 256]
SCHEDULE = ["--max-update", 220, "--warmup-updates", 20, "--validate-interval", 100, "--save-interval", 100]
PLUGIN = ["--user-dir", "fairseq_xlnmt", "--beam", 2]
TRANSLATIONS = dict(zip(DIGITS["mn"].split(), DIGITS["ms"].split(), strict=True))


def trained(data, preset, *flags):
    xlnmt("train", data, "--preset", preset, "--out", data.parent / preset, *TINY, *SCHEDULE, *flags)
    return data.parent / preset


@pytest.fixture(scope="module")
def rnnsearch(data):
    return trained(data, "rnnsearch", "--maxout-dim", 48)


@pytest.fixture(scope="module")
def convs2s(data):
    return trained(data, "convs2s")


@pytest.fixture(scope="module")
def capped_out(data):
    """The target words that the vocabulary has no room for."""
    codec = Pipeline.load(data / "pipeline").codec("ms")
    words = {word for word in TRANSLATIONS.values() if codec.encode(word) == [UNK]}
    assert len(words) == 2
    return words


def share_equal(outputs, references):
    return sum(output == reference for output, reference in zip(outputs, references, strict=True)) / len(references)


def printed(done, letter):
    rows = [line.split("\t") for line in done.stdout.splitlines() if line.startswith(f"{letter}-")]
    return [row[-1] for row in sorted(rows, key=lambda row: int(row[0][2:]))]


@pytest.mark.parametrize("engine", ["onnx", "fairseq"])
@pytest.mark.parametrize("network", ["rnnsearch", "convs2s"])
def test_learns_the_toy_task_words_outside_its_vocabulary_included(request, corpus, capped_out, network, engine):
    translator = Translator.load(request.getfixturevalue(network) / "model", engine, threads=1)
    sources, references = read_lines(corpus / "test.mn"), read_lines(corpus / "test.ms")
    replaced = translator.translate(sources)
    assert share_equal(replaced, references) > 0.8
    # Without replacement those words are dropped, and nothing else changes.
    dropped = translator.translate(sources, replace_unk=False)
    expected = [" ".join(word for word in line.split() if word not in capped_out) for line in replaced]
    assert dropped != replaced
    assert share_equal(dropped, expected) > 0.9


def test_fairseq_generate_takes_the_bare_flag(corpus, data, rnnsearch):
    flags = ["--path", rnnsearch / "checkpoint_best.pt", "--num-workers", 1]  # a worker gets the codecs by pickle
    done = run("fairseq-generate", data, *PLUGIN, *flags, "--replace-unk")
    assert share_equal(printed(done, "D"), read_lines(corpus / "test.ms")) > 0.8


def test_fairseq_interactive_takes_a_dictionary(corpus, data, rnnsearch, capped_out, tmp_path):
    write_lines(tmp_path / "own", (f"▁{source} ▁{target.upper()}" for source, target in TRANSLATIONS.items()))
    flags = ["--path", rnnsearch / "checkpoint_best.pt", "--replace-unk", tmp_path / "own"]
    done = run("fairseq-interactive", data, *PLUGIN, *flags, "--input", corpus / "test.mn")
    references = [line.split() for line in read_lines(corpus / "test.ms")]
    expected = [" ".join(word.upper() if word in capped_out else word for word in line) for line in references]
    assert share_equal(printed(done, "D"), expected) > 0.8


@pytest.mark.parametrize("program", ["fairseq-generate", "fairseq-interactive"])
def test_fairseqs_own_task_looks_up_or_copies_the_attended_token(
    corpus, data, rnnsearch, capped_out, tmp_path, program
):
    for language in ("mn", "ms"):
        shutil.copy(data / f"dict.{language}.txt", tmp_path)
        lines = read_lines(corpus / f"test.{language}")
        write_lines(tmp_path / f"test.mn-ms.{language}", ("▁" + line.replace(" ", " ▁") for line in lines))
    listed, copied = (source for source, target in TRANSLATIONS.items() if target in capped_out)
    write_lines(tmp_path / "own", [f"▁{listed} ▁{TRANSLATIONS[listed]}"])
    flags = ["--path", rnnsearch / "checkpoint_best.pt", "--task", "translation", "--replace-unk", tmp_path / "own"]
    source = ["--input", tmp_path / "test.mn-ms.mn"] if "interactive" in program else ["--dataset-impl", "raw"]
    done = run(program, tmp_path, *PLUGIN, *flags, *source)
    expected = [line.replace(TRANSLATIONS[copied], copied) for line in read_lines(tmp_path / "test.mn-ms.ms")]
    assert share_equal(printed(done, "H"), expected) > 0.8


@pytest.mark.parametrize(
    ("preset", "flags", "layers"),
    [
        ("rnnsearch-paper", ["--maxout-dim", "8"], None),
        ("convs2s-paper", [], (4, 3)),
        ("convs2s", ["--arch", "convs2s_5_9"], (5, 9)),
    ],
)
def test_the_other_shapes_train_and_export(data, tmp_path, preset, flags, layers):
    from fairseq_xlnmt.workflows.export import export

    assert preset in presets.names()
    small = ["--embed-dim", "8", "--hidden-dim", "8", "--max-update", "2"]
    run_training(training_command(data, preset, tmp_path, [*small, *flags]), tmp_path, None)
    translator = Translator.load(export(tmp_path, tmp_path / "model", data, scores=False), "onnx", threads=1)
    assert translator.translate(["нэг хоёр"])[0]
    settings = translator.folder.config["model"]
    assert (settings["encoder_layers"], settings["decoder_layers"]) == layers if layers else settings["gru"] == "exact"
