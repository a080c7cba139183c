"""The decoder's step inside an ONNX loop, which decodes one sentence greedily in a single call."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fairseq_xlnmt.runtime.onnx_engine.export.tracing import names_read, prune
from fairseq_xlnmt.runtime.onnx_engine.layout import DECODER, FIRST, GREEDY, NEXT, STATE
from fairseq_xlnmt.text.codec import EOS

# Beside a larger decoder's step the call costs little, and a second copy of its weights much.
LARGEST_DECODER_BYTES = 20_000_000


def write_greedy_loop(folder: Path) -> None:
    """It takes at most `steps` steps, and stops after one whose best word is BOS, padding or EOS.

    Its outputs are the step's own, apart from the state, stacked over the steps.
    """
    if (folder / DECODER).stat().st_size > LARGEST_DECODER_BYTES:
        return
    model = onnx.load(folder / DECODER)
    graph = model.graph
    states = {tensor.name: tensor for tensor in graph.input if tensor.name.startswith(STATE)}
    carried = ["tokens", "position", *states]
    stacked = [tensor.name for tensor in graph.output if not tensor.name.startswith(NEXT)]

    # Whatever is the same at every step stays outside the loop.
    varying, outside, inside = set(carried), [], []
    for node in graph.node:
        if varying.isdisjoint(names_read([node])):
            outside.append(node)
        else:
            inside.append(node)
            varying.update(node.output)
    inside += [
        helper.make_node("Squeeze", ["words", "loop.one"], [NEXT + "tokens"]),
        helper.make_node("Add", ["position", "loop.one"], [NEXT + "position"]),
        helper.make_node("Greater", [NEXT + "tokens", FIRST + "tokens"], ["loop.go_on"]),
    ]
    body_inputs = [
        helper.make_tensor_value_info("loop.step", TensorProto.INT64, []),
        helper.make_tensor_value_info("loop.went_on", TensorProto.BOOL, [1]),
        *(states.get(name, helper.make_tensor_value_info(name, TensorProto.INT64, [1])) for name in carried),
    ]
    body = helper.make_graph(
        inside,
        "step",
        body_inputs,
        list(map(helper.make_empty_tensor_value_info, ["loop.go_on", *(NEXT + name for name in carried), *stacked])),
    )
    outputs = [f"all.{name}" for name in stacked]
    first, last = [FIRST + name for name in carried], [f"loop.last.{name}" for name in carried]
    loop = helper.make_node("Loop", ["steps", "loop.start", *first], [*last, *outputs], body=body)

    constants = {
        FIRST + "tokens": [EOS],
        FIRST + "position": [0],
        "loop.one": [1],
        "loop.start": [True],
        "candidates": 1,
    }
    graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    inputs = [tensor for tensor in graph.input if tensor.name not in ("tokens", "position", "candidates")]
    for tensor in inputs:
        tensor.name = FIRST + tensor.name if tensor.name in states else tensor.name
    inputs.append(helper.make_tensor_value_info("steps", TensorProto.INT64, []))
    outputs = list(map(helper.make_empty_tensor_value_info, outputs))
    model.graph.CopyFrom(helper.make_graph([*outside, loop], "greedy", inputs, outputs, graph.initializer))
    prune(model.graph)
    onnx.save(model, folder / GREEDY)
