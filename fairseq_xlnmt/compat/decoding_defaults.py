"""Let fairseq-generate and fairseq-interactive take their task from the checkpoint, not from `--task`."""

import argparse
import functools
import zipfile
from pathlib import Path
from typing import Any

from fairseq import options, utils
from fairseq.tasks import TASK_REGISTRY

from fairseq_xlnmt.compat.safe_loading import map_checkpoint
from fairseq_xlnmt.errors import UserError


def apply() -> None:
    stock = options.parse_args_and_arch

    @functools.wraps(stock)
    def parse_args_and_arch(
        parser: argparse.ArgumentParser, input_args: list[str] | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if parser.get_default("beam") is not None:  # a decoding command
            known, _ = parser.parse_known_args(input_args)
            languages = argparse.ArgumentParser(add_help=False, allow_abbrev=False)  # a task's flags come later
            languages.add_argument("-t", "--target-lang")
            languages.parse_known_args(input_args, known)
            if known.path:
                parser.set_defaults(**_defaults(Path(utils.split_paths(known.path)[0]), known))
        return stock(parser, input_args, *args, **kwargs)

    options.parse_args_and_arch = parse_args_and_arch


def _defaults(checkpoint: Path, given: argparse.Namespace) -> dict[str, Any]:
    if not checkpoint.is_file():
        raise UserError(f"there is no checkpoint {checkpoint}; give --path RUN/checkpoint_best.pt")
    if not zipfile.is_zipfile(checkpoint):  # older than our tasks, or damaged: fairseq will say which
        return {}
    state = map_checkpoint(checkpoint)
    task = (state.get("cfg") or {}).get("task")
    if not isinstance(task, dict) or not hasattr(TASK_REGISTRY.get(task.get("_name")), "command_line_defaults"):
        return {}
    return {"task": task["_name"], **TASK_REGISTRY[task["_name"]].command_line_defaults(state["cfg"], given)}
