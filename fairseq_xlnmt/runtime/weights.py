"""From settings and tensors, which may be a stranger's, to a fairseq model; and its tensors back to a file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import fairseq_xlnmt
from fairseq_xlnmt.compat.untrusted_settings import harmless
from fairseq_xlnmt.errors import UserError

# fairseq's own models whose settings we have checked for paths and code.
STOCK_MODELS = ("TransformerModel", "FConvModel", "LSTMModel")


def build_model(
    task_settings: dict[str, Any],
    model_settings: dict[str, Any],
    dictionaries: Path,
    weights: dict[str, torch.Tensor],
    origin: Path,
) -> tuple[Any, Any]:
    """The task and the model. `dictionaries` is a data or model folder; errors name `origin`."""
    fairseq_xlnmt.register()
    from fairseq import tasks

    try:
        task_settings, model_settings = harmless(task_settings), harmless(model_settings)
        task_name, architecture = task_settings.pop("_name"), model_settings["_name"]
        _check_known(task_name, architecture, origin)
        fixed = {"task": task_name, "data": str(dictionaries), "eval_bleu": False}
        task = tasks.setup_task(Namespace(**{**task_settings, **fixed}))
        model = task.build_model(Namespace(**model_settings), from_checkpoint=True)
        load_weights(model, weights)
    except (UserError, OSError):
        raise
    except Exception as error:  # fairseq answers a wrong setting with any kind of exception
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise UserError(
            f"the settings, weights and vocabulary of {origin} do not fit together ({cause}); "
            "export it again, with the data folder that it was trained on"
        ) from error
    return task, model.eval()


def _check_known(task: str, architecture: str, origin: Path) -> None:
    from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY
    from fairseq.tasks import TASK_REGISTRY

    def is_ours(kind: type | None) -> bool:
        return kind is not None and kind.__module__.startswith(f"{fairseq_xlnmt.__name__}.")

    advice = "upgrade fairseq_xlnmt if a later release made it, or decode the checkpoint with fairseq-generate"
    model = ARCH_MODEL_REGISTRY.get(architecture) or MODEL_REGISTRY.get(architecture)
    if not is_ours(model) and getattr(model, "__name__", None) not in STOCK_MODELS:
        raise UserError(f"{origin} has the architecture {architecture!r}, which a model folder cannot hold; {advice}")
    if not is_ours(TASK_REGISTRY.get(task)):
        raise UserError(f"{origin} has the task {task!r}, which a model folder cannot hold; {advice}")


def load_weights(model: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """Load a state in which tied weights may have their first name alone."""
    tied = {name: weights[first] for name, first in _first_names(model).items() if first in weights}
    model.load_state_dict(tied | weights)


def _first_names(model: torch.nn.Module) -> dict[str, str]:
    """Each tensor's name -> the first name of the same tensor. They differ where weights are tied."""
    first: dict[int, str] = {}
    return {name: first.setdefault(id(tensor), name) for name, tensor in model.state_dict(keep_vars=True).items()}


def write_weights(model: torch.nn.Module, path: Path) -> None:
    state = model.state_dict()
    # `save_file` would make the file readable by its owner alone.
    path.write_bytes(safetensors.torch.save({name: state[name].contiguous() for name in _first_names(model).values()}))


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); copy or export the model again") from error
