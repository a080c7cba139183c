"""The model folder: what people ship. It may be a stranger's, so nothing in it is taken on trust."""

import hashlib
import os
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from fairseq_xlnmt import __version__
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, write_json
from fairseq_xlnmt.runtime import hub
from fairseq_xlnmt.text.pipeline import Pipeline

FORMAT = "xlnmt-model"
FORMAT_VERSION = 1
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
ENGINE = "engine"
ALIGNMENT_DICTIONARY = "alignment-dictionary"
DECODING_SETTINGS = ("beam", "lenpen", "max_len_a", "max_len_b")

_REPAIR = "copy, download or export the model again"


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    config: dict[str, Any]
    pipeline: Pipeline

    @classmethod
    def open(cls, name: str | os.PathLike[str]) -> "ModelFolder":
        """Open a folder, the run that holds it, or `owner/name[@revision]` on the Hugging Face Hub."""
        path = _locate(name)
        config = _read_config(path)
        # The weights and the graphs are large, and only the engine that reads them has them checked.
        _check(path, config, [file for file in config["files"] if not file.startswith((WEIGHTS, f"{ENGINE}/"))])
        _confine(path, _tree(path / "pipeline"))
        pipeline = Pipeline.load(path / "pipeline")
        languages = {*pipeline.languages, *chain(*pipeline.directions)}
        _confine(path, [path / f"dict.{language}.txt" for language in languages])
        return cls(path, config, pipeline)

    def checked(self, name: str) -> Path:
        """The path of a file or subfolder, once it is known to be intact and to lead nowhere else."""
        _confine(self.path, _tree(self.path / name))
        _check(self.path, self.config, [file for file in self.config["files"] if f"{file}/".startswith(f"{name}/")])
        return self.path / name

    @property
    def has_engine(self) -> bool:
        return (self.path / ENGINE).is_dir() and any(file.startswith(f"{ENGINE}/") for file in self.config["files"])

    @property
    def fingerprint(self) -> str:
        """Equal for two folders only if they hold the same model, since the configuration has every checksum."""
        return file_digest(self.path / CONFIG)


def write_config(folder: Path, settings: dict[str, Any]) -> None:
    """Write the configuration, which vouches for the files that are in `folder` now."""
    files = {
        file.relative_to(folder).as_posix(): file_digest(file)
        for file in sorted(folder.rglob("*"))
        if file.is_file() and file.name not in (CONFIG, "README.md") and not file.name.startswith(".")
    }
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": f"fairseq_xlnmt {__version__}"}
    write_json(folder / CONFIG, {**header, **settings, "files": files})


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _locate(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise UserError(f"a model is named by its folder or its Hub id, not by {name!r}")
    path = Path(name).expanduser()
    if not path.exists():
        # A name that starts in a folder here is a mistyped path, and the Hub need not hear of it.
        if not isinstance(name, str) or not hub.is_id(name) or Path(path.parts[0]).exists():
            raise UserError(f"there is no model folder {path}; check the path (training writes it as RUN/model)")
        return hub.download(name, CONFIG, lambda snapshot: _read_config(snapshot)["files"])
    if not (path / CONFIG).exists():
        if (path / "model" / CONFIG).exists():
            return path / "model"
        if path.suffix == ".pt" or any(path.glob("checkpoint*.pt")):
            raise UserError(f"{path} is not a model folder yet; make one with: xlnmt export {path} --out MODEL")
        raise UserError(f"{path} is not a model folder, since it has no {CONFIG}; training writes one as RUN/model")
    return path


def _read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    _confine(folder, [path])
    config = read_json(path)
    if not isinstance(config, dict) or config.get("format") != FORMAT:
        raise UserError(f"{folder} is not a model folder of fairseq_xlnmt; training writes one as RUN/model")
    version = config.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has format version {version}, and this release reads up to version {FORMAT_VERSION}; "
            "upgrade fairseq_xlnmt"
        )
    sections = [config.get(section) for section in ("task", "model", "decoding", "files")]
    if version != FORMAT_VERSION or not all(isinstance(section, dict) for section in sections):
        raise UserError(f"{path} is damaged (a section is missing); {_REPAIR}")
    for file in map(PurePosixPath, config["files"]):
        if file.is_absolute() or ".." in file.parts or "\\" in str(file):
            raise UserError(f"{path} names {file}, which is outside the model folder; do not use this model")
    return config


def _check(folder: Path, config: dict[str, Any], names: list[str]) -> None:
    for name in names:
        file = folder / name
        _confine(folder, [file])
        if not file.is_file():
            raise UserError(f"{file} is missing; {_REPAIR}")
        if file_digest(file) != config["files"][name]:
            raise UserError(f"{file} is damaged or was changed (its checksum differs from {CONFIG}'s); {_REPAIR}")


def _tree(path: Path) -> list[Path]:
    return [path, *path.rglob("*")]


def _confine(folder: Path, paths: list[Path]) -> None:
    """Refuse links that lead out of the folder, and pipes and devices, which would be read for ever."""
    root = folder.resolve()
    homes = [root, *hub.blob_stores(root)]
    for path in paths:
        target = Path(os.path.realpath(path))
        special = target.exists() and not (target.is_file() or target.is_dir())
        # A linked subfolder is not searched for further links, so it is refused as well.
        if special or (path.is_symlink() and target.is_dir()) or not any(map(target.is_relative_to, homes)):
            raise UserError(
                f"{path} is not a plain file inside the model folder; "
                "if you trust where it leads, copy the folder with its links resolved (cp -rL)"
            )
