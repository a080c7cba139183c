"""Distillation and back-translation, and the resumable loop that they share."""

import pytest
from support import write_toy_corpus

from fairseq_xlnmt import Translator
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.files import read_json, read_lines, write_json, write_lines
from fairseq_xlnmt.runtime import streams
from fairseq_xlnmt.workflows.resumable import progress_folder

ZH_MS = ("zh", "ms")
LINES = ["一二三", "", "四五六\r七", "七八九 %s", " ", "三二一", "六五四"]


@pytest.fixture
def calls(monkeypatch):
    """The chunks, of two lines, that get translated. The third is interrupted."""
    seen, translate = [], Translator.translate

    def watched(self, lines, *args, **options):
        seen.append(lines)
        if len(seen) == 3:
            raise KeyboardInterrupt
        return translate(self, lines, *args, **options)

    monkeypatch.setattr(streams, "CHUNK_LINES", 2)
    monkeypatch.setattr(Translator, "translate", watched)
    return seen


@pytest.fixture
def backtranslate(copy, command, tmp_path):
    write_lines(tmp_path / "mono.txt", LINES)

    def run(*flags, **expected):
        return command("backtranslate", copy, "-i", tmp_path / "mono.txt", "--out", tmp_path / "bt", *flags, **expected)

    return run


def test_backtranslation_resumes_after_a_torn_write_and_shifts_no_line(backtranslate, calls, translator, tmp_path):
    assert "interrupted" in backtranslate(refused=True)
    assert not (tmp_path / "bt.ms").exists()
    with next(tmp_path.glob("bt.unfinished/*.txt")).open("ab") as journal:
        journal.write(b"whole line\nhalf a li")
    backtranslate()
    assert calls[3:] == [["", "三二一"], ["六五四"]]
    assert read_lines(tmp_path / "bt.ms") == translator.translate(LINES)
    assert read_lines(tmp_path / "bt.zh") == [" ".join(line.split()) for line in LINES]
    assert not (tmp_path / "bt.unfinished").exists()


@pytest.mark.parametrize("change", ["input", "model", "beam"])
def test_a_changed_job_starts_again(backtranslate, calls, copy, tmp_path, change):
    backtranslate(refused=True)
    if change == "input":
        write_lines(tmp_path / "mono.txt", ["九八七", *LINES[1:]])
    if change == "model":
        write_json(copy / "config.json", read_json(copy / "config.json") | {"written_by": "another run"})
    backtranslate(*["--beam", 2] * (change == "beam"))
    assert sum(map(len, calls[3:])) == len(LINES)


def test_backtranslation_replaces_only_its_own_files(backtranslate, tmp_path):
    backtranslate()
    backtranslate()
    write_lines(tmp_path / "bt.ms", ["corrected by hand"])
    assert "bt.ms exists" in backtranslate(refused=True)
    assert read_lines(tmp_path / "bt.ms") == ["corrected by hand"]


def test_a_second_command_for_the_same_output_is_refused(backtranslate, tmp_path):
    with progress_folder(tmp_path / "bt"):
        assert "another command" in backtranslate(refused=True)


def test_prepare_takes_and_tags_a_backtranslation(model, command, tmp_path):
    write_toy_corpus(tmp_path, train=30, held_out=5)
    write_lines(tmp_path / "mono.zh", LINES)
    command("backtranslate", model, "-i", tmp_path / "mono.zh", "--out", tmp_path / "mono")
    assert read_lines(tmp_path / "mono.zh") == LINES
    corpora = ["--train", tmp_path / "train", "--synthetic", tmp_path / "mono"]
    command("prepare", "--src", "ms", "--tgt", "zh", *corpora, "--out", tmp_path / "data")
    assert "<bt> 5" in read_lines(tmp_path / "data/dict.ms.txt")


def test_distillation_replaces_only_the_real_training_targets(model, translator, command, calls, tmp_path):
    write_toy_corpus(tmp_path, train=8, held_out=3)
    for split in ("train", "valid", "test"):  # references that no teacher would write
        write_lines(tmp_path / f"{split}.ms", map(str.upper, read_lines(tmp_path / f"{split}.ms")))
    write_lines(tmp_path / "bt.tsv", ["zh\tms", "一一二二\tREAL TEXT HERE"])
    corpora = [part for split in ("train", "valid", "test") for part in (f"--{split}", tmp_path / split)]
    data, out = tmp_path / "data", tmp_path / "student"
    command("prepare", "--src", "zh", "--tgt", "ms", *corpora, "--synthetic", tmp_path / "bt.tsv", "--out", data)

    assert "would be lost" in command("distill", model, data, "--out", data, refused=True)
    assert "interrupted" in command("distill", model, data, "--out", out, refused=True)
    command("distill", model, data, "--out", out)
    assert len(calls) == 5
    sources = DataFolder.open(data).sources("train", ZH_MS)
    assert DataFolder.open(out).sources("train", ZH_MS) == sources
    assert DataFolder.open(out).references("train", ZH_MS) == [[*translator.translate(sources[:8]), "REAL TEXT HERE"]]
    assert "<bt> 1" in read_lines(out / "dict.zh.txt")
    same = [path for pattern in ("pipeline/**/*.*", "**/valid.*", "**/test.*") for path in data.glob(pattern)]
    assert len(same) > 12
    for path in same:
        assert (out / path.relative_to(data)).read_bytes() == path.read_bytes()


def test_a_teacher_must_know_every_direction(model, command, tmp_path):
    write_toy_corpus(tmp_path, train=30)
    command("prepare", "--pairs", "zh-ms,ms-zh", "--train", tmp_path / "train", "--out", tmp_path / "data")
    assert "ms to zh" in command("distill", model, tmp_path / "data", "--out", tmp_path / "out", refused=True)
