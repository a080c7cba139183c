"""Presets: files of fairseq flags, with a few values that follow the size of the corpus."""

import math
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_xlnmt.errors import UserError

FOLDER = Path(__file__).parent
# Files that others include.
PARTS = {"common", "common-2017", "common-transformer", "fine-tuning", "from-teacher"}
PARTS |= {"longer-stages", "narrow", "r-drop", "wide"}

MIN_BATCH_TOKENS, MIN_UPDATES_PER_EPOCH = 512, 100
MIN_UPDATES, MAX_UPDATES = 1000, 200_000
PADDING = 1.15
SMALL_CORPUS = 550_000  # tokens in a direction, on average

_VALUE = re.compile(r"\{(tokens|epochs|share|interval):([\d.]+(?:,\d+)?)\}")

Flags = dict[str, list[str]]


@dataclass(frozen=True)
class CorpusSize:
    pairs: int
    tokens: int  # of the longer side of each pair, which is what fills a batch
    longest: int
    directions: int = 1

    @property
    def is_small(self) -> bool:
        return self.tokens <= SMALL_CORPUS * self.directions


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.flags") if path.stem not in PARTS)


def check_name(name: str) -> None:
    if name not in names():
        raise UserError(f"unknown preset {name!r}; choose from {', '.join(names())}")


def read(name: str, small: bool = False) -> list[str]:
    """`@NAME` includes another file, and `@small:NAME` does so only for a small corpus."""
    flags = []
    for word in shlex.split((FOLDER / f"{name}.flags").read_text(encoding="utf-8"), comments=True):
        if not word.startswith("@"):
            flags.append(word)
        elif small or not word.startswith("@small:"):
            flags += read(word[1:].removeprefix("small:"), small)
    return flags


def group(words: Iterable[str]) -> Flags:
    """Each flag with its values. A later one takes the place of an earlier one."""
    flags: Flags = {}
    values = None
    for word in words:
        if re.match("--?[A-Za-z]", word):
            name, equals, value = word.partition("=")
            values = flags[name] = [value] if equals else []
        elif values is None:
            raise UserError(f"unexpected argument {word!r}; flags for fairseq start with --")
        else:
            values.append(word)
    return flags


def override(flags: Flags, given: Flags) -> Flags:
    """`given` wins, and its `--no-NAME` takes away a switch `--NAME`, for which fairseq has no opposite."""
    switches = (name for name, values in flags.items() if not values)
    undone = {flag for name in switches if (opposite := f"--no{name[1:]}") in given for flag in (name, opposite)}
    return {name: values for name, values in (flags | given).items() if name not in undone}


def fit_to_corpus(flags: Flags, size: CorpusSize) -> Flags:
    """Fill in the values in braces, which depend on each other in this order."""
    batch_tokens = max(MIN_BATCH_TOKENS, size.tokens // MIN_UPDATES_PER_EPOCH)
    flags = _fill(flags, "tokens", lambda most: max(min(most, batch_tokens), size.longest))

    batches = max(
        size.tokens * PADDING / _number(flags, "--max-tokens", math.inf),
        size.pairs / _number(flags, "--batch-size", math.inf),
    )
    per_epoch = max(1, math.ceil(batches / _number(flags, "--update-freq", 1)))
    given_epochs = _number(flags, "--max-epoch", 0)
    flags = _fill(
        flags,
        "epochs",
        lambda epochs, most=MAX_UPDATES: given_epochs * per_epoch or min(max(epochs * per_epoch, MIN_UPDATES), most),
    )

    updates = _number(flags, "--max-update", 0)
    flags = _fill(flags, "share", lambda share: max(1, share * updates))
    # fairseq saves nothing on reaching --max-epoch unless that epoch is due.
    return _fill(flags, "interval", lambda count: 1 if given_epochs else max(1, updates / per_epoch // count))


def _fill(flags: Flags, kind: str, compute: Callable[..., float]) -> Flags:
    def fill(value: str) -> str:
        match = _VALUE.fullmatch(value)
        return str(round(compute(*map(float, match[2].split(","))))) if match and match[1] == kind else value

    return {name: [fill(value) for value in values] for name, values in flags.items()}


def _number(flags: Flags, name: str, default: float) -> float:
    if name not in flags:
        return default
    try:
        return int(flags[name][0].split(",")[0]) or default
    except (IndexError, ValueError):
        raise UserError(f"{name} needs a whole number, not {' '.join(flags[name])!r}") from None


def flatten(flags: Flags) -> Sequence[str]:
    return [word for name, values in flags.items() for word in (name, *values)]
