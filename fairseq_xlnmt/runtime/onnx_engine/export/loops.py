"""The decoder's step inside ONNX loops, which search one sentence without a return to Python at each step."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from fairseq_xlnmt.runtime.onnx_engine.export.tracing import names_read, prune
from fairseq_xlnmt.runtime.onnx_engine.layout import BEAM, DECODER, FIRST, GREEDY, LAST, NEXT, STATE
from fairseq_xlnmt.text.codec import EOS

# Beside a larger decoder's step the call costs little, and another copy of its weights much.
LARGEST_DECODER_BYTES = 20_000_000


def write_loops(folder: Path) -> None:
    if (folder / DECODER).stat().st_size <= LARGEST_DECODER_BYTES:
        for name, rewrite in ((GREEDY, _loop_greedily), (BEAM, _loop_with_beam)):
            model = onnx.load(folder / DECODER)
            rewrite(model.graph)
            onnx.save(model, folder / name)


def _loop_greedily(graph: onnx.GraphProto) -> None:
    """It stops after a step whose best word is BOS, padding or EOS, and returns every step's outputs."""
    choose = [
        make_node("Squeeze", ["words", "loop.one"], [NEXT + "tokens"]),
        make_node("Greater", [NEXT + "tokens", "loop.eos"], ["loop.go_on"]),
    ]
    constants = {FIRST + "tokens": [EOS], FIRST + "position": [0], "candidates": 1}
    _loop(graph, [], choose, {}, stacked=_step_outputs(graph), constants=constants)


def _loop_with_beam(graph: onnx.GraphProto) -> None:
    """It only extends hypotheses: it stops after a step that chose BOS, padding or EOS, and leaves that to the search.

    A step first picks the `rows` of the state that it continues, whose log-probabilities so far are `totals`.
    """
    states = [tensor.name for tensor in graph.input if tensor.name.startswith(STATE)]
    for node in graph.node:
        node.input[:] = [f"loop.picked.{name}" if name in states else name for name in node.input]
    pick = [make_node("Gather", [name, "rows"], [f"loop.picked.{name}"]) for name in states]
    choose = [
        make_node("Unsqueeze", ["totals", "loop.one"], ["loop.totals"]),
        make_node("Add", ["scores", "loop.totals"], ["loop.sums"]),
        make_node("Reshape", ["loop.sums", "loop.flat"], ["loop.flat_sums"]),
        make_node("Reshape", ["words", "loop.flat"], ["loop.flat_words"]),
        make_node("Shape", [FIRST + "rows"], ["loop.beam"]),
        make_node("TopK", ["loop.flat_sums", "loop.beam"], [NEXT + "totals", "loop.best"]),
        make_node("Div", ["loop.best", "candidates"], [NEXT + "rows"]),
        make_node("Gather", ["loop.flat_words", "loop.best"], [NEXT + "tokens"]),
        make_node("ReduceMin", [NEXT + "tokens"], ["loop.lowest"]),
        make_node("Greater", ["loop.lowest", "loop.eos"], ["loop.go_on"]),
    ]
    carried = {"rows": TensorProto.INT64, "totals": TensorProto.FLOAT}
    stacked = [*_step_outputs(graph), NEXT + "rows", NEXT + "tokens", NEXT + "totals"]
    _loop(graph, pick, choose, carried, stacked, constants={"loop.flat": [-1]})


def _step_outputs(graph: onnx.GraphProto) -> list[str]:
    return [tensor.name for tensor in graph.output if not tensor.name.startswith(NEXT)]


def _loop(
    graph: onnx.GraphProto,
    before: list[onnx.NodeProto],
    after: list[onnx.NodeProto],
    vectors: dict[str, int],
    stacked: list[str],
    constants: dict[str, Any],
) -> None:
    """Make the step, between `before` and `after`, the body of a loop of at most `steps` steps.

    The loop carries the state, `tokens`, `position` and the other `vectors`, from FIRST + name to NEXT + name.
    It returns the last state, and "all." + name for each of `stacked`.
    """
    states = [tensor for tensor in graph.input if tensor.name.startswith(STATE)]
    vectors = {"tokens": TensorProto.INT64, "position": TensorProto.INT64, **vectors}
    carried = [*(helper.make_tensor_value_info(name, kind, [None]) for name, kind in vectors.items()), *states]
    names = [tensor.name for tensor in carried]
    # Copies, since a body may not return one tensor twice.
    copies = [make_node("Identity", [name], [f"loop.stacked.{name}"]) for name in stacked]
    advance = make_node("Add", ["position", "loop.one"], [NEXT + "position"])

    # Whatever is the same at every step stays outside the loop.
    varying, outside, inside = set(names), [], []
    for node in (*before, *graph.node, *after, *copies, advance):
        if varying.isdisjoint(names_read([node])):
            outside.append(node)
        else:
            inside.append(node)
            varying.update(node.output)
    counters = [
        helper.make_tensor_value_info("loop.step", TensorProto.INT64, []),
        helper.make_tensor_value_info("loop.went_on", TensorProto.BOOL, [1]),
    ]
    returned = ["loop.go_on", *(NEXT + name for name in names), *(copy.output[0] for copy in copies)]
    body = helper.make_graph(inside, "step", [*counters, *carried], _untyped(returned))
    first, last = [FIRST + name for name in names], [LAST + name for name in names]
    outputs = [f"all.{name}" for name in stacked]
    loop = make_node("Loop", ["steps", "loop.start", *first], [*last, *outputs], body=body)

    constants = {"loop.one": [1], "loop.start": [True], "loop.eos": [EOS], **constants}
    graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    inputs = [
        *(tensor for tensor in graph.input if tensor.name not in names),
        *(helper.make_value_info(FIRST + tensor.name, tensor.type) for tensor in carried),
        helper.make_tensor_value_info("steps", TensorProto.INT64, []),
    ]
    inputs = [tensor for tensor in inputs if tensor.name not in constants]
    outputs += [LAST + tensor.name for tensor in states]
    graph.CopyFrom(helper.make_graph([*outside, loop], "loop", inputs, _untyped(outputs), graph.initializer))
    prune(graph)


def _untyped(names: list[str]) -> list[onnx.ValueInfoProto]:
    return list(map(helper.make_empty_tensor_value_info, names))
