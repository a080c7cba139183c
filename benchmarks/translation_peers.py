"""The systems that `benchmarks.translation` times. Each translates lines and says how many seconds that took."""

import logging
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import fairseq_xlnmt
from fairseq_xlnmt import Translator
from fairseq_xlnmt.corpus.data_folder import DataFolder
from fairseq_xlnmt.runtime.model_folder import ALIGNMENT_DICTIONARY, ModelFolder
from fairseq_xlnmt.runtime.search_options import SearchOptions
from fairseq_xlnmt.text.translation import Hypothesis, translate_lines
from fairseq_xlnmt.workflows.binarize import write_data_folder

BIN = Path(sys.executable).parent
BATCH_SIZE = SearchOptions().batch_size

# (lines, beam, whether one at a time) -> (translations, seconds)
System = Callable[[list[str], int, bool], tuple[list[str], float]]


@dataclass
class Run:
    """A folder that `xlnmt train` wrote, in its first direction."""

    path: Path
    threads: int

    @cached_property
    def folder(self) -> ModelFolder:
        return ModelFolder.open(self.path / "model")

    @cached_property
    def translator(self) -> Translator:
        return Translator.load(self.path / "model", engine="onnx", threads=self.threads)

    @cached_property
    def data(self) -> DataFolder:
        return DataFolder.open(shlex.split((self.path / "command.txt").read_text(encoding="utf-8"))[1])

    @property
    def direction(self) -> tuple[str, str]:
        return self.folder.pipeline.directions[0]

    def our_command(self, beam: int) -> list[str]:
        source, target = self.direction
        flags = ["--src", source, "--tgt", target, "--beam", beam, "--threads", self.threads, "--engine", "onnx"]
        return list(map(str, [BIN / "xlnmt", "translate", self.path / "model", *flags]))

    def fairseq_flags(self, beam: int) -> list[str]:
        source, target = self.direction
        flags = ["--path", self.path / "checkpoint_best.pt", "-s", source, "-t", target, "--beam", beam, "--cpu"]
        if (dictionary := self.folder.path / ALIGNMENT_DICTIONARY).exists():  # or it would learn one on its own clock
            flags += ["--replace-unk", dictionary]
        return ["--user-dir", fairseq_xlnmt.__name__, *map(str, flags)]


def timed(translate: Callable[[list[str], int], list[str]]) -> System:
    def system(lines: list[str], beam: int, singly: bool) -> tuple[list[str], float]:
        translate(lines[:2], beam)  # so that nothing is still loading
        start = time.perf_counter()
        found = [translate([line], beam)[0] for line in lines] if singly else translate(lines, beam)
        return found, time.perf_counter() - start

    return system


def translator(run: Run) -> System:
    return timed(lambda lines, beam: run.translator.translate(lines, *run.direction, beam=beam))


def xlnmt_translate(run: Run) -> System:
    """The whole command, starting up included."""

    def system(lines: list[str], beam: int, singly: bool) -> tuple[list[str], float]:
        command, text = run.our_command(beam) + ["--batch-size", "1"] * singly, "\n".join(lines) + "\n"
        start = time.perf_counter()
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True)
        return done.stdout.split("\n")[:-1], time.perf_counter() - start

    return system


def fairseq_generate(run: Run) -> System:
    """By its own clock, which leaves out loading, tokenising and batching."""
    fairseq_xlnmt.register()
    import torch
    from fairseq import options
    from fairseq_cli import generate

    torch.set_num_threads(run.threads)
    records: list[Any] = []
    listener = logging.Handler()
    listener.emit = records.append  # type: ignore[assignment, method-assign]
    logging.basicConfig(handlers=[listener], level=logging.INFO, force=True)

    def system(lines: list[str], beam: int, singly: bool) -> tuple[list[str], float]:
        with tempfile.TemporaryDirectory() as scratch:
            rows = {("test", run.direction): [(line, "-") for line in lines]}
            write_data_folder(Path(scratch, "data"), run.folder.pipeline, rows)
            flags = ["--batch-size", str(1 if singly else BATCH_SIZE), "--num-workers", "0", "--results-path", scratch]
            arguments = [f"{scratch}/data", *run.fairseq_flags(beam), *flags]
            generate.main(options.parse_args_and_arch(options.get_generation_parser(), arguments))
            printed = Path(scratch, "generate-test.txt").read_text(encoding="utf-8").split("\n")
        found = {int(fields[0][2:]): fields[2] for line in printed if line[:2] == "D-" and (fields := line.split("\t"))}
        report = next(text for record in reversed(records) if (text := record.getMessage()).startswith("Translated"))
        speed = float(report.rpartition("(")[2].split()[0])  # "... in 3.2s (53.10 sentences/s, 812.4 tokens/s)"
        return [found[index] for index in range(len(lines))], len(lines) / speed

    return system


def _ctranslate2(checkpoint: Path, data: Path, threads: int) -> Callable[[list[list[str]], int], list[list[str]]]:
    fairseq_xlnmt.register()
    import ctranslate2

    with tempfile.TemporaryDirectory() as scratch:
        ctranslate2.converters.FairseqConverter(str(checkpoint), str(data)).convert(scratch, None, "int8", force=True)
        engine = ctranslate2.Translator(scratch, compute_type="int8", inter_threads=threads, intra_threads=1)

    def search(sources: list[list[str]], beam: int) -> list[list[str]]:
        limits = SearchOptions()
        longest = int(limits.max_len_a * (max(map(len, sources)) + 1) + limits.max_len_b)
        found = engine.translate_batch(sources, beam_size=beam, max_batch_size=BATCH_SIZE, max_decoding_length=longest)
        return [result.hypotheses[0] for result in found]

    return search


def ctranslate2_same_weights(run: Run) -> System:
    """Behind our text pipeline, so that only the engines differ."""
    search = _ctranslate2(run.path / "checkpoint_best.pt", run.data.path, run.threads)
    pipeline = run.folder.pipeline
    source, target = map(pipeline.codec, run.direction)

    def translate(lines: list[str], beam: int) -> list[str]:
        def search_ids(sources: list[list[int]]) -> list[list[Hypothesis]]:
            found = search([[source.symbols[index] for index in ids] for ids in sources], beam)
            return [[Hypothesis([target.index[piece] for piece in pieces], 0.0)] for pieces in found]

        return [best.text for best, *_ in translate_lines(lines, pipeline, run.direction, search_ids)]

    return timed(translate)


def ctranslate2_stock(stock: Path, threads: int) -> System:
    """`stock` was written by stock_recipe.sh."""
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(str(stock / "spm.model"))
    search = _ctranslate2(stock / "checkpoint_best.pt", stock / "data", threads)

    def translate(lines: list[str], beam: int) -> list[str]:
        return list(map(pieces.decode, search([pieces.encode(line, out_type=str) for line in lines], beam)))

    return timed(translate)


def first_translation(command: list[str], line: str, prefix: str, threads: int) -> tuple[float, float]:
    """Seconds from starting a command to its first line that begins with `prefix`, and its peak memory in MB."""
    start, environment = time.perf_counter(), {**os.environ, "OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryFile() as given:
        given.write(f"{line}\n".encode())
        given.seek(0)
        with subprocess.Popen(
            command, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
        ) as process:
            assert process.stdout is not None
            arrivals = [time.perf_counter() for printed in process.stdout if printed.startswith(prefix.encode())]
            peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return arrivals[0] - start, peak / (2**20 if sys.platform == "darwin" else 2**10)
