"""Train a preset with fairseq-train, and end with a model folder."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import fairseq_xlnmt
from fairseq_xlnmt import presets
from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.files import write_lines


def default_preset(data: Path, from_model: str | None = None) -> str:
    """The preset for the architecture of the model to fine-tune, or else for what the data folder holds."""
    from fairseq_xlnmt.corpus.data_folder import DataFolder
    from fairseq_xlnmt.runtime.model_folder import ModelFolder
    from fairseq_xlnmt.text.pipeline import Pipeline

    if from_model:
        architecture = ModelFolder.open(from_model).config["model"].get("_name")
        fitting = [name for name in presets.names() if presets.group(presets.read(name))["--arch"] == [architecture]]
        if not fitting:
            raise UserError(f"no preset trains a {architecture}; give --preset NAME --arch {architecture}")
        return min(fitting, key=lambda name: (name.replace("-", "_") != architecture, len(name)))
    pipeline = Pipeline.load(DataFolder.open(data).pipeline_path)
    if pipeline.encoder:
        return "xlnet-transformer"
    return "multilingual-transformer" if len(pipeline.directions) > 1 else "transformer"


def training_command(
    data: Path, preset: str, out: Path, flags: Sequence[str] = (), from_model: str | None = None
) -> list[str]:
    """The fairseq-train command for a preset on this corpus. The user's `flags` win over the preset's."""
    presets.check_name(preset)
    if not any(data.glob("train*.idx")):
        problem = "is not a data folder" if data.exists() else "does not exist"
        raise UserError(f"{data} {problem}; make one with `xlnmt prepare`")
    given = presets.group(flags)
    if "--save-dir" in given:
        raise UserError("--save-dir is taken from --out; give only that")
    fairseq_xlnmt.register()
    size = _corpus_size(data)
    # A width of the user's own would not suit the narrow model's other sizes, nor its rate.
    words = presets.read(preset, small=size.is_small and not any(flag.endswith("embed-dim") for flag in given))
    if from_model:
        words += [*presets.read(_starting_flags(from_model, words, given)), "--from-model", from_model]
    if "WORLD_SIZE" not in os.environ:  # fairseq would start a worker on every GPU, multiplying the batch
        words += ["--distributed-world-size", "1"]
    merged = presets.fit_to_corpus(presets.override(presets.group(words), given), size)
    if not _has_joint_vocabulary(data) and "--share-all-embeddings" not in given:
        merged = {_UNSHARED.get(name, name): values for name, values in merged.items()}
    for flag, criteria in _CRITERION_FLAGS.items():
        if "".join(merged["--criterion"]) not in criteria and flag not in given:
            merged.pop(flag, None)
    ours = ["--user-dir", fairseq_xlnmt.__name__, "--save-dir", str(out)]
    return ["fairseq-train", str(data.resolve()), *ours, *presets.flatten(merged)]


# A preset's flags that only these criteria know.
_CRITERION_FLAGS = {
    "--sampled-words": ("smoothed_cross_entropy", "glancing"),
    "--r-drop": ("smoothed_cross_entropy",),
    "--even-updates": ("glancing",),
}
_UNSHARED = {"--share-all-embeddings": "--share-decoder-input-output-embed"}


def _starting_flags(from_model: str, words: list[str], given: presets.Flags) -> str:
    """A student has more to learn from its teacher's weights than a model has from its own."""
    from fairseq_xlnmt.runtime.model_folder import ModelFolder
    from fairseq_xlnmt.tasks.fine_tuning import is_teacher_of

    architecture = "".join((presets.group(words) | given)["--arch"])
    start = ModelFolder.open(from_model).config["model"].get("_name")
    return "from-teacher" if is_teacher_of(start, architecture) else "fine-tuning"


def _has_joint_vocabulary(data: Path) -> bool:
    symbols = (tuple(line.split()[0] for line in path.read_bytes().splitlines()) for path in data.glob("dict.*.txt"))
    return len(set(symbols)) == 1


def _corpus_size(data: Path) -> presets.CorpusSize:
    import numpy as np
    from fairseq.data.data_utils import load_indexed_dataset

    lengths: dict[str, Any] = {}
    for index in data.glob("train.*.idx"):
        direction, side = index.name.split(".")[1], load_indexed_dataset(str(index.with_suffix("")))
        lengths[direction] = np.maximum(lengths.get(direction, 0), side.sizes.astype(np.int64))
    every = np.concatenate([[1], *lengths.values()])
    return presets.CorpusSize(
        pairs=len(every), tokens=int(every.sum()), longest=int(every.max()), directions=len(lengths)
    )


def run_training(command: Sequence[str], out: Path, watcher: logging.Handler | None = None) -> None:
    """Run the command in this process, with fairseq's log going to `out/train.log` and to `watcher`."""
    fairseq_xlnmt.register()
    from fairseq import options
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.distributed import utils as distributed_utils

    from fairseq_xlnmt.tasks.resuming import run_locks

    def refuse(message: str) -> NoReturn:
        raise UserError(f"{message[:300]} (see fairseq-train --user-dir fairseq_xlnmt --help)")

    parser = options.get_training_parser()
    parser.error = refuse
    cfg = convert_namespace_to_omegaconf(options.parse_args_and_arch(parser, list(command[1:])))
    with run_locks, _logging_to(out / "train.log", [_CommandRecorder(command, out), *filter(None, [watcher])]):
        from fairseq_cli.train import main  # only now, since it would send the log to standard output

        try:
            distributed_utils.call_main(cfg, main)
        except SystemExit as stop:  # the run had finished before
            if stop.code:
                raise


def export_best(data: Path, out: Path) -> Path | None:
    """None on all workers but the first, and for data from fairseq-preprocess, which has no text pipeline to ship."""
    from fairseq_xlnmt.corpus.data_folder import is_data_folder
    from fairseq_xlnmt.workflows.export import export

    return export(out, out / "model", data) if is_first_worker() and is_data_folder(data) else None


def is_first_worker() -> bool:
    return os.environ.get("RANK", "0") == "0"


class _CommandRecorder(logging.Handler):
    """Writes the command down once it trains, so that one which is refused leaves the run as it was."""

    def __init__(self, command: Sequence[str], out: Path) -> None:
        super().__init__()
        self.command, self.path = command, out / "command.txt"

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "validation"):
            write_lines(self.path, [shlex.join(self.command)])


@contextmanager
def _logging_to(path: Path, others: list[logging.Handler]) -> Iterator[None]:
    from fairseq_xlnmt.tasks.trainer import progress_logger

    path.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(path, encoding="utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s | %(levelname)s | %(name)s | %(message)s"))
    file.setLevel(logging.INFO)
    progress_logger.setLevel(logging.DEBUG)
    root = logging.getLogger()
    handlers, level = root.handlers, root.level
    root.handlers = [file, *others]
    root.setLevel(logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        root.handlers = handlers
        root.setLevel(level)
        file.close()
