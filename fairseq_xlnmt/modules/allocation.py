"""How training on a CPU holds on to memory."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
KERNELS_PER_STEP = 128


def tune_allocation() -> None:
    """Call it before the first matrix product."""
    # Each batch has shapes of its own, so the kernels that oneDNN compiles serve one step. Its default keeps a
    # thousand of them, which takes gigabytes and saves no time.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, str(KERNELS_PER_STEP))
    # glibc hands large blocks back to the system, so that each step would fault all its pages in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
