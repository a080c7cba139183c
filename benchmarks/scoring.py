"""Scoring and significance testing beside sacreBLEU's own command: ``python -m benchmarks.scoring``

The text is synthetic, with Zipfian words and a quarter of them spoilt. Times are of whole commands, start-up included.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

from fairseq_xlnmt.files import write_lines

BIN = Path(sys.executable).parent
VOCABULARY = 5000


def write_texts(folder: Path, language: str, size: int) -> list[str]:
    """Write a reference and three systems' outputs, of 20 tokens a line on average, and return their paths."""
    generator = np.random.default_rng(1)
    if language == "zh":
        words, gap = [chr(0x4E00 + index) for index in range(VOCABULARY)], ""
    else:
        letters = list("abdegiklmnprstu")
        words, gap = ["".join(generator.choice(letters, generator.integers(2, 9))) for _ in range(VOCABULARY)], " "
    frequencies = 1 / np.arange(1, VOCABULARY + 1)
    ends = generator.integers(5, 36, size).cumsum()
    reference, *noise = generator.choice(np.array(words, dtype=object), (4, ends[-1]), p=frequencies / sum(frequencies))
    texts = [reference, *(np.where(generator.random(ends[-1]) < 0.25, wrong, reference) for wrong in noise)]
    paths = [folder / f"{language}-{size}-{index}" for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        write_lines(path, map(gap.join, np.split(text, ends[:-1])))
    return list(map(str, paths))


def timed(program: str, *arguments: str) -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run([BIN / program, *arguments], capture_output=True, check=True, text=True)
    return time.perf_counter() - start, done.stdout


def main() -> None:
    rows = []

    def add(job: str, ours: float, theirs: float | None = None) -> None:
        rows.append([job, ours, theirs, theirs and theirs / ours])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for language in ("ms", "zh"):
            reference, output, *_ = write_texts(folder, language, 20_000)
            ours, scores = timed("xlnmt", "score", output, "--ref", reference, "--lang", language, "--json")
            peer = [reference, "-l", f"en-{language}", "-m", "bleu", "chrf"]
            theirs, expected = timed("sacrebleu", *peer, "-i", output, "-b", "-w", "6")
            assert [round(result["score"], 6) for result in json.loads(scores).values()] == json.loads(expected)
            add(f"BLEU and chrF, 20,000 lines of {language}", ours, theirs)

        reference, output, *_ = write_texts(folder, "zh", 100_000)
        score = ["score", output, "--ref", reference, "--lang", "zh"]
        add("All CWMT scores, 100,000 lines of zh", timed("xlnmt", *score, "--metrics", "cwmt")[0])

        reference, *outputs = write_texts(folder, "zh", 1000)
        compare = ["compare", *outputs, "--ref", reference, "--lang", "zh"]
        peer = [reference, "-l", "en-zh", "-m", "bleu", "chrf", "-i", *outputs, "--paired-bs", "-f", "text"]
        job = "1,000 bootstrap samples, 3 systems of 1,000 lines"
        add(f"{job}, BLEU and chrF", timed("xlnmt", *compare)[0], timed("sacrebleu", *peer)[0])
        add(f"{job}, with CWMT too", timed("xlnmt", *compare, "--metrics", "bleu", "chrf", "cwmt")[0])
    print(tabulate(rows, ["Job", "xlnmt (s)", "sacreBLEU (s)", "Speed-up"], "pipe", floatfmt=".2f", missingval="-"))


if __name__ == "__main__":
    main()
