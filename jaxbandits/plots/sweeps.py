"""Figures of sweeps. Choose among further axes first, with `Sweep.sel`."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.core.estimate import Estimate
from jaxbandits.plots.style import add_legend, axes_or_new, draw_estimate, set_tick_labels
from jaxbandits.results.sweep import Sweep

_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}


def sweep_lines(
    sweep: Sweep,
    metric: str = "survival",
    *,
    against: str | None = None,
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """A metric along one axis, by default the first parameter, with a line for each cell of the others."""
    reason = sweep.estimate(metric).reason
    against = against or next((name for name in sweep.axes if name != "policy"), "policy")
    if against not in sweep.axes:
        raise ValueError(f"against must be one of the axes ({', '.join(sweep.axes)}), got {against!r}")
    ax, ticks = axes_or_new(ax), sweep.axes[against]
    numeric = not isinstance(ticks[0], str)
    x = np.array(ticks if numeric else range(len(ticks)))
    order = np.argsort(x)
    others = {name: labels for name, labels in sweep.axes.items() if name != against}
    lines, names = [], []
    for number, labels in enumerate(itertools.product(*others.values())):
        chosen = dict(zip(others, labels, strict=True))
        value, low, high, _ = sweep.sel(chosen).estimate(metric)
        lines.append(draw_estimate(ax, x[order], Estimate(value[order], low[order], high[order]), number))
        names.append(cell_label(chosen))
    if not numeric:
        set_tick_labels(ax, ticks, slanted=len(ticks) > 4)
    elif x.min() > 0 and x.max() >= 50 * x.min() and 4 * np.median(x) < x.max():
        ax.set_xscale("log")  # the values were spaced for it
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(against, **_AS_TYPED)
    ax.set_ylabel(sweep.heading(metric), **_AS_TYPED)
    if reason:
        ax.set_title(f"Undefined where {reason}", fontsize="small")
    if legend and others:
        add_legend(ax, lines, names)
    return ax


def sweep_heatmap(
    sweep: Sweep,
    metric: str = "survival",
    *,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A metric over two axes, the first across. `limits` fixes the colour scale. Undefined cells are grey."""
    value = sweep.estimate(metric).value
    shown = {name: axis for name, axis in sweep.axes.items() if len(axis) > 1 or name != "policy"}
    if len(shown) != 2:
        raise ValueError(f"a heat map needs two axes, got {', '.join(shown) or 'none'}; drop others with sel")
    (x_name, x), (y_name, y) = shown.items()
    ax, (low, high) = axes_or_new(ax), limits or (None, None)
    ax.grid(False)
    ax.set_facecolor("0.8")
    image = ax.imshow(
        value.reshape(len(x), len(y)).T,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap="viridis",
        vmin=low,
        vmax=high,
    )
    for axis, name, labels in ((ax.xaxis, x_name, x), (ax.yaxis, y_name, y)):
        marked = range(0, len(labels), -(-len(labels) // 10))
        axis.set_ticks(marked, [_text(labels[i]) for i in marked], **_AS_TYPED)
        axis.set_label_text(name, **_AS_TYPED)
    if max(len(_text(label)) for label in x) > 4:
        ax.tick_params(axis="x", labelrotation=40)
    ax.figure.colorbar(image, ax=ax).set_label(sweep.heading(metric), **_AS_TYPED)
    return ax


def cell_label(labels: dict[str, Any]) -> str:
    return ", ".join(
        label if name == "policy" else f"{name} = {_text(label)}" for name, label in labels.items()
    )


def _text(label: Any) -> str:
    return f"{label:.4g}" if isinstance(label, float) else str(label)
