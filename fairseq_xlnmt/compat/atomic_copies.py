"""fairseq writes one checkpoint atomically and copies it in place to `best` and `last`, where a kill tears it."""

import shutil
from pathlib import Path

from fairseq.file_io import PathManager

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import replacing_file


def apply() -> None:
    stock = PathManager.copy

    def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
        if PathManager.path_requires_pathmanager(dst_path):
            return stock(src_path, dst_path, overwrite)
        try:
            with replacing_file(Path(dst_path)) as draft:
                shutil.copyfile(src_path, draft)
        except OSError as error:
            raise cannot_save(dst_path, error) from error
        return True

    PathManager.copy = staticmethod(copy)


def cannot_save(path: str, error: BaseException) -> UserError:
    # torch reports a failed write as a RuntimeError that is raised while it handles the OSError.
    cause = getattr(error, "strerror", None) or getattr(error.__context__, "strerror", None) or error
    return UserError(
        f"cannot write {path} ({cause}); earlier checkpoints are intact: free some disk space and run the command again"
    )
