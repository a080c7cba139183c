"""Rewrite a float32 graph so that its weights are int8 and its products with them are done in integers.

Weights have a scale for each output column, and activations one for each row, found as the graph runs. ONNX Runtime's
own dynamic quantisation has one for the whole tensor, which would make a translation depend on its batch.
"""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# Smaller tables, such as those of positions and languages, are not worth the rounding.
SMALLEST_TABLE = 1_000_000


def quantize_columns(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(inputs, outputs) -> int8 of that shape, and each column's scale.

    Processors without VNNI add the products of two neighbouring rows in 16 bits. Keeping the sum of each such pair of
    weights within int8 too rules out overflow, since 255 * 128 < 2 ** 15, and costs less than half a bit.
    """
    pairs = weight[:-1:2] + weight[1::2]
    scale = _step(np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0, initial=0)))
    return np.rint(weight / scale).astype(np.int8), scale


def _step(largest: np.ndarray) -> np.ndarray:
    return np.where(largest > 0, largest / 127, 1).astype(np.float32)


def quantize(model: onnx.ModelProto) -> None:
    """In place. The float weights stay behind, unused."""
    rewriter = _Rewriter(model.graph)
    for node in model.graph.node:
        rewriter.rewrite(node)
    del model.graph.node[:]
    model.graph.node.extend(rewriter.nodes)
    del model.opset_import[:]
    # 21 adds scales by block to QuantizeLinear, and changes nothing that the exporter writes for 20.
    model.opset_import.extend([helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)])
    model.ir_version = 10


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.constants = {"", *self.weights}
        for node in graph.node:
            if self.constants.issuperset(node.input):
                self.constants.update(node.output)
        self.rows: dict[str, tuple[str, str, str]] = {}

    def rewrite(self, node: onnx.NodeProto) -> None:
        if self._replacement(node):
            self.nodes[-1].output[0] = node.output[0]
        else:
            self.nodes.append(copy.deepcopy(node))

    def _replacement(self, node: onnx.NodeProto) -> str | None:
        """Append nodes that do the same in int8, if the node has a weight, or that sum in a fixed order."""
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.op_type == "ReduceSum" and len(node.input) == 2 and len(axes := self._constant(node.input[1])) == 1:
            # ONNX Runtime chooses the order of a sum by the size of the batch, and that of a running sum never.
            last = np.array([-1] if settings.get("keepdims", 1) else -1)
            return self._add("Gather", self._add("CumSum", node.input[0], axes[0]), last, axis=int(axes[0]))
        if node.op_type == "Gather" and not settings.get("axis"):
            table = self._constant(node.input[0])
            if table is not None and table.ndim == 2 and table.dtype == np.float32 and table.size >= SMALLEST_TABLE:
                return self._lookup(table, node.input[1])
        if node.op_type not in ("MatMul", "Gemm", "Einsum") or len(node.input) < 2:
            return None
        x, weight = node.input[0], self._constant(node.input[1])
        if weight is None:
            return self._shortlisted(node)
        if node.op_type == "Einsum":
            return self._by_heads(x, weight, settings["equation"].decode())
        if weight.ndim != 2 or settings.get("transA") or settings.get("alpha", 1) != 1 or settings.get("beta", 1) != 1:
            return None
        product = self._weighted(x, weight.T if settings.get("transB") else weight)
        return self._add("Add", product, node.input[2]) if len(node.input) > 2 else product

    def _constant(self, name: str) -> Any:
        """A tensor's value, or None if it depends on the input. The exporter leaves some weights to be reshaped."""
        if name in self.weights:
            return numpy_helper.to_array(self.weights[name])
        if name not in self.constants:
            return None
        node = self.producers[name]
        return ReferenceEvaluator(node).run([name], {each: self._constant(each) for each in node.input if each})[0]

    def _lookup(self, table: np.ndarray, indices: str) -> str:
        scale = _step(np.maximum(table.max(axis=1), -table.min(axis=1)))[:, None]
        rows = self._add("Gather", np.rint(table / scale).astype(np.int8), indices)
        return self._add("Mul", self._add("Cast", rows, to=onnx.TensorProto.FLOAT), self._add("Gather", scale, indices))

    def _shortlisted(self, node: onnx.NodeProto) -> str | None:
        """The product with a shortlist's columns, which arrive in int8 already."""
        scaled = self.producers.get(node.input[1])
        if scaled is None or "output_scale" not in scaled.input:
            return None
        width = next(tensor for tensor in self.graph.input if tensor.name == "output_weight").type.tensor_type.shape
        return self._product(node.input[0], width.dim[0].dim_value, "output_weight", "output_scale")

    def _by_heads(self, x: str, weight: np.ndarray, equation: str) -> str | None:
        """XLNet's projections into and out of its heads, whose weights are (width, heads, head width)."""
        if equation == "ibh,hnd->ibnd":
            product = self._weighted(x, weight.reshape(len(weight), -1))
            return self._add("Reshape", product, np.array([0, 0, *weight.shape[1:]]))
        if equation == "ibnd,hnd->ibh":
            return self._weighted(self._add("Reshape", x, np.array([0, 0, -1])), weight.reshape(len(weight), -1).T)
        return None

    def _weighted(self, x: str, weight: np.ndarray) -> str:
        return self._product(x, len(weight), *quantize_columns(weight))

    def _product(self, x: str, width: int, weight: str | np.ndarray, scale: str | np.ndarray) -> str:
        if x not in self.rows:
            self.rows[x] = self._quantize_rows(x, width)
        rows, steps, zero = self.rows[x]
        product = self._add("MatMulIntegerToFloat", rows, weight, np.float32(1), scale, zero, domain="com.microsoft")
        return self._add("Mul", product, steps)

    def _quantize_rows(self, x: str, width: int) -> tuple[str, str, str]:
        """`x` in uint8, the size of a step in each of its rows, and the byte that stands for zero."""
        last, source = np.array([-1]), self.producers.get(x)
        if source is not None and source.op_type == "Relu":
            # With zero at byte 0 the rounding is itself the ReLU, and has all eight bits for what is positive.
            x, zero, levels = source.input[0], np.uint8(0), 255
            largest = self._add("ReduceMax", x, last)
        else:
            zero, levels = np.uint8(128), 127
            largest = self._add("ReduceMax", self._add("Abs", x), last)
        steps = self._add("Mul", self._add("Max", largest, np.float32(1e-20)), np.float32(1 / levels))
        # The operator wants a zero for each scale. Any step rounds to it on so coarse a scale.
        zeros = [self._add("QuantizeLinear", steps, np.float32(1e30), zero)] if zero else []
        rows = self._add("QuantizeLinear", x, steps, *zeros, axis=-1, block_size=width)
        return rows, steps, self._store(zero)

    def _add(self, operator: str, *inputs: Any, **settings: Any) -> str:
        """Append a node, whose inputs are names or arrays, and return the name of its result."""
        names = [each if isinstance(each, str) else self._store(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"int8.{len(self.nodes)}"], **settings))
        return self.nodes[-1].output[0]

    def _store(self, array: Any) -> str:
        name = f"int8.constant.{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name
