"""Make `torchrun` workers train and resume, on CPUs too."""

import functools
import os
from typing import Any

import torch
from fairseq.distributed import utils as distributed_utils
from fairseq.models import distributed_fairseq_model


def apply() -> None:
    stock_ddp, stock_main = distributed_fairseq_model.DistributedDataParallel, distributed_utils.call_main

    def ddp(module: torch.nn.Module, **options: Any) -> torch.nn.Module:
        if next(module.parameters()).is_cpu:
            options.update(device_ids=None, output_device=None)
        return stock_ddp(module, **options)

    @functools.wraps(stock_main)
    def call_main(cfg: Any, *args: Any, **kwargs: Any) -> None:
        if "LOCAL_RANK" in os.environ:  # fairseq expects it as a flag, as the launcher before torchrun gave it
            cfg.distributed_training.device_id = int(os.environ["LOCAL_RANK"])
        if cfg.common.cpu or not torch.cuda.is_available():
            cfg.distributed_training.distributed_backend = "gloo"
        stock_main(cfg, *args, **kwargs)

    distributed_fairseq_model.DistributedDataParallel = ddp
    distributed_utils.call_main = call_main
    # Our own workers send each other a resumed configuration, which `weights_only` would refuse.
    distributed_utils._broadcast_object_slow = _broadcast_object


def _broadcast_object(obj: Any, src_rank: int, group: Any, dist_device: torch.device) -> Any:
    box = [obj]
    torch.distributed.broadcast_object_list(box, src_rank, group, dist_device)
    return box[0]
