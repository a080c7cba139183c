"""From a function of named tensors to an ONNX file that is known to compute it."""

import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from fairseq_xlnmt.runtime.onnx_engine.export.layers import Tensors
from fairseq_xlnmt.runtime.onnx_engine.export.quantize import quantize
from fairseq_xlnmt.runtime.onnx_engine.graph import Graph

Function = Callable[[Tensors], Tensors]

# Relative errors. int8's own is a few hundredths; a size or a branch that the trace has frozen gives far more.
TOLERANCE = {"float32": 1e-3, "int8": 0.3}


def write_graph(
    path: Path, function: Function, owner: nn.Module, examples: list[Tensors], outputs: list[str], precision: str
) -> list[str]:
    """Write the graph for `outputs`, and return the inputs that it reads.

    `owner` holds the weights. The two `examples` differ in every size that may vary: the first is traced, and the
    second checks the result.
    """
    model = _trace(function, owner, examples, outputs)
    if precision == "int8":
        quantize(model)
    prune(model.graph)
    onnx.save(model, path)
    graph = Graph(path)
    found, expected = graph({name: tensor.numpy() for name, tensor in examples[1].items()}), function(examples[1])
    for name in outputs:
        if found[name].shape != expected[name].shape or _error(found[name], expected[name]) > TOLERANCE[precision]:
            raise NotImplementedError(f"its graph and PyTorch disagree about {name}")
    return graph.inputs


def _error(found: np.ndarray, expected: Tensor) -> float:
    if not expected.is_floating_point():
        return 0  # a close choice between two words may fall either way
    finite = expected.isfinite().numpy()
    difference = np.linalg.norm(found[finite] - expected.numpy()[finite])
    return float(np.nan_to_num(difference / (np.linalg.norm(expected.numpy()[finite]) + 1), nan=np.inf))


class _Traced(nn.Module):
    def __init__(self, function: Function, owner: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.function, self.owner, self.inputs, self.outputs = function, owner, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = self.function(dict(zip(self.inputs, tensors, strict=True)))
        return tuple(results[name] for name in self.outputs)


def _trace(function: Function, owner: nn.Module, examples: list[Tensors], outputs: list[str]) -> onnx.ModelProto:
    first, second = examples
    varying = {
        name: {axis: f"{name}.{axis}" for axis, size in enumerate(tensor.shape) if size != second[name].size(axis)}
        for name, tensor in first.items()
    }
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about branches that may have been frozen, which the second example tests
        path = Path(scratch) / "graph.onnx"  # beyond 2 GB the exporter needs files
        # The TorchScript tracer takes a second where the dynamo exporter takes a minute.
        torch.onnx.export(
            _Traced(function, owner, list(first), outputs).eval(),
            tuple(tensor.clone() for tensor in first.values()),
            str(path),
            input_names=list(first),
            output_names=outputs,
            dynamic_axes=varying,
            opset_version=20,
            dynamo=False,
            autograd_inlining=False,
        )
        return onnx.load(path)


def prune(graph: onnx.GraphProto) -> None:
    """Drop what no output needs, and the sizes that the exporter guessed from its one example."""
    needed = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed.update(names_read([graph.node[index]]))
    for entries in (graph.initializer, graph.input):
        for index in reversed(range(len(entries))):
            if entries[index].name not in needed:
                del entries[index]
    del graph.value_info[:]
    for output in graph.output:
        for dimension in output.type.tensor_type.shape.dim:
            dimension.Clear()


def names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    """Includes what the graphs inside a node read."""
    names: set[str] = set()
    for node in nodes:
        names.update(node.input, *(names_read(attribute.g.node) for attribute in node.attribute))
    return names - {""}
