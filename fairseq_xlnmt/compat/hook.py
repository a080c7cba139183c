"""Patch fairseq at the moment it is imported.

``fairseq-train`` imports fairseq before it looks at ``--user-dir``, so ``fairseq_xlnmt.pth`` installs
this hook when the interpreter starts. It does nothing in a program that never imports fairseq.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _run_init(run: "Callable[[ModuleType], None]", module: "ModuleType") -> None:
    from fairseq_xlnmt.compat import REPAIRS, apply
    from fairseq_xlnmt.compat.mutable_defaults import hashable_configs
    from fairseq_xlnmt.compat.torchscript import script_is_optional

    with script_is_optional(), hashable_configs():
        run(module)
    apply(REPAIRS)


def _run_dataclass_utils(run: "Callable[[ModuleType], None]", module: "ModuleType") -> None:
    from fairseq_xlnmt.compat import field_types

    run(module)
    field_types.apply(module)


_RUNNERS = {"fairseq": _run_init, "fairseq.dataclass.utils": _run_dataclass_utils}


class FairseqFinder:
    """Finds those modules through the other finders, and wraps their running."""

    @classmethod
    def find_spec(cls, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        if name not in _RUNNERS:
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: _RUNNERS[name](run, module)  # type: ignore[method-assign]
        return spec


def install() -> None:
    if FairseqFinder not in sys.meta_path:
        sys.meta_path.insert(0, FairseqFinder)
