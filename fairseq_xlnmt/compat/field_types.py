"""fairseq recognises a setting's type by its repr, and since Python 3.14 that of `Optional[int]` is "int | None"."""

import typing
from types import ModuleType
from typing import Any


def apply(dataclass_utils: ModuleType) -> None:
    """Takes `fairseq.dataclass.utils`, which is at work long before fairseq has finished importing."""
    stock = dataclass_utils.interpret_dc_type

    def interpret_dc_type(field_type: Any) -> Any:
        if type(None) in typing.get_args(field_type):
            field_type = typing.get_args(field_type)[0]
        if typing.get_origin(field_type) is list:  # fairseq looks for the capital L
            return typing.List[typing.get_args(field_type)]  # type: ignore[misc]  # noqa: UP006
        return stock(field_type)

    vars(dataclass_utils).update(interpret_dc_type=interpret_dc_type)
