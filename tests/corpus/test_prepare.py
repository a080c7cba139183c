import json
import random
import sys

import pytest
from support import refusal, run, write_toy_corpus, xlnmt

from fairseq_xlnmt.cli import main
from fairseq_xlnmt.corpus.data_folder import SPLITS, DataFolder
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_lines, write_lines
from fairseq_xlnmt.text.pipeline import BACKTRANSLATED, EOS, Pipeline
from fairseq_xlnmt.workflows import binarize

ZH_MS = ("zh", "ms")


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return write_toy_corpus(tmp_path_factory.mktemp("toy"), ("zh", "ms", "en"), train=200, held_out=10)


def prepare(out, *flags):
    languages = [] if "--pairs" in flags else ["--src", "zh", "--tgt", "ms"]
    assert main(["prepare", *languages, "--out", str(out), *map(str, flags)]) == 0
    return DataFolder.open(out)


def write_pairs(prefix, rows, endings=ZH_MS):
    for ending, lines in zip(endings, zip(*rows, strict=True), strict=True):
        write_lines(prefix.with_name(f"{prefix.name}.{ending}"), lines)
    return prefix


def pairs(data, split, direction=ZH_MS):
    return list(zip(data.sources(split, direction), *data.references(split, direction), strict=True))


def toy_pairs(toy, split):
    return list(zip(*(read_lines(toy / f"{split}.{language}") for language in ZH_MS), strict=True))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def source_ids(data):
    ids = memoryview((data.path / "train.zh-ms.zh.bin").read_bytes()).cast("H").tolist()
    ends = [position for position, token in enumerate(ids) if token == EOS]
    return [ids[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False)]


def test_cleaning_counts_what_it_drops_and_keeps_the_rest_in_order(tmp_path, toy, capsys):
    good = [
        *toy_pairs(toy, "train"),
        ("是", "Ya, saya bersetuju dengan anda"),
        (
            "塞翁失马，焉知非福。",
            "Sesuatu yang kelihatan seperti musibah mungkin sebenarnya membawa rahmat kepada kita.",
        ),
        ("https://example.com/" + "a/" * 40,) * 2,
    ]
    random_letters = "".join(random.Random(1).choices("abcdefghijklmnopqrstuvwxyz", k=2500))
    bad = [("", "kosong"), ("空", " "), good[0], ("长" * 20_001, "p" * 30_000), ("好", "sangat baik " * 30)]
    bad += [(random_letters[::-1], random_letters), (" ".join(toy_pairs(toy, "test")[0][0]), "bocor")]
    train = write_pairs(tmp_path / "train", [*good[:5], *bad, *good[5:]])
    data = prepare(tmp_path / "data", "--train", train, "--valid", toy / "valid", "--test", toy / "test")
    assert pairs(data, "train") == good
    assert len(source_ids(data)) == data.report["splits"]["train"]["zh-ms"] == len(good)
    dropped = {"empty": 2, "duplicate": 1, "too_long": 2, "ratio": 1, "held_out": 1}
    assert data.report["dropped"]["train"]["zh-ms"] == dropped
    assert "1 badly proportioned" in capsys.readouterr().out


@pytest.mark.parametrize("size", [3, 12, 200])
def test_missing_splits_are_drawn_however_few_the_pairs(tmp_path, toy, size):
    rows = toy_pairs(toy, "train")[:size]
    data = prepare(tmp_path / "data", "--train", write_pairs(tmp_path / "few", rows))
    splits = [pairs(data, split) for split in SPLITS]
    assert all(splits)
    assert sorted(row for split in splits for row in split) == sorted(rows)
    assert data.report["dropped"]["train"]["zh-ms"] == {}


def test_the_result_repeats_exactly_and_needs_neither_torch_nor_fairseq(tmp_path, toy):
    flags = ["--train", toy / "train", "--max-pairs", 50]
    data = prepare(tmp_path / "first", *flags)
    script = "import sys; from fairseq_xlnmt.cli import main; main(); assert not {'torch', 'fairseq'} & {*sys.modules}"
    run(sys.executable, "-c", script, "prepare", "--src=zh", "--tgt=ms", "--out", tmp_path / "second", *flags)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    positions = [toy_pairs(toy, "train").index(row) for row in pairs(data, "train")]
    assert len(positions) == 50
    assert positions == sorted(positions)
    assert positions[-1] > 150


def test_no_direction_trains_on_another_directions_held_out_sentences(tmp_path, toy):
    data = prepare(tmp_path / "data", "--pairs", "zh-ms,ms-zh,en-ms,zh-en", "--train", toy / "train")
    seen = {
        split: {line for direction in data.directions for row in pairs(data, split, direction) for line in row}
        for split in SPLITS
    }
    assert sum(map(len, seen.values())) == len(set().union(*seen.values())) == 600
    assert set(data.report["splits"]["train"].values()) == {180}
    symbols = [[line.split()[0] for line in read_lines(data.path / f"dict.{name}.txt")] for name in ("zh", "en")]
    assert symbols[0] == symbols[1]


