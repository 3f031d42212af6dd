"""The look that all figures share."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend

from jaxbandits.core.estimate import Estimate

# Okabe and Ito's palette for colour-blind readers, less its yellow, which fades on white.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"
_MARKERS = "osD^vP*X<>h"
_DASHES = "-", "--", ":", "-."
_LONGEST_LINE = 36  # characters of a label
_LEGEND_INCHES = 2.4  # the room for a legend in a new figure
_SERIES, _GROWS = "_jaxbandits_series", "_jaxbandits_grows"  # what a figure remembers
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def series_style(number: int, **changes: Any) -> dict[str, Any]:
    """Series differ in marker and dashes too, so none depends on colour alone."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 5,
        "linewidth": 1.4,
    } | changes


def draw_estimate(ax: Axes, x: Any, estimate: Estimate, number: int, **options: Any) -> Artist:
    """Series `number` as a line within its interval's band."""
    style = series_style(number)
    step: Any = "post" if "drawstyle" in options else None
    ax.fill_between(x, estimate.low, estimate.high, step=step, color=style["color"], alpha=0.13, linewidth=0)
    return ax.plot(x, estimate.value, **style | options)[0]


def series_numbers(ax: Axes, labels: Iterable[str], order: Iterable[str] = ()) -> list[int]:
    """Each label's number for `series_style`: the same in all panels of a figure, which remembers them."""
    known, labels = vars(ax.figure.figure).setdefault(_SERIES, {}), list(labels)
    for label in (*order, *labels):
        known.setdefault(label, len(known))
    return [known[label] for label in labels]


def new_figure(width: float, height: float) -> Figure:
    """A figure outside pyplot, of this size in inches. It widens to hold its legends."""
    return _may_grow(Figure(figsize=(width, height), layout="constrained"))


def new_axes(count: int = 1) -> Any:
    import matplotlib.pyplot as plt  # only here: it picks a display backend

    figure, axes = plt.subplots(1, count, figsize=(8, 4.5) if count == 1 else (12, 4.8), layout="constrained")
    _may_grow(figure)
    return axes


def _may_grow(figure: Figure) -> Figure:
    vars(figure)[_GROWS] = True
    return figure


def axes_or_new(ax: Axes | None) -> Axes:
    ax = new_axes() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def set_scales(ax: Axes, log: str) -> None:
    """Make the axes named in `log` logarithmic."""
    if log not in ("", "x", "y", "xy"):
        raise ValueError(f"log must be 'x', 'y', 'xy' or '', got {log!r}")
    if "x" in log:
        ax.set_xscale("log", nonpositive="mask")
    if "y" in log:
        ax.set_yscale("log")


def note_gaps(ax: Axes, estimates: Iterable[Estimate]) -> None:
    """Say above the axes why part of a line or of its band is missing."""
    notes = {
        f"{'Undefined' if np.isnan(each.value).any() else 'No interval'} where {each.reason}": None
        for each in estimates
        if each.reason
    }
    if notes:
        ax.set_title("\n".join(textwrap.fill(note, 70) for note in list(notes)[:2]), fontsize="small")


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> Legend:
    """A legend beside the axes, in as many columns as their height calls for.

    A figure of ours widens to hold it; in the user's own, its type shrinks. Labels are shown as typed, dollar
    signs and leading underscores included.
    """
    figure: Any = ax.figure.figure
    labels, grows = [wrapped(label) for label in labels], vars(figure).get(_GROWS)
    place = ax.bbox.size * 72 / figure.dpi  # in points
    usual = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size_in_points()
    lines = sum(1.25 * label.count("\n") + 1.55 for label in labels)
    longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
    for size in usual * np.linspace(1, 0.8 if grows else 0.5, 6):
        columns = math.ceil(lines * size / (1.1 * place[1]))
        width = columns * size * (0.55 * longest + 5)
        if width < 0.6 * place[0]:
            break
    legend = ax.legend(
        handles,
        ["label"] * len(labels),
        loc="center left",
        bbox_to_anchor=(1.01, 0.5),
        frameon=False,
        handlelength=3,
        fontsize=size,
        ncols=max(columns, 1),
        columnspacing=1,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
    if grows:
        figure.set_figwidth(figure.get_figwidth() + max(width / 72 - _LEGEND_INCHES, 0))
    return legend


def fit_rows(ax: Axes, lines: int) -> float:
    """A type size for this many lines down the axes. A figure of ours grows taller instead."""
    figure: Any = ax.figure.figure
    height = ax.bbox.height * 72 / figure.dpi
    if vars(figure).get(_GROWS):
        figure.set_figheight(figure.get_figheight() + max(12 * lines - height, 0) / 72)
        return 10
    return min(10, 0.85 * height / lines)


def wrapped(label: str) -> str:
    return label if len(label) <= _LONGEST_LINE else textwrap.fill(label, _LONGEST_LINE)


def set_tick_labels(ax: Axes, labels: Sequence[Any], *, slanted: bool) -> None:
    """Labels for the positions 0, 1, ..., shown as typed; at most 40 of them."""
    shown = range(0, len(labels), -(-len(labels) // 40))
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(shown, [wrapped(str(labels[i])) for i in shown], **AS_TYPED, **slant)
