"""Give a small product a fixed scale wherever the rows that it meets are all of a similar size.

Finding a row's scale takes seven operations, which cost as much as a small product and little beside a large one.
Large products, such as a pretrained encoder's, also lose most by a fixed scale. Neither kind depends on the batch.
"""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fairseq_xlnmt.corpus.data_folder import Direction
from fairseq_xlnmt.runtime.onnx_engine import layout
from fairseq_xlnmt.runtime.onnx_engine.engine import OnnxEngine
from fairseq_xlnmt.runtime.onnx_engine.export.samples import sample_pairs
from fairseq_xlnmt.runtime.onnx_engine.export.tracing import prune
from fairseq_xlnmt.runtime.onnx_engine.graph import open_session
from fairseq_xlnmt.runtime.search_options import SearchOptions

SAMPLE_COST = 25_000  # about a hundred sentences
# A scale is fixed only if the typical row then keeps this many of the 256 byte values, which is six bits.
FEWEST_LEVELS = 64
MOST_WEIGHTS = 500_000


def calibrate(folder: Path, data: Path, directions: list[Direction]) -> None:
    """Translate some training sentences with the graphs in `folder`, and rewrite them."""
    engine = OnnxEngine(folder, threads=1)
    recorders = {name: _Recorder(folder / name) for name in (layout.ENCODER, layout.DECODER)}
    engine.encoder.session, engine.decoder.session = recorders.values()
    for direction in directions:
        sources, _ = sample_pairs(data, direction, SAMPLE_COST / len(directions))
        fitting = [source[: engine.manifest.max_source - 1] for source in sources]
        engine.search(fitting, direction, SearchOptions(beam=2))
    for name, recorder in recorders.items():
        _fix_scales(recorder.model.graph, recorder.steady_scales())
        prune(recorder.model.graph)
        onnx.save(recorder.model, folder / name)


def _is_by_row(node: onnx.NodeProto) -> bool:
    return node.op_type == "QuantizeLinear" and any(attribute.name == "block_size" for attribute in node.attribute)


class _Recorder:
    """Stands in for a session, and notes down the scale of every row."""

    def __init__(self, path: Path) -> None:
        self.model = onnx.load(path)
        self.scales: dict[str, list[np.ndarray]] = {
            node.input[1]: [] for node in self.model.graph.node if _is_by_row(node)
        }
        outputs = self.model.graph.output
        outputs.extend(map(helper.make_empty_tensor_value_info, self.scales))
        self.session = open_session(self.model.SerializeToString())
        del outputs[len(outputs) - len(self.scales) :]

    def run(self, outputs: list[str], feed: dict[str, np.ndarray]) -> Any:
        results = self.session.run([*outputs, *self.scales], feed)
        for seen, scales in zip(self.scales.values(), results[len(outputs) :], strict=True):
            seen.append(scales.flatten())
        return results[: len(outputs)]

    def steady_scales(self) -> dict[str, np.ndarray]:
        seen = {name: np.concatenate(scales) for name, scales in self.scales.items()}
        return {name: rows.max() for name, rows in seen.items() if 256 * np.median(rows) >= FEWEST_LEVELS * rows.max()}


def _fix_scales(graph: onnx.GraphProto, scales: dict[str, np.ndarray]) -> None:
    """Turn round, multiply, scale and add bias, as `quantize` wrote them, into round and multiply with bias."""
    readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    vectors = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 1}
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    for rounding in filter(_is_by_row, graph.node):
        x, by_row = rounding.input[:2]
        products = readers[rounding.output[0]]
        if by_row not in scales or any(sizes.get(product.input[1], 0) > MOST_WEIGHTS for product in products):
            continue
        fixed = f"{by_row}.fixed"
        graph.initializer.append(numpy_helper.from_array(np.asarray(scales[by_row]), fixed))
        for product in products:
            product.input[2] = fixed
            _become(rounding, "QuantizeLinear", x, fixed, product.input[4])
            (scaling,) = readers[product.output[0]]
            _become(scaling, "Identity", product.output[0])
            result, following = scaling.output[0], readers[scaling.output[0]]
            if [node.op_type for node in following] == ["Add"] and (bias := vectors.intersection(following[0].input)):
                product.input.extend(["", *bias])
                _become(following[0], "Identity", result)


def _become(node: onnx.NodeProto, operator: str, *inputs: str) -> None:
    node.CopyFrom(helper.make_node(operator, inputs, node.output))
