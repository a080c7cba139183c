"""A frozen encoder's states, computed once for each batch and kept on disk."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor


class StateCache:
    """fairseq forms its batches once and only shuffles their order, so a whole batch is the key.

    The file has no name, so it disappears with the process however that ends. Batches beyond
    `max_bytes`, or beyond half the free space, are recomputed each time.
    """

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  it lives as long as the cache
        self.max_bytes = min(max_bytes, shutil.disk_usage(folder).free // 2)
        self.size = 0
        self.entries: dict[tuple[int, bytes], tuple[int, torch.Size]] = {}

    def __call__(self, tokens: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        key = len(tokens), tokens.numpy().tobytes()
        if key in self.entries:
            offset, shape = self.entries[key]
            states = torch.empty(shape, dtype=torch.bfloat16)
            self.file.seek(offset)
            self.file.readinto(states.view(torch.uint8).numpy().data)
            return states
        # Rounded whether stored or not, so that neither the bound nor resuming changes what is learnt.
        states = compute(tokens).to(torch.bfloat16).contiguous()
        if self.size + states.nbytes <= self.max_bytes:
            self.file.seek(self.size)
            self.file.write(states.view(torch.uint8).numpy().data)
            self.entries[key] = self.size, states.shape
            self.size += states.nbytes
        return states
