"""`xlnmt prepare` beside SentencePiece followed by `fairseq-preprocess`: time and peak memory on one corpus.

Both learn one BPE vocabulary of the same size from equally many lines, and binarise the same pairs on the same cores.
Only ours also cleans the pairs and masks their placeholders.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fairseq_xlnmt.text.learning import SAMPLE_LINES

BIN = Path(sys.executable).parent
VOCABULARY = 8000

# What spm_train and spm_encode do; the wheel has the library but not those commands.
SENTENCEPIECE = """
import itertools, sys
import sentencepiece as spm
threads, size, sample = map(int, sys.argv[1:])
spm.SentencePieceTrainer.train(
    input="train.zh,train.ms", model_prefix="spm", model_type="bpe", vocab_size=size, character_coverage=1.0,
    input_sentence_size=sample, num_threads=threads, minloglevel=2,
)
model = spm.SentencePieceProcessor(model_file="spm.model")
for name in (f"{split}.{language}" for split in ("train", "valid", "test") for language in ("zh", "ms")):
    with open(name, encoding="utf-8") as lines, open(f"spm.{name}", "w", encoding="utf-8") as out:
        while batch := list(itertools.islice(lines, 10_000)):
            encoded = model.encode(batch, out_type=str, num_threads=threads)
            out.writelines(" ".join(pieces) + "\\n" for pieces in encoded)
"""


def write_corpus(folder: Path, pairs: int) -> None:
    """Made-up Chinese and Malay with the statistics that decide the cost: Zipf's law, 4 to 24 words a line."""
    random = np.random.default_rng(1)

    def zipf(size: int, count: int) -> np.ndarray:
        weights = 1 / np.arange(2, size + 2)
        return random.choice(size, count, p=weights / weights.sum())

    def words(units: list[str], longest: int) -> np.ndarray:
        picks = iter(zipf(len(units), 50_000 * longest))
        return np.array(
            ["".join(units[next(picks)] for _ in range(1 + rank % longest)) for rank in range(50_000)], object
        )

    syllables = [onset + vowel + coda for coda in ("", "n", "ng", "h") for vowel in "aeiou" for onset in "bdjklmprst"]
    lexicons = {"zh": words([chr(0x4E00 + index) for index in range(3000)], 3), "ms": words(syllables, 4)}
    for split, size in {"train": pairs, "valid": 1000, "test": 1000}.items():
        for start in range(0, size, 50_000):
            ends = np.cumsum(random.integers(4, 25, min(50_000, size - start))).tolist()
            ranks = zipf(50_000, ends[-1])
            for language, gap, stop in (("zh", "", "。"), ("ms", " ", ".")):
                text = lexicons[language][ranks].tolist()
                with (folder / f"{split}.{language}").open("a", encoding="utf-8") as file:
                    file.writelines(gap.join(text[a:b]) + stop + "\n" for a, b in zip([0, *ends], ends, strict=False))


def measure(commands: list[list[object]], folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the largest process's peak memory in MB."""
    start, cpu, peak = time.perf_counter(), 0.0, 0.0
    for command in commands:
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            sys.exit((folder / "log").read_text())
        cpu += usage.ru_utime + usage.ru_stime
        peak = max(peak, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    return time.perf_counter() - start, cpu, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[100_000], help="corpus sizes, such as 1000000")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for the peers' --workers and threads")
    parser.add_argument(
        "--peer-sample", type=int, default=SAMPLE_LINES, help="lines that SentencePiece learns from; 0 for all"
    )
    parser.add_argument("--no-peer", action="store_true", help="measure only how ours grows")
    args = parser.parse_args()

    splits = ("train", "valid", "test")
    ours = [BIN / "xlnmt", "prepare", "--src", "zh", "--tgt", "ms", "--vocabulary-size", VOCABULARY, "--out", "ours"]
    preprocess = [BIN / "fairseq-preprocess", "-s", "zh", "-t", "ms", "--joined-dictionary", "--workers", args.threads]
    systems = {"`xlnmt prepare`": [[*ours, *(f"--{split}={split}" for split in splits)]]}
    if not args.no_peer:
        systems["SentencePiece, then `fairseq-preprocess`"] = [
            [sys.executable, "-c", SENTENCEPIECE, args.threads, VOCABULARY, args.peer_sample],
            [*preprocess, "--destdir", "theirs", *(f"--{split}pref=spm.{split}" for split in splits)],
        ]
    print("| pairs | system | seconds | CPU seconds | peak MB | time against ours |\n|--:|---|--:|--:|--:|--:|")
    for pairs in args.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            write_corpus(Path(scratch), pairs)
            results = {name: measure(commands, Path(scratch)) for name, commands in systems.items()}
        for name, (seconds, cpu, peak) in results.items():
            ratio = seconds / results["`xlnmt prepare`"][0]
            print(f"| {pairs:,} | {name} | {seconds:.1f} | {cpu:.1f} | {peak:.0f} | {ratio:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
