"""Model folders that are old, new, damaged, a stranger's, or on the Hub."""

import json
import os
import shutil
from functools import partial

import huggingface_hub.constants
import pytest

from fairseq_xlnmt import Translator
from fairseq_xlnmt.compat.untrusted_settings import harmless
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, read_lines, write_json
from fairseq_xlnmt.runtime.model_folder import ModelFolder, file_digest
from fairseq_xlnmt.runtime.onnx_engine import OnnxEngine
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.pipeline import Pipeline
from fairseq_xlnmt.text.translation import translate_lines


def edit(folder, section=None, **changes):
    config = read_json(folder / "config.json")
    (config[section] if section else config).update(changes)
    write_json(folder / "config.json", config)


@pytest.mark.parametrize(("engine", "tolerance"), [("fairseq", 0.001), ("onnx", 0.05)])
def test_version_1_model_still_gives_its_output(model, data, engine, tolerance):
    expected = list(map(json.loads, read_lines(model.with_suffix(".jsonl"))))
    found = Translator.load(model, engine, threads=1).alternatives([row["source"] for row in expected])
    assert [best.text for (best,) in found] == [row["translation"] for row in expected]
    assert [best.score for (best,) in found] == pytest.approx([row["score"] for row in expected], abs=tolerance)
    assert [[best.text for (best,) in found]] == DataFolder.open(data).references("test", ("zh", "ms"))


@pytest.mark.parametrize("beam", [1, 5])
def test_version_2_engine_still_gives_its_output(model, data, beam):
    pipeline, folder, direction = ModelFolder.open(model).pipeline, DataFolder.open(data), ("zh", "ms")
    engine = OnnxEngine(model.with_name("engine-v2"))
    search = partial(engine.search, direction=direction, options=SearchOptions(beam, batch_size=1))
    found = translate_lines(folder.sources("test", direction), pipeline, direction, search)
    assert [[best.text for (best,) in found]] == folder.references("test", direction)


def test_version_1_data_still_opens_and_its_binaries_match_its_text(data):
    import fairseq_xlnmt

    fairseq_xlnmt.register()
    from fairseq.data.data_utils import load_indexed_dataset

    folder = DataFolder.open(data)
    assert folder.directions == [("zh", "ms")]
    assert folder.report["splits"]["train"] == {"zh-ms": 800}
    codec = Pipeline.load(folder.pipeline_path).codec("ms")
    binary = load_indexed_dataset(str(data / "test.zh-ms.ms"))
    assert [[codec.decode(binary[row].tolist()) for row in range(20)]] == folder.references("test", ("zh", "ms"))


def test_a_newer_version_is_refused_by_name(copy):
    edit(copy, format_version=2)
    with pytest.raises(UserError, match=r"format version 2.*upgrade"):
        Translator.load(copy)


