"""From a fairseq model to the engine's folder."""

import fairseq_xlnmt

fairseq_xlnmt.register()

from fairseq_xlnmt.runtime.onnx_engine.export.folder import NotExportable, export_engine  # noqa: E402

__all__ = ["NotExportable", "export_engine"]
