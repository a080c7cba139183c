"""Let fairseq's checkpoints load under torch's `weights_only`, which keeps a stranger's file from running code."""

import argparse
import collections

import numpy as np
import torch


def apply() -> None:
    # NumPy pickles arrays and scalars through private functions whose home differs between its versions.
    rebuilders = [np.zeros(1).__reduce__()[0], np.float64(0).__reduce__()[0]]
    dtypes = [type(np.dtype(kind)) for kind in (np.int32, np.int64, np.float32, np.float64)]
    allowed: list = [argparse.Namespace, collections.defaultdict, dict, np.ndarray, np.dtype, *rebuilders, *dtypes]
    torch.serialization.add_safe_globals(allowed)
