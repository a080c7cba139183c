"""Several systems side by side, and that table as text, Markdown, LaTeX or JSON."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from tabulate import tabulate

from fairseq_xlnmt.metrics.bootstrap import SAMPLES, SEED, SIGNIFICANCE_LEVEL, Estimate, bootstrap
from fairseq_xlnmt.metrics.measure import Measure


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    score: str
    half_width: str
    p_value: str  # empty for the baseline
    best: bool


class Comparison:
    """The first system is the baseline against which the others are tested."""

    def __init__(self, names: list[str], measures: list[Measure], samples: int = SAMPLES, seed: int = SEED) -> None:
        self.names, self.measures, self.samples, self.seed = names, measures, samples, seed
        self.estimates = bootstrap(measures, samples, seed)

    def rows(self) -> list[tuple[str, tuple[Cell, ...]]]:
        """Each system's name, and its cell for each measure."""
        return list(zip(self.names, zip(*map(self._column, self.measures), strict=True), strict=True))

    def _column(self, measure: Measure) -> list[Cell]:
        estimates = self.estimates[measure.key]
        scores = {estimate.score for estimate in estimates}
        best = min(scores) if measure.lower_is_better else max(scores)
        return [
            Cell(
                estimate,
                measure.format(estimate.score),
                measure.format(estimate.half_width),
                "" if estimate.p_value is None else f"{max(estimate.p_value, 0.001):.3f}",
                best=len(scores) > 1 and estimate.score == best,
            )
            for estimate in estimates
        ]

    @property
    def headings(self) -> list[str]:
        return [measure.label + " ↓" * measure.lower_is_better for measure in self.measures]

    @property
    def legend(self) -> str:
        text = f"± is half the 95% confidence interval, from {self.samples:,} bootstrap samples (seed {self.seed})."
        if len(self.names) > 1:
            text += f" * differs from the first system at p < {SIGNIFICANCE_LEVEL} in a paired bootstrap test."
        return text

    @property
    def signatures(self) -> list[str]:
        return [f"{measure.label}: {measure.signature}" for measure in self.measures]


def _star(cell: Cell, star: str = "*") -> str:
    return star if cell.estimate.significant else ""


def as_text(comparison: Comparison) -> str:
    rows = []
    for name, cells in comparison.rows():
        rows.append([name, *(f"{cell.score} ± {cell.half_width}" for cell in cells)])
        if cells[0].p_value:
            rows.append(["", *(f"{_star(cell, '* ')}p = {cell.p_value}" for cell in cells)])
    table = _table(rows, ["System", *comparison.headings], "simple")
    return "\n".join([table, "", comparison.legend, *comparison.signatures])


def as_markdown(comparison: Comparison) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", text)

    def show(cell: Cell) -> str:
        return f"{f'**{cell.score}**' if cell.best else cell.score} ± {cell.half_width}{escape(_star(cell))}"

    rows = [[escape(name), *map(show, cells)] for name, cells in comparison.rows()]
    table = _table(rows, ["System", *comparison.headings], "pipe")
    return "\n".join([table, "", escape(comparison.legend), "", *(f"- `{line}`" for line in comparison.signatures)])


# Braces keep a leading [ or * from being read as an argument of the \\ that ends the row above.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "↓": r"$\downarrow$"}
)


def as_latex(comparison: Comparison) -> str:
    def show(cell: Cell) -> str:
        score = rf"\textbf{{{cell.score}}}" if cell.best else cell.score
        return rf"{score} $\pm$ {cell.half_width}{_star(cell, '$^{*}$')}"

    rows = [[name.translate(_LATEX), *map(show, cells)] for name, cells in comparison.rows()]
    table = _table(rows, [text.translate(_LATEX) for text in ["System", *comparison.headings]], "latex_raw")
    return "\n".join([table, *(f"% {line}" for line in [comparison.legend, *comparison.signatures])])


def _table(rows: list[list[str]], headings: list[str], style: str) -> str:
    return tabulate(rows, headings, style, colalign=["left"] + ["right"] * (len(headings) - 1), disable_numparse=True)


def as_json(comparison: Comparison) -> str:
    systems = [
        {"name": name, **{key: vars(estimates[index]) for key, estimates in comparison.estimates.items()}}
        for index, name in enumerate(comparison.names)
    ]
    signatures = {measure.key: measure.signature for measure in comparison.measures}
    settings = {"baseline": comparison.names[0], "samples": comparison.samples, "seed": comparison.seed}
    return json.dumps({**settings, "signatures": signatures, "systems": systems}, ensure_ascii=False, indent=2)


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "json": as_json,
}
