"""What every engine is told about a search, and what every engine offers."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from fairseq_xlnmt.errors import UserError

if TYPE_CHECKING:
    from fairseq_xlnmt.text.translation import Hypothesis

MAX_BEAM = 100


@dataclass(frozen=True)
class SearchOptions:
    """A translation has at most `max_len_a * n + max_len_b` tokens, where n is the length of its own source."""

    beam: int = 5  # for a non-autoregressive model, the number of lengths tried
    nbest: int = 1
    lenpen: float = 1.0
    max_len_a: float = 2.0
    max_len_b: int = 10
    batch_size: int = 64  # sentences

    def __post_init__(self) -> None:
        check_number("nbest", self.nbest, 1, MAX_BEAM)
        check_number("beam", self.beam, 1, MAX_BEAM)
        check_number("lenpen", self.lenpen, -10, 10, whole=False)
        check_number("max_len_a", self.max_len_a, 0, 100, whole=False)
        check_number("max_len_b", self.max_len_b, 0, 10_000)
        check_number("batch size", self.batch_size, 1)
        if self.nbest > self.beam:
            raise UserError(f"nbest is {self.nbest} but the beam is {self.beam}; use a beam of at least {self.nbest}")


def check_number(name: str, value: object, low: float, high: float = math.inf, whole: bool = True) -> None:
    if isinstance(value, bool) or not isinstance(value, int if whole else int | float) or not low <= value <= high:
        bounds = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
        raise UserError(f"{name} must be a {'whole ' if whole else ''}number {bounds}, not {value!r}")


class Engine(Protocol):
    def search(
        self, sources: list[list[int]], direction: tuple[str, str], options: SearchOptions
    ) -> "list[list[Hypothesis]]":
        """The `options.nbest` best hypotheses of each source (ids without EOS), best first, in the sources' order."""
