"""The report's charts, as inline SVG that takes the page's colours and fonts.

Series are told apart by colour alone. Their names are users' text, and stand in the page's own legends.
"""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, cast

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# Legible on both a light and a dark page.
_PALETTE = [
    "#3d86e8",
    "#e8833a",
    "#27a876",
    "#c565d6",
    "#e0526b",
    "#b39b1c",
    "#2aa9c4",
    "#8a8f9c",
    "#7a6ff0",
    "#a9714b",
]


def assign_colours(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(dict.fromkeys(names), cycle(_PALETTE)))


def length_chart(groups: Sequence[str], scores: Mapping[str, np.ndarray], colours: Mapping[str, str]) -> Markup:
    axes = _axes("Reference length", "BLEU")
    for name, positions, width in _bar_places(list(scores), [len(groups)] * len(scores)):
        axes.bar(positions, scores[name], width, color=colours[name])
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylim(bottom=0)
    return _svg(axes)


def layer_chart(weights: Mapping[str, np.ndarray], colours: Mapping[str, str]) -> Markup:
    """`weights` are (tokens, layers)."""
    axes = _axes("Layer", "Weight")
    for name, positions, width in _bar_places(list(weights), [table.shape[1] for table in weights.values()]):
        axes.bar(positions + 1, weights[name].mean(axis=0), width, color=colours[name])
        axes.vlines(positions + 1, *np.quantile(weights[name], [0.1, 0.9], axis=0), color="black", linewidth=1.2)
    axes.xaxis.set_major_locator(MaxNLocator(13, integer=True, min_n_ticks=1))
    return _svg(axes)


def learning_curve(
    histories: Mapping[str, list[dict[str, Any]]],
    key: str,
    label: str,
    unfrozen: Mapping[str, int],
    colours: Mapping[str, str],
) -> Markup:
    axes = _axes("Update", label)
    for name, history in histories.items():
        values = np.array([entry.get(key) for entry in history], dtype=float)
        updates = [entry["update"] for entry in history]
        axes.plot(updates, values, color=colours[name], marker="o" if len(history) < 30 else "", markersize=3.5)
    for name, update in unfrozen.items():
        axes.axvline(update, color=colours[name], linestyle="--", linewidth=1, gid="unfreezing")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    return _svg(axes)


def _bar_places(names: list[str], counts: list[int]) -> list[tuple[str, np.ndarray, float]]:
    step = 0.76 / len(names)
    return [
        (name, np.arange(count) + (index - (len(names) - 1) / 2) * step, 0.92 * step)
        for index, (name, count) in enumerate(zip(names, counts, strict=True))
    ]


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4.6, 2.7), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True, frame_on=False)
    axes.grid(axis="y", color="black", alpha=0.2, linewidth=0.7)
    axes.tick_params(length=0, pad=5)
    axes.locator_params(axis="y", nbins=5)
    return axes


def _svg(axes: Axes) -> Markup:
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_ylabel()}):
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        cast(Figure, axes.figure).savefig(file, format="svg", transparent=True, metadata=no_metadata)
    # Black becomes the page's text colour. matplotlib leaves a black fill unstated, so that one is inherited.
    drawing = file.getvalue().partition("<svg")[2].replace("#000000", "currentColor")
    title = f"{axes.get_ylabel()} by {axes.get_xlabel().lower()}"
    return Markup(f'<svg role="img" aria-label="{title}" fill="currentColor"{drawing}')