def test_further_references(tmp_path, toy):
    rows = [("一二", "satu dua", "1 2", "I II"), ("三四", "tiga empat", "", "III IV")]
    valid = write_pairs(tmp_path / "valid", rows, ("zh", "ms", "ms.1", "ms.2"))
    listed = ",".join(f"{valid}.{ending}" for ending in ("zh", "ms.2", "ms"))
    data = prepare(tmp_path / "data", "--train", toy / "train", "--valid", valid, "--test", listed)
    assert pairs(data, "valid") == [rows[0], ("三四", "tiga empat", "tiga empat", "III IV")]
    assert pairs(data, "test") == [(row[0], row[3], row[1]) for row in rows]


def test_synthetic_pairs_are_tagged_and_never_held_out(tmp_path, toy):
    made = [(f"造{number}", f"buatan {number}") for number in range(300)]
    synthetic = write_pairs(tmp_path / "made", [*made, ("漏", toy_pairs(toy, "test")[0][1])])
    data = prepare(tmp_path / "data", "--train", toy / "train", "--test", toy / "test", "--synthetic", synthetic)
    assert pairs(data, "train")[190:] == made
    assert [ids[0] == BACKTRANSLATED for ids in source_ids(data)] == [False] * 190 + [True] * 300


def test_a_vocabulary_is_reused_for_new_text_and_the_reverse_direction(tmp_path, toy):
    first = prepare(tmp_path / "first", "--train", toy / "train")
    new = write_pairs(tmp_path / "new", [(f"新词{number}", f"kata baharu {number}") for number in range(9)])
    second = prepare(tmp_path / "second", "--pairs", "ms-zh", "--train", new, "--vocabulary-from", first.path)
    old, reused = Pipeline.load(first.pipeline_path), Pipeline.load(second.pipeline_path)
    assert reused.directions == [("ms", "zh")]
    assert reused.codec("zh").symbols == old.codec("zh").symbols


def test_a_capped_vocabulary_reports_its_unknown_tokens(tmp_path, toy):
    data = prepare(tmp_path / "data", "--train", toy / "train", "--segmentation=word", "--max-target-vocabulary=5")
    tokens = data.report["tokens"]["train"]["zh-ms"]["ms"]
    assert 0.3 < tokens["unknown"] / tokens["total"] < 0.7


def test_binaries_and_counts_equal_fairseq_preprocess(tmp_path, toy, monkeypatch):
    monkeypatch.setattr(binarize, "_BATCH_ROWS", 7)
    data = prepare(tmp_path / "data", "--train", write_pairs(tmp_path / "few", toy_pairs(toy, "train")[:40]))
    codec = Pipeline.load(data.pipeline_path).codec("zh")
    pieces = [[codec.pieces(line) for line in row] for row in pairs(data, "train")]
    prefix = write_pairs(tmp_path / "pieces", [[" ".join(side) for side in row] for row in pieces])
    dictionaries = ["--srcdict", data.path / "dict.zh.txt", "--tgtdict", data.path / "dict.ms.txt"]
    run("fairseq-preprocess", "-s", "zh", "-t", "ms", "--trainpref", prefix, "--destdir", tmp_path, *dictionaries)
    for name in (f"train.zh-ms.{language}.{ending}" for language in ZH_MS for ending in ("bin", "idx")):
        assert (tmp_path / name).read_bytes() == (data.path / name).read_bytes()
    malay = [piece for _, side in pieces for piece in side]
    assert read_lines(data.path / "dict.ms.txt") == [f"{piece} {malay.count(piece)}" for piece in codec.symbols[4:]]


def test_a_failure_or_interruption_leaves_the_earlier_folder(tmp_path, toy, monkeypatch):
    flags = ["prepare", "--src=zh", "--tgt=ms", f"--out={tmp_path / 'data'}", "--train"]
    xlnmt(*flags, toy / "train")
    before = contents(tmp_path)
    assert "nowhere does not exist" in refusal(*flags, toy / "nowhere")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(binarize, "write_json", interrupt)
    assert main([*flags, str(toy / "valid")]) == 130
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--src zh", "either --src and --tgt"),
        ("--src zh --tgt zh-TW", "both zh"),
        ("--src zh --tgt malay", "unknown language 'malay'"),
        ("--src zh --tgt de", "train.de"),
        ("--pairs zh-ms,zh-de", "no training corpus has zh-de"),
        ("--pairs zh-ms --merges 10", "--merges needs"),
        ("--pairs zh-ms --valid {toy}/train", "200 repeating a held-out sentence"),
        ("--pairs zh-ms --vocabulary-from {toy}", "has no vocabulary"),
        ("--pairs zh-ms --out {toy}", "is not a data folder"),
    ],
)
def test_mistakes_get_one_line(tmp_path, toy, capsys, flags, message):
    assert main(f"prepare --train {toy}/train --out {tmp_path}/data {flags.format(toy=toy)}".split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())


def test_a_newer_data_folder_is_refused_by_its_version(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format": "xlnmt-data", "format_version": 2}))
    with pytest.raises(UserError, match="version 2"):
        DataFolder.open(tmp_path)
