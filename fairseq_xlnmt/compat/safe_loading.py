"""Let fairseq's checkpoints load under torch's `weights_only`, which keeps a stranger's file from running code."""

import argparse
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairseq_xlnmt.errors import UserError


def apply() -> None:
    # NumPy pickles arrays and scalars through private functions whose home differs between its versions.
    rebuilders = [np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
    dtypes = [type(np.dtype(kind)) for kind in (np.int32, np.int64, np.float32, np.float64)]
    allowed: list = [argparse.Namespace, collections.defaultdict, dict, np.ndarray, np.dtype, *rebuilders, *dtypes]
    torch.serialization.add_safe_globals(allowed)


def map_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint whose tensors are read only when used. Not fairseq's loader, which resolves ${...} in settings."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise UserError(f"{path} is damaged, or holds objects whose loading would run code; do not use it") from error
