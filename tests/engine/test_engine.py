"""Batches, threads, limits, and folders that are damaged or lead elsewhere."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from onnx import external_data_helper
from support import ROOT, run

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.onnx_engine import OnnxEngine
from fairseq_xlnmt.runtime.onnx_engine.export import NotExportable, export_engine, helpers
from fairseq_xlnmt.runtime.onnx_engine.export.quantize import quantize_columns
from fairseq_xlnmt.runtime.onnx_engine.export.smoothing import smooth
from fairseq_xlnmt.runtime.search_options import SearchOptions

DIRECTION = ("zh", "ms")
TINY = "--arch transformer " + " ".join(
    f"--{side}-layers 1 --{side}-embed-dim 8 --{side}-ffn-embed-dim 8 --{side}-attention-heads 2"
    for side in ("encoder", "decoder")
)


@pytest.fixture
def folder(workshop, tmp_path):
    workshop.engine("transformer", "int8")
    return shutil.copytree(workshop.folder / "transformer-int8" / "engine", tmp_path / "engine")


def test_threads_and_batch_size_change_nothing(workshop, folder):
    sources = workshop.sources("transformer", [*range(30)] * 2)
    expected = OnnxEngine(folder, threads=1).search(sources, DIRECTION, SearchOptions(3, max_len_a=0))
    assert (
        OnnxEngine(folder, threads=3).search(sources, DIRECTION, SearchOptions(3, max_len_a=0, batch_size=4))
        == expected
    )
    assert OnnxEngine(folder).search([], DIRECTION, SearchOptions()) == []


def test_a_beam_wider_than_the_vocabulary_agrees_with_fairseq(workshop):
    name, options = "post-norm words", SearchOptions(beam=100, max_len_a=0, max_len_b=3)
    assert len(workshop.model(name)[0].target_dictionary) < options.beam
    arguments = workshop.sources(name, [2, 4]), workshop.directions(name)[0], options
    ours, theirs = workshop.engine(name, "float32").search(*arguments), workshop.reference(name).search(*arguments)
    assert [best.ids for (best,) in ours] == [best.ids for (best,) in theirs]


@pytest.mark.parametrize("beam", [1, 3])
def test_the_models_own_positions_bound_both_sides(workshop, tmp_path, beam):
    task, model = workshop.build(workshop.data("plain"), f"{TINY} --max-source-positions 12 --max-target-positions 9")
    with torch.no_grad():
        model.decoder.output_projection.weight[2] = 0  # so that it never wants to end
    export_engine(task, model, tmp_path)
    engine = OnnxEngine(tmp_path)
    assert len(engine.search([[5] * 11], DIRECTION, SearchOptions(beam))[0][0].ids) == 8
    with pytest.raises(UserError, match="12 tokens and the model reads 11"):
        engine.search([[5] * 12], DIRECTION, SearchOptions(beam))


def test_export_leaves_the_model_as_it_was(workshop, tmp_path):
    task, model = workshop.build(workshop.data("plain"), "--arch convs2s --embed-dim 8 --hidden-dim 8")
    before = str(model), {name: tensor.clone() for name, tensor in model.state_dict().items()}
    export_engine(task, model.train(), tmp_path)
    assert model.training and str(model) == before[0]
    torch.testing.assert_close(dict(model.state_dict()), before[1], rtol=0, atol=0)


def test_a_trace_that_froze_a_size_is_refused(workshop, tmp_path):
    class FrozenLength(torch.nn.Module):
        def forward(self, x):
            return x * 10.0 ** int(x.size(0))

    task, model = workshop.build(workshop.data("plain"), TINY)
    model.encoder.layer_norm = FrozenLength()
    with pytest.raises(NotExportable, match="its graph and PyTorch disagree"):
        export_engine(task, model, tmp_path)


def test_a_foreign_decoder_is_refused(workshop, tmp_path):
    task, model = workshop.build(workshop.data("plain"), "--arch lstm --encoder-embed-dim 8 --decoder-embed-dim 8")
    with pytest.raises(NotExportable, match="LSTMDecoder"):
        export_engine(task, model, tmp_path)


def test_smoothing_keeps_the_function_and_rounds_large_channels_better():
    torch.manual_seed(1)
    network, x = torch.nn.Sequential(torch.nn.Linear(64, 64)).requires_grad_(False), torch.randn(50, 64)
    x[:, 3] *= 100

    def rounding_error():
        shrunk = x * getattr(network[0], "shrink", 1)
        step = shrunk.abs().amax(dim=1, keepdim=True) / 127
        return (((shrunk / step).round() * step - shrunk) @ network[0].weight.T).norm()

    expected, before = network(x), rounding_error()
    smooth(network, x)
    torch.testing.assert_close(network(x), expected, atol=1e-4, rtol=1e-4)
    assert rounding_error() < before / 4


def test_a_pretrained_encoder_exported_with_its_data_stays_close_to_float32(workshop, tmp_path):
    export_engine(*workshop.model("bert"), tmp_path, workshop.data("bert"))
    feed = {"tokens": np.array([[*workshop.sources("bert", [6])[0], 2]]), "padding": np.array(0)}
    found, exact = OnnxEngine(tmp_path).encoder(feed), workshop.engine("bert", "float32").encoder(feed)
    assert b"shrink" in (tmp_path / "encoder.onnx").read_bytes()
    for name, array in exact.items():
        assert np.linalg.norm(found[name] - array) <= 0.1 * np.linalg.norm(array)


def test_a_large_embedding_table_is_mapped_from_its_own_file(workshop, tmp_path, monkeypatch):
    arguments = workshop.sources("bert"), DIRECTION, SearchOptions(2, max_len_a=0)
    expected = workshop.engine("bert", "int8").search(*arguments)
    monkeypatch.setattr(helpers, "SMALLEST_MAPPED_TABLE", 1)
    export_engine(*workshop.model("bert"), tmp_path)
    assert OnnxEngine(tmp_path).search(*arguments) == expected
    (tmp_path / "table.npy").write_text("not a table")
    with pytest.raises(UserError, match=r"table\.npy cannot be loaded"):
        OnnxEngine(tmp_path)


def test_one_sentence_is_searched_mostly_inside_the_loop(workshop, folder):
    engine, steps = OnnxEngine(folder), []
    run_step = engine.decoder.session.run
    engine.decoder.session = SimpleNamespace(run=lambda *arguments: steps.append(1) or run_step(*arguments))

    def count_steps():
        steps.clear()
        return [
            engine.search([source], DIRECTION, SearchOptions(2)) for source in workshop.sources("transformer")
        ], len(steps)

    found, with_loop = count_steps()
    engine.beam_loop = None
    expected, without = count_steps()
    assert found == expected and with_loop < without / 2


def test_weights_cannot_overflow_a_processor_without_vnni():
    weight = np.random.default_rng(1).normal(size=(65, 300)).astype(np.float32)
    weight[:, 0], weight[:, 1] = 1, 0
    rounded, scale = quantize_columns(weight)
    pairs = rounded[:64].astype(int).reshape(32, 2, -1)
    assert 255 * max(pairs.clip(min=0).sum(axis=1).max(), -pairs.clip(max=0).sum(axis=1).min()) < 2**15
    assert (np.abs(rounded * scale - weight) <= scale * 0.501).all()


@pytest.mark.parametrize("route", ["parent", "absolute", "link", "working folder"])
def test_a_graph_cannot_read_weights_from_outside_its_folder(folder, monkeypatch, route):
    model = onnx.load(folder / "encoder.onnx")
    tensor = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    outside = folder.parent / "outside.bin"
    outside.write_bytes(tensor.raw_data)
    (folder / "link.bin").symlink_to(outside)
    monkeypatch.chdir(folder.parent)
    locations = {"parent": "../outside.bin", "absolute": str(outside), "link": "link.bin"}
    external_data_helper.set_external_data(tensor, locations.get(route, "outside.bin"))
    tensor.ClearField("raw_data")
    (folder / "encoder.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(UserError, match=r"encoder\.onnx cannot be loaded"):
        OnnxEngine(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("engine.json", json.dumps({"format_version": 3}), "later release"),
        ("engine.json", json.dumps({"format_version": 1}), "damaged"),
        ("decoder.onnx", "not a graph", "cannot be loaded"),
    ],
)
def test_a_damaged_or_newer_folder_gets_one_line(folder, file, content, message):
    (folder / file).write_text(content)
    with pytest.raises(UserError, match=message) as refusal:
        OnnxEngine(folder).search([[5]], DIRECTION, SearchOptions())
    assert "\n" not in str(refusal.value)


def test_graphs_hold_no_path_of_this_machine(workshop, folder):
    for path in folder.iterdir():
        assert not any(str(home).encode() in path.read_bytes() for home in (ROOT, sys.prefix, workshop.folder))


def test_running_imports_no_heavy_library_and_turns_telemetry_off(folder):
    script = f"""
import os, pathlib, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
from fairseq_xlnmt.runtime.onnx_engine import OnnxEngine
from fairseq_xlnmt.runtime.search_options import SearchOptions
OnnxEngine(pathlib.Path({str(folder)!r})).search([[5, 6]], ("zh", "ms"), SearchOptions())
print(*{{"torch", "fairseq", "onnx", "transformers"}}.intersection(sys.modules), os.environ["ORT_DISABLE_TELEMETRY"])
"""
    assert run("python", "-c", script).stdout == "1\n"
