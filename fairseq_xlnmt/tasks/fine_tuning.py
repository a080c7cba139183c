"""Starting a run from a model folder."""

from argparse import Namespace

import torch

from fairseq_xlnmt.compat.untrusted_settings import harmless
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.model_folder import WEIGHTS, ModelFolder
from fairseq_xlnmt.runtime.weights import read_weights


def adopt_settings(args: Namespace, model: str) -> dict[str, torch.Tensor]:
    """Give `args` the folder's sizes and switches, leaving the regularisation as it is, and return its weights."""
    folder = ModelFolder.open(model)
    settings = harmless(folder.config["model"])
    if settings["_name"] != args._name:
        raise UserError(f"{model} is a {settings['_name']} and this run a {args._name}; use the model's own preset")
    vars(args).update({name: value for name, value in settings.items() if "drop" not in name and value is not None})
    return read_weights(folder.checked(WEIGHTS))
