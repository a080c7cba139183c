"""The fast CPU engine: a model's PyTorch modules, traced to int8 graphs for ONNX Runtime.

Running needs NumPy and ONNX Runtime alone. Only the `export` subpackage imports torch, fairseq and onnx.
"""

from fairseq_xlnmt.runtime.onnx_engine.engine import OnnxEngine

__all__ = ["OnnxEngine"]
