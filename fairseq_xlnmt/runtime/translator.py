"""The Python API: a model folder, an engine and the text pipeline as one object."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq_xlnmt.errors import UserError
from fairseq_xlnmt.runtime.glossary import load_glossary
from fairseq_xlnmt.runtime.model_folder import ALIGNMENT_DICTIONARY, DECODING_SETTINGS, ENGINE, ModelFolder
from fairseq_xlnmt.runtime.search_options import Engine, SearchOptions, check_number
from fairseq_xlnmt.runtime.translating_files import translate_file
from fairseq_xlnmt.text.glossary import Glossary
from fairseq_xlnmt.text.translation import MAX_TOKENS, Hypothesis, Translation, translate_lines

ENGINES = ("auto", "onnx", "fairseq")

PathLike = str | os.PathLike[str]


class Translator:
    """Translates with one model. Threads may share it; their searches take turns."""

    def __init__(
        self, folder: ModelFolder, engine: Engine, engine_name: str, reranker: ModelFolder | None = None
    ) -> None:
        self.folder = folder
        self.reranker = reranker
        self.engine_name = engine_name
        self._engine = engine
        self._searching = threading.Lock()

    @classmethod
    def load(
        cls, model: PathLike, engine: str = "auto", threads: int | None = None, reranker: PathLike | None = None
    ) -> "Translator":
        """Load a model folder or a Hub id.

        `auto` is the ONNX engine, unless there is a GPU or the folder has no graphs. `reranker` is an autoregressive
        model that chooses among the candidates of a non-autoregressive one.
        """
        if engine not in ENGINES:
            raise UserError(f"unknown engine {engine!r}; choose from {', '.join(ENGINES)}")
        if threads is not None:
            check_number("threads", threads, 1, 1024)
        folder = ModelFolder.open(model)
        if engine == "auto":
            engine = "onnx" if folder.has_engine and reranker is None and not _has_gpu() else "fairseq"
        if engine == "fairseq":
            from fairseq_xlnmt.runtime.fairseq_engine import FairseqEngine

            rerankers = [] if reranker is None else [_open_reranker(reranker, folder)]
            return cls(folder, FairseqEngine.load([folder, *rerankers], threads), engine, *rerankers)
        if reranker is not None or not folder.has_engine:
            cause = "the ONNX engine takes no reranker" if reranker else f"{folder.path} holds no ONNX engine"
            raise UserError(f"{cause}; use the fairseq engine")
        from fairseq_xlnmt.runtime.onnx_engine.engine import OnnxEngine

        folder.checked(ENGINE)
        return cls(folder, OnnxEngine(folder, threads), engine)

    @property
    def directions(self) -> list[tuple[str, str]]:
        return list(self.folder.pipeline.directions)

    @property
    def fingerprint(self) -> tuple[str, ...]:
        """Two translators with the same fingerprint give the same output."""
        return self.engine_name, *(folder.fingerprint for folder in (self.folder, self.reranker) if folder)

    def direction(self, src: str | None = None, tgt: str | None = None) -> tuple[str, str]:
        """The model's direction that these language tags select. A tag may be left out if only one direction fits."""
        for tag in (src, tgt):
            if tag is not None and not isinstance(tag, str):
                raise UserError(f"a language is a tag such as 'zh', not {tag!r}")
        return self.folder.pipeline.direction(src, tgt)

    def translate(
        self,
        lines: Iterable[str],
        src: str | None = None,
        tgt: str | None = None,
        beam: int | None = None,
        **options: Any,
    ) -> list[str]:
        """One translation for each line, in order. `options` are those of `alternatives`."""
        return [best.text for best, *_ in self.alternatives(lines, src, tgt, beam, nbest=1, **options)]

    def alternatives(
        self,
        lines: Iterable[str],
        src: str | None = None,
        tgt: str | None = None,
        beam: int | None = None,
        *,
        nbest: int = 1,
        lenpen: float | None = None,
        batch_size: int | None = None,
        glossary: Glossary | Mapping[str, str] | PathLike | None = None,
        protect: bool = True,
        replace_unk: bool = True,
    ) -> list[list[Translation]]:
        """Up to `nbest` translations of each line with their scores, best first. None means the model's default."""
        direction = self.direction(src, tgt)
        options = self.search_options(beam, nbest, lenpen, batch_size)

        def search(sources: list[list[int]]) -> list[list[Hypothesis]]:
            with self._searching:
                return self._engine.search(sources, direction, options)

        return translate_lines(
            _strings(lines),
            self.folder.pipeline,
            direction,
            search,
            nbest=nbest,
            glossary=load_glossary(glossary, direction),
            protect=protect,
            max_tokens=self._max_tokens,
            replacements=self._replacements if replace_unk else None,
        )

    def translate_file(
        self, source: PathLike, destination: PathLike, src: str | None = None, tgt: str | None = None, **options: Any
    ) -> None:
        """Translate a text, PO or XLIFF file. `destination`, which may be `source`, changes only on success."""
        translate_file(self, Path(source), Path(destination), src, tgt, **options)

    def search_options(
        self, beam: int | None = None, nbest: int = 1, lenpen: float | None = None, batch_size: int | None = None
    ) -> SearchOptions:
        """The folder's decoding settings under those that the caller gave."""
        settings = {name: value for name, value in self.folder.config["decoding"].items() if name in DECODING_SETTINGS}
        if beam is None and isinstance(nbest, int):
            beam = max(SearchOptions(**settings).beam, nbest)
        given: dict[str, Any] = {"beam": beam, "nbest": nbest, "lenpen": lenpen, "batch_size": batch_size}
        return SearchOptions(**settings | {name: value for name, value in given.items() if value is not None})

    @cached_property
    def _max_tokens(self) -> int | None:
        """Set only for a model with unusually few positions, one of which EOS takes."""
        positions = self.folder.config["task"].get("max_source_positions")
        return positions - 1 if isinstance(positions, int) and 1 < positions <= MAX_TOKENS else None

    @cached_property
    def _replacements(self) -> Mapping[str, str]:
        path = self.folder.checked(ALIGNMENT_DICTIONARY)
        if not path.exists():
            return {}
        from fairseq_xlnmt.smt.dictionary import read_dictionary

        return read_dictionary(path)


def _strings(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable):
        raise TypeError(f"expected a list of strings, not {type(lines).__name__}; for one line, pass [line]")
    lines = list(lines)
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"item {index} is {type(line).__name__}, not str; pass '' for a missing line")
    return lines


def _has_gpu() -> bool:
    # Importing torch takes seconds, so it is asked only where NVIDIA's driver is installed.
    if shutil.which("nvidia-smi") is None:
        return False
    import torch

    return torch.cuda.is_available()


def _open_reranker(name: PathLike, folder: ModelFolder) -> ModelFolder:
    reranker = ModelFolder.open(name)
    ours, theirs = folder.pipeline, reranker.pipeline
    if (
        ours.languages != theirs.languages
        or set(ours.directions) - set(theirs.directions)
        or any(ours.codec(language).symbols != theirs.codec(language).symbols for language in ours.languages)
    ):
        raise UserError(f"{name} has other directions or another vocabulary; train the reranker on the same data")
    return reranker