def test_every_missing_or_damaged_file_is_named(copy):
    names = ["config.json", *read_json(copy / "config.json")["files"]]
    assert "model.safetensors" in names
    for name in names:
        path, engine = copy / name, "fairseq" if name == "model.safetensors" else "onnx"
        intact = path.read_bytes()
        path.write_bytes(intact[: len(intact) // 2])
        with pytest.raises(UserError, match=f"{name} is damaged"):
            Translator.load(copy, engine)
        path.unlink()
        with pytest.raises(UserError, match=name):
            Translator.load(copy, engine)
        path.write_bytes(intact)


def test_a_folder_without_graphs_falls_to_fairseq(copy):
    shutil.rmtree(copy / "engine")
    assert Translator.load(copy).engine_name == "fairseq"
    with pytest.raises(UserError, match="no ONNX engine"):
        Translator.load(copy, "onnx")


@pytest.mark.parametrize("name", ["dict.zh.txt", "model.safetensors", "pipeline", "pipeline/pipeline.json"])
@pytest.mark.parametrize("listed", [True, False])
def test_links_out_of_the_folder_are_refused(copy, tmp_path, name, listed):
    (copy / name).symlink_to((copy / name).rename(tmp_path / "outside"))
    if not listed:
        edit(copy, files={})
    with pytest.raises(UserError, match="not a plain file inside"):
        Translator.load(copy, "fairseq")


def test_a_pipe_or_an_outside_name_is_refused(copy):
    (copy / "dict.ms.txt").unlink()
    os.mkfifo(copy / "dict.ms.txt")
    with pytest.raises(UserError, match="not a plain file"):
        Translator.load(copy)
    edit(copy, "files", **{"../outside": "0"})
    with pytest.raises(UserError, match="outside the model folder"):
        Translator.load(copy)


def test_settings_run_no_code_and_open_no_file(copy, tmp_path):
    trace = tmp_path / "trace"
    code = f"open({str(trace)!r}, 'w')"
    (tmp_path / "__init__.py").write_text(code)
    edit(copy, "task", data=str(tmp_path), user_dir=str(tmp_path))
    edit(copy, "model", user_dir=str(tmp_path), encoder_embed_path="absent", adaptive_softmax_cutoff=code)
    assert Translator.load(copy, "fairseq").translate(["一二三"]) == ["satu dua tiga"]
    edit(copy, "model", _name="fconv", arch="fconv", encoder_layers=code)
    with pytest.raises(UserError, match="do not fit together"):
        Translator.load(copy, "fairseq")
    assert not trace.exists()


@pytest.mark.parametrize(("section", "name"), [("model", "fconv_self_att"), ("model", "later"), ("task", "masked_lm")])
def test_only_known_architectures_and_tasks_load(copy, section, name):
    edit(copy, section, _name=name)
    with pytest.raises(UserError, match=f"'{name}', which a model folder cannot hold"):
        Translator.load(copy, "fairseq")


def test_harmless_keeps_what_models_need():
    encoder = {"model_type": "bert", "layer_norm_eps": 1e-12, "bi_data": True}
    fetching = {"auto_map": {"AutoModel": "a"}, "_attn_implementation": "a", "_name_or_path": "/home/a"}
    kept = {"layers": "[(256, 3)] * 4", "activation_fn": "gelu", "lr": [0.1], "tied": True}
    dropped = {"encoder": "/home/a", "cutoff": "f(1)", "size": "9**9**9", "home": "${oc.env:HOME}"}
    found = harmless(kept | dropped | {"pretrained_config": json.dumps(encoder | fetching)})
    assert found == kept | dict.fromkeys(dropped) | {"pretrained_config": json.dumps(encoder)}


@pytest.fixture
def hub(model, tmp_path, monkeypatch):
    """A Hub cache that holds someone/digits, and the list of repositories asked about. The Hub itself is down."""
    repository, commit, asked = tmp_path / "cache/models--someone--digits", "a" * 40, []
    for folder in ("blobs", "refs"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    for file in filter(os.path.isfile, model.rglob("*")):
        link = repository / "snapshots" / commit / file.relative_to(model)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(shutil.copy(file, repository / "blobs" / file_digest(file)), link.parent))

    def model_info(name, **options):
        asked.append(name)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.chdir(tmp_path)
    return asked


@pytest.mark.parametrize("name", ["someone/digits", f"someone/digits@{'a' * 40}"])
def test_a_hub_id_loads_through_the_links_of_the_cache(hub, name):
    assert Translator.load(name).translate(["一二三"]) == ["satu dua tiga"]
    assert hub == ["someone/digits"]


def test_a_mistyped_path_is_not_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "run").mkdir()
    for name in ("run/modle", "model", "./a/b", "a/b/c"):
        with pytest.raises(UserError, match="there is no model folder"):
            Translator.load(name)
    assert hub == []
    with pytest.raises(UserError, match="no folder rnu/model here, and the Hugging Face Hub did not supply"):
        Translator.load("rnu/model")


def test_other_folders_are_told_apart(data, copy, tmp_path):
    with pytest.raises(UserError, match="not a model folder"):
        Translator.load(data)
    (tmp_path / "checkpoint_best.pt").touch()
    with pytest.raises(UserError, match="xlnmt export"):
        Translator.load(tmp_path)
    copy.rename(tmp_path / "model")
    assert Translator.load(tmp_path).directions == [("zh", "ms")]
