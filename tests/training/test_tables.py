"""examples/zh-ms/tables.sh: every row's flags, and one small table from end to end."""

import shlex
from pathlib import Path

import pytest
from fairseq import options
from support import ROOT, run, tiny_sizes

from fairseq_xlnmt import presets
from fairseq_xlnmt.workflows.train import training_command

SCRIPT = ROOT / "examples/zh-ms/tables.sh"
# Writes down each command, and makes the files that the script looks for.
RECORDER = """#!/usr/bin/env bash
echo "$@" >> "$(dirname "$0")/calls"
while [[ $# -gt 0 && $1 != --out && $1 != -o ]]; do shift; done
case ${1:-} in
  -o) touch "$2" ;;
  --out) mkdir -p "$2"/{text,model} && touch "$2/text/test.zh-ms.ms" ;;
esac
"""


@pytest.fixture
def tables(toy_corpus, tmp_path):
    splits = [f"--{split}={toy_corpus / split}" for split in ("train", "valid", "test")]
    return lambda check=True, **env: run(SCRIPT, tmp_path / "out", *splits, env=env, check=check)


def test_each_row_is_trained_once_with_flags_that_fairseq_accepts(tables, xlnet_data, tmp_path):
    (tmp_path / "xlnmt").write_text(RECORDER)
    (tmp_path / "xlnmt").chmod(0o755)
    for _ in range(2):
        tables(PATH=f"{tmp_path}:/usr/bin:/bin")
    calls = [shlex.split(line) for line in (tmp_path / "calls").read_text().splitlines() if line.startswith("train")]
    recipes = {(data, *flags) for _, data, _, _, *flags in calls}
    assert len(calls) == len(recipes) == 20
    for _, _, preset, *flags in recipes:
        command = training_command(xlnet_data, preset, tmp_path / "run", flags)
        assert options.parse_args_and_arch(options.get_training_parser(), command[1:]).max_update > 0
    assert "other settings" in tables(check=False, LAYERS="2").stderr
    assert "other settings" in tables(check=False, TRANSFORMER_FLAGS="--dropout 0").stderr
    assert "choose from systems" in tables(check=False, TABLES="all").stderr


def test_transformer_flags_spare_the_rnn_the_cnn_and_the_rates_that_are_compared(tables, tmp_path):
    (tmp_path / "xlnmt").write_text(RECORDER)
    (tmp_path / "xlnmt").chmod(0o755)
    tables(PATH=f"{tmp_path}:/usr/bin:/bin", TABLES="systems unfreezing", TRANSFORMER_FLAGS="--lr 0.5")
    calls = [shlex.split(line) for line in (tmp_path / "calls").read_text().splitlines() if line.startswith("train")]
    changed = {Path(out).name for _, _, _, out, *flags in calls if presets.group(flags).get("--lr") == ["0.5"]}
    assert changed == {"transformer", "untrained", "bert-fused", "full"}


def test_a_table_with_an_xlnet_of_our_own(tables, tmp_path):
    settings = {"TRAIN_FLAGS": " ".join([*tiny_sizes(), "--max-update 8"]), "PRETRAIN_FLAGS": "--updates 4 --width 32"}
    printed = tables(TABLES="pretraining", LAYERS="1", SUBSET="200", **settings).stdout
    assert "untrained@own-xlnet-200" in printed and "thawed@own-xlnet-200" in printed
    assert (tmp_path / "out/tables/pretraining.md").read_text() in printed
