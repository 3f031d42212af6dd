"""The look that all figures share."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from jaxbandits.core.estimate import Estimate
from jaxbandits.storage.files import atomic_write

# Okabe and Ito's palette for colour-blind readers, less its yellow, which fades on white.
COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000"
_MARKERS = "osD^vP*X<>h"
_DASHES = "-", "--", ":", "-."


def series_style(number: int) -> dict[str, Any]:
    """Series differ in marker and dashes too, so none depends on colour alone."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": _DASHES[number // len(COLOURS) % len(_DASHES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markersize": 5,
        "linewidth": 1.4,
    }


def draw_estimate(ax: Axes, x: Any, estimate: Estimate, number: int, **options: Any) -> Artist:
    """Series `number` as a line within its interval's band."""
    style = series_style(number)
    step: Any = "post" if "drawstyle" in options else None
    ax.fill_between(x, estimate.low, estimate.high, step=step, color=style["color"], alpha=0.13, linewidth=0)
    return ax.plot(x, estimate.value, **style | options)[0]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # only here: it picks a display backend

        ax = plt.subplots(figsize=(8, 4.5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> Legend:
    """A legend beside the axes. Labels are shown as typed, dollar signs and leading underscores included."""
    legend = ax.legend(
        handles,
        ["label"] * len(labels),
        loc="center left",
        bbox_to_anchor=(1.01, 0.5),
        frameon=False,
        handlelength=3,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    return legend


def set_tick_labels(ax: Axes, labels: Sequence[Any], *, slanted: bool) -> None:
    """Labels for the positions 0, 1, ..., shown as typed; at most 40 of them."""
    shown = range(0, len(labels), -(-len(labels) // 40))
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(shown, [str(labels[i]) for i in shown], parse_math=False, usetex=False, **slant)


def save_figure(figure: Figure, path: str | PathLike, *, overwrite: bool) -> None:
    with atomic_write(path, overwrite=overwrite) as file:
        figure.savefig(file, format="png", dpi=150)
