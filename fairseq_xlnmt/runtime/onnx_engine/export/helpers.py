"""The parts of the engine that only pick rows, which ONNX Runtime does several times faster than NumPy."""

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fairseq_xlnmt.runtime.onnx_engine.layout import NEXT

SMALLEST_MAPPED_TABLE = 10_000_000  # numbers


def write_reorder_graph(path: Path, state_names: list[str]) -> None:
    """`rows` and the decoder's state -> those rows of it."""
    nodes = [helper.make_node("Gather", [name, "rows"], [NEXT + name]) for name in state_names]
    inputs = {"rows": TensorProto.INT64} | dict.fromkeys(state_names, TensorProto.FLOAT)
    _write(path, nodes, inputs, [NEXT + name for name in state_names], {})


def write_columns_graph(path: Path, weight: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> None:
    """`words` -> their columns of the output layer's `weight` (width, vocabulary), with their scales and biases."""
    nodes = [
        helper.make_node("Gather", ["all_weights", "words"], ["rows"]),  # stored by word, which is quicker to pick
        helper.make_node("Transpose", ["rows"], ["output_weight"]),
        helper.make_node("Gather", ["all_scales", "words"], ["output_scale"]),
        helper.make_node("Gather", ["all_biases", "words"], ["bias"]),
    ]
    constants = {"all_weights": weight.T, "all_scales": scale, "all_biases": bias}
    _write(path, nodes, {"words": TensorProto.INT64}, ["output_weight", "output_scale", "bias"], constants)


def move_table_out(encoder: Path, file: Path) -> None:
    """Make a large embedding table an input. The engine maps its file, so rows that no text uses take no memory."""
    model = onnx.load(encoder)
    graph = model.graph
    looked_up = {node.input[0] for node in graph.node if node.op_type == "Gather"}
    tables = [tensor for tensor in graph.initializer if tensor.name in looked_up]
    table = max(tables, key=lambda tensor: math.prod(tensor.dims))
    if math.prod(table.dims) >= SMALLEST_MAPPED_TABLE:
        np.save(file, numpy_helper.to_array(table))
        graph.input.append(helper.make_tensor_value_info("table", table.data_type, table.dims))
        for node in graph.node:
            node.input[:] = ["table" if name == table.name else name for name in node.input]
        graph.initializer.remove(table)
        onnx.save(model, encoder)


def _write(
    path: Path,
    nodes: list[onnx.NodeProto],
    inputs: dict[str, int],
    outputs: list[str],
    constants: dict[str, np.ndarray],
) -> None:
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
