"""What many tests share: the real commands, a toy language pair, and the optional shared data."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")

BIN = Path(sys.executable).parent
# Several threads spin against each other when the machine is busy.
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

DIGITS = {
    "zh": "零 一 二 三 四 五 六 七 八 九",
    "ms": "kosong satu dua tiga empat lima enam tujuh lapan sembilan",
    "en": "zero one two three four five six seven eight nine",
    "de": "null eins zwei drei vier fünf sechs sieben acht neun",
    "fr": "zéro un deux trois quatre cinq sixe sept huit neuf",
    "mn": "тэг нэг хоёр гурав дөрөв тав зургаа долоо найм ес",
}


def run(program, *args, stdin=None, check=True, cwd=None, env=None):
    """Run an installed command, such as `xlnmt` or `fairseq-train`, as a user would."""
    done = subprocess.run(
        [BIN / program, *map(str, args)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env={**ENVIRONMENT, **(env or {})},
    )
    assert not check or done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def xlnmt(*args, **options):
    return run("xlnmt", *args, **options)


def refusal(*args, **options):
    """The one line with which `xlnmt` refuses these arguments."""
    done = xlnmt(*args, check=False, **options)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def write_toy_corpus(folder, languages=("zh", "ms"), train=1000, held_out=40, seed=1):
    """Write `train`, `valid` and `test` prefixes in which 3 to 6 digits are spelt in each language."""
    generator = random.Random(seed)
    numbers = {}
    while len(numbers) < train + 2 * held_out:
        numbers[tuple(generator.sample(range(10), generator.randint(3, 6)))] = None
    rows = list(numbers)
    splits = {"valid": rows[:held_out], "test": rows[held_out : 2 * held_out], "train": rows[2 * held_out :]}
    folder.mkdir(parents=True, exist_ok=True)
    for language in languages:
        words, space = DIGITS[language].split(), "" if language == "zh" else " "
        for split, part in splits.items():
            text = "".join(space.join(words[digit] for digit in number) + "\n" for number in part)
            (folder / f"{split}.{language}").write_text(text, encoding="utf-8")
    return folder


def write_tiny_xlnet(folder, layers=3):
    """A real, randomly initialised XLNet with XLNet's real tokenizer class, which knows the Chinese digits."""
    import torch
    import transformers

    pieces = [*"<unk> <s> </s> <cls> <sep> <pad> <mask> <eod> <eop> ▁".split(), *DIGITS["zh"].split()]
    transformers.XLNetTokenizer([(piece, -1.0) for piece in pieces]).save_pretrained(folder)
    torch.manual_seed(1)
    sizes = {"d_model": 32, "n_layer": layers, "n_head": 2, "d_inner": 32, "initializer_range": 0.15}
    transformers.XLNetModel(transformers.XLNetConfig(vocab_size=len(pieces), **sizes)).save_pretrained(folder)
    return folder


def tiny_sizes(width=32, layers=1):
    """Flags that make any of the Transformer family tiny."""
    sizes = {"layers": layers, "embed-dim": width, "ffn-embed-dim": 2 * width, "attention-heads": 2}
    return [
        word for side in ("encoder", "decoder") for name, n in sizes.items() for word in (f"--{side}-{name}", str(n))
    ]
