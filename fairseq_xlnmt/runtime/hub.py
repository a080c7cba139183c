"""Model folders on the Hugging Face Hub."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from fairseq_xlnmt.errors import UserError

TIMEOUT_SECONDS = 5


def is_id(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", name, re.ASCII) is not None


def download(name: str, index: str, listed_files: Callable[[Path], Iterable[str]]) -> Path:
    """Fetch the file `index`, then the files that `listed_files` finds in it, and return the folder in the cache.

    A repository of another kind is thus refused before its weights are downloaded.
    """
    import huggingface_hub

    repository, _, revision = name.partition("@")
    failure = None
    try:
        # A download retries for half a minute, which is too long to wait for news of a typing mistake.
        huggingface_hub.model_info(repository, revision=revision or None, timeout=TIMEOUT_SECONDS)
    except Exception as error:  # its HTTP library, and so its errors, differ between versions
        failure = error

    def fetch(file: str, revision: str | None) -> Path:
        try:
            offline = failure is not None
            return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision, local_files_only=offline))
        except Exception as error:
            raise UserError(
                f"there is no folder {name} here, and the Hugging Face Hub did not supply its {file} "
                f"({type(failure or error).__name__}); check the name and the connection, "
                "or run `hf auth login` for a private model"
            ) from error

    snapshot = fetch(index, revision or None).parent
    for file in listed_files(snapshot):
        fetch(file, snapshot.name)  # the commit, so that a push in the meantime cannot mix two models
    return snapshot


def blob_stores(folder: Path) -> list[Path]:
    """Where the links of a snapshot in the Hub's cache lead: CACHE/models--OWNER--NAME/snapshots/COMMIT."""
    repository = folder.parent.parent
    if folder.parent.name != "snapshots" or not repository.name.startswith("models--"):
        return []
    return [repository / "blobs", repository.parent / "blobs"]
