"""Choosing the arithmetic that a processor is good at."""

import functools
from contextlib import AbstractContextManager, nullcontext

import torch


@functools.cache
def prefers_bfloat16(device_type: str) -> bool:
    """Whether bfloat16 is native. Where it is emulated, it is several times slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def autocast(device: torch.device, precision: str = "auto") -> AbstractContextManager:
    """Run matrix products in `precision` (auto, bfloat16 or float32); the weights stay in float32."""
    if precision == "bfloat16" or (precision == "auto" and prefers_bfloat16(device.type)):
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()
