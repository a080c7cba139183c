"""Low-resource machine translation: a fairseq plugin and the ``xlnmt`` command.

The start-up hook imports this module into every interpreter, so it imports nothing itself.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fairseq_xlnmt.runtime.translator import Translator

__version__ = "0.1.0"
__all__ = ["Translator", "register"]


def register() -> None:
    """Fill fairseq's registries with our tasks, models, criterions and optimisers. Idempotent."""
    import importlib
    import pkgutil

    from fairseq_xlnmt.compat import import_fairseq

    import_fairseq()
    for name in ("optim", "criterions", "models", "tasks"):
        package = importlib.import_module(f"{__name__}.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def __getattr__(name: str) -> object:
    if name == "Translator":
        from fairseq_xlnmt.runtime.translator import Translator

        return Translator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
