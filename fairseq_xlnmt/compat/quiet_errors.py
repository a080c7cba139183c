"""In fairseq's own commands, show a user's mistake as one line, and leave out warnings about fairseq's age."""

import sys
import warnings
from types import TracebackType

from fairseq_xlnmt.errors import UserError

PREFIX = "error: "


def apply() -> None:
    stock = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, UserError):
            print(f"{PREFIX}{error}", file=sys.stderr)
        else:
            stock(kind, error, traceback)

    sys.excepthook = excepthook
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"fairseq\.")
    warnings.filterwarnings("ignore", module=r"hydra\.|fairseq\.dataclass\.")
    warnings.filterwarnings("ignore", message=r"\s*'config' is validated against ConfigStore|'pin_memory' argument")
