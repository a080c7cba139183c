"""examples/mn-zh/run.sh, on its cheapest cells."""

from support import ROOT, run


def test_the_grid_adds_cells_skips_finished_ones_and_refuses_other_settings(corpus, tmp_path):
    def grid(cells, check=True, **settings):
        splits = [f"--{split}={corpus / split}" for split in ("train", "valid", "test")]
        env = {"TGT": "ms", "SMT_FLAGS": "--max-pairs 100 --tune-rounds 0", "CELLS": cells, **settings}
        return run(ROOT / "examples/mn-zh/run.sh", tmp_path / "my grid", *splits, env=env, check=check)

    assert "smt.word: finished" in grid("smt:word").stderr
    again = grid("smt:word smt-5gram:word", JOBS="2")
    assert "smt.word" not in again.stderr
    assert [row.split("|")[1].strip() for row in again.stdout.splitlines() if "smt" in row.partition(" | ")[0]][:2] == [
        "smt.word",
        "smt-5gram.word",
    ]
    assert "other settings" in grid("smt:word", check=False, BEAM="3").stderr
    assert "choose from smt" in grid("moses:word", check=False).stderr
