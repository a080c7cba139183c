"""Patch fairseq at the moment it is imported.

``fairseq-train`` imports fairseq before it looks at ``--user-dir``, so ``fairseq_xlnmt.pth`` installs
this hook when the interpreter starts. It does nothing in a program that never imports fairseq.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


class FairseqFinder:
    """Finds fairseq through the other finders, and wraps the running of its ``__init__``."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "fairseq":
            return None
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        run_init = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            from fairseq_xlnmt.compat import REPAIRS, apply
            from fairseq_xlnmt.compat.mutable_defaults import hashable_configs
            from fairseq_xlnmt.compat.torchscript import script_is_optional

            with script_is_optional(), hashable_configs():
                run_init(module)
            apply(REPAIRS)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def install() -> None:
    if FairseqFinder not in sys.meta_path:
        sys.meta_path.insert(0, FairseqFinder)
