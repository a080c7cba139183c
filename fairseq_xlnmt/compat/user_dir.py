"""Make ``--user-dir fairseq_xlnmt`` work from any folder, by bare name or by path.

fairseq skips a user directory's tasks and models once the package is imported, as the hook has made it.
"""

import functools
from argparse import Namespace
from pathlib import Path

from fairseq import utils

import fairseq_xlnmt


def names_this_plugin(user_dir: str | None) -> bool:
    return user_dir is not None and Path(user_dir).resolve().name == fairseq_xlnmt.__name__


def apply() -> None:
    stock = utils.import_user_module

    @functools.wraps(stock)
    def import_user_module(args: Namespace) -> None:
        if names_this_plugin(getattr(args, "user_dir", None)):
            fairseq_xlnmt.register()
        else:
            stock(args)

    utils.import_user_module = import_user_module
