"""Starting a run from a model folder: one of the same architecture, or a one-pass student's teacher."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from torch import nn

from fairseq_xlnmt.compat.untrusted_settings import harmless
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.model_folder import WEIGHTS, ModelFolder
from fairseq_xlnmt.runtime.weights import load_weights, read_weights

TEACHERS, STUDENTS = ("transformer", "tagged_transformer"), ("glat", "switch_glat")
# The settings that give a teacher's weights their shapes and their meaning, by how their names begin.
_SHARED_WITH_STUDENT = ("encoder_", "decoder_", "activation_fn", "no_scale_", "layernorm_", "vocabulary_digest")


def is_teacher_of(architecture: str, student: str) -> bool:
    return architecture in TEACHERS and student in STUDENTS


@dataclass(frozen=True)
class StartingPoint:
    folder: ModelFolder
    is_teacher: bool

    @classmethod
    def adopt(cls, args: Namespace, model: str) -> "StartingPoint":
        """Give `args` the folder's sizes and switches, leaving the regularisation as it is."""
        folder = ModelFolder.open(model)
        settings = harmless(folder.config["model"])
        is_teacher = is_teacher_of(settings["_name"], args._name)
        if is_teacher:
            settings = {name: value for name, value in settings.items() if name.startswith(_SHARED_WITH_STUDENT)}
        elif settings["_name"] != args._name:
            raise UserError(f"{model} is a {settings['_name']} and this run a {args._name}; use the model's own preset")
        else:
            vars(args).pop("local_attention", None)  # a folder that does not mention it was trained without
        vars(args).update({name: value for name, value in settings.items() if "drop" not in name and value is not None})
        return cls(folder, is_teacher)

    def load_into(self, model: nn.Module) -> None:
        weights = read_weights(self.folder.checked(WEIGHTS))
        if self.is_teacher:
            self._teach(model, weights)
        else:
            load_weights(model, weights)

    def _teach(self, student: Any, weights: dict[str, Any]) -> None:
        """What only the student has stays as it was drawn, and a language that is new to the teacher adds nothing."""
        taught = self.folder.config["model"].get("tagged_languages", [])
        for name, own in student.named_parameters():
            if "embed_languages" in name:
                own.data.zero_()
                for row, language in zip(own.data, student.args.tagged_languages, strict=True):
                    if language in taught:
                        row.copy_(weights[name][taught.index(language)])
            elif name in weights:
                own.data.copy_(weights[name])
