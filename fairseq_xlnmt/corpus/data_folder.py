"""The folder that `xlnmt prepare` writes: fairseq's binarised data, the text behind it and the text pipeline."""

from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import read_json, read_lines

FORMAT = "xlnmt-data"
FORMAT_VERSION = 1
SPLITS = ("train", "valid", "test")

Direction = tuple[str, str]


def direction_name(direction: Direction) -> str:
    return "-".join(direction)


def file_stem(split: str, direction: Direction, language: str) -> str:
    return f"{split}.{direction_name(direction)}.{language}"


def is_data_folder(path: Path | str) -> bool:
    config = Path(path) / "config.json"
    return config.is_file() and isinstance(values := read_json(config), dict) and values.get("format") == FORMAT


@dataclass(frozen=True)
class DataFolder:
    path: Path
    directions: list[Direction]

    @classmethod
    def open(cls, path: Path | str) -> "DataFolder":
        path = Path(path)
        if not is_data_folder(path):
            problem = "is not a data folder" if path.exists() else "does not exist"
            raise UserError(f"{path} {problem}; make one with `xlnmt prepare`")
        config = read_json(path / "config.json")
        try:
            if config["format_version"] > FORMAT_VERSION:
                raise UserError(
                    f"{path} has data format version {config['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}; upgrade fairseq_xlnmt"
                )
            return cls(path, [(source, target) for source, target in config["directions"]])
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path / 'config.json'} is damaged ({error!r}); run `xlnmt prepare` again") from error

    @property
    def pipeline_path(self) -> Path:
        return self.path / "pipeline"

    @property
    def report(self) -> dict[str, Any]:
        return read_json(self.path / "report.json")

    def text_paths(self, split: str, direction: Direction) -> list[Path]:
        """The line-aligned files of a split: the source, the target, then any further references."""
        source, target = (self.path / "text" / file_stem(split, direction, language) for language in direction)
        further = takewhile(Path.exists, (Path(f"{target}.{number}") for number in count(1)))
        return [source, target, *further]

    def sources(self, split: str, direction: Direction) -> list[str]:
        return read_lines(self.text_paths(split, direction)[0])

    def references(self, split: str, direction: Direction) -> list[list[str]]:
        return [read_lines(path) for path in self.text_paths(split, direction)[1:]]
