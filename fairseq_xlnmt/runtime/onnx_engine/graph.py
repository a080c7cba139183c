"""One ONNX graph, ready to run from any thread."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.onnx_engine.layout import REPAIR

# ONNX Runtime's official builds report their use to Microsoft, unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Arrays = dict[str, np.ndarray]


def open_session(model: Path | bytes, threads: int = 1, arena: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would keep a plan for every shape that it meets
    options.enable_cpu_mem_arena = arena  # for small tensors, the system's allocator is quicker
    options.log_severity_level = 4  # failures arrive as exceptions
    return onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=["SkipLayerNormFusion"],  # that kernel is many times slower than its two parts
    )


class Graph:
    def __init__(self, path: Path, threads: int = 1, arena: bool = True) -> None:
        try:
            self.session = open_session(path, threads, arena)
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
            raise UserError(f"{path} cannot be loaded ({' '.join(str(error).split())[:200]}); {REPAIR}") from error
        self.inputs = [tensor.name for tensor in self.session.get_inputs()]
        self.outputs = [tensor.name for tensor in self.session.get_outputs()]

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        """All the outputs. `arrays` may hold more than the graph reads."""
        results = self.session.run(self.outputs, {name: arrays[name] for name in self.inputs})
        return dict(zip(self.outputs, results, strict=True))
