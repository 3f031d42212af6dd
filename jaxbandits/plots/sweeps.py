"""Figures of sweeps. Choose among further axes first, with `Sweep.sel`."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.core.estimate import Estimate
from jaxbandits.plots.style import (
    AS_TYPED,
    add_legend,
    axes_or_new,
    draw_estimate,
    note_gaps,
    series_numbers,
    set_scales,
    set_tick_labels,
    wrapped,
)
from jaxbandits.results.sweep import Sweep, stacked


def sweep_lines(
    sweep: Sweep,
    metric: str = "survival",
    *,
    against: str | None = None,
    minus: str | None = None,
    log: str | None = None,
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
    **level: float,
) -> Axes:
    """A metric along one axis with its 95% band, a line for each cell of the other axes.

    Args:
        sweep: what `jb.sweep` returned, or a `sel` of it.
        metric, **level: as in `Sweep.estimate`.
        against: the axis to draw across; by default, the first parameter.
        minus: a policy's label, to draw the others' paired differences from it.
        log: "x", "y", "xy" or "". By default x is logarithmic if its values are spaced so.
        order: labels in the order in which they take colours, to match other figures.
        ax: the axes to draw on; by default, those of a new figure.
        legend: whether to add one.

    Returns:
        The axes.
    """
    estimate, axes, words = sweep.estimate(metric, **level), sweep.axes, sweep.heading(metric, **level)
    if minus is not None:
        rivals = [label for label in axes.get("policy", ()) if label != minus]
        if not rivals:
            raise ValueError("minus needs a sweep of two or more policies")
        differences = [sweep.difference(label, minus, metric, axis="policy", **level) for label in rivals]
        estimate, axes = stacked(differences, (len(rivals),)), axes | {"policy": rivals}
        words = f"{words}\nless that of {minus}"
    against = against or next((name for name in axes if name != "policy"), "policy")
    if against not in axes:
        raise ValueError(f"against must be one of the axes ({', '.join(axes)}), got {against!r}")
    _check_single(metric, estimate, len(axes))
    ax, ticks = axes_or_new(ax), axes[against]
    numeric = not isinstance(ticks[0], str)
    x = np.array(ticks if numeric else range(len(ticks)))
    others, rising = {name: labels for name, labels in axes.items() if name != against}, np.argsort(x)
    names = [cell_label(dict(zip(others, each, strict=True))) for each in itertools.product(*others.values())]
    rows = [np.moveaxis(part, list(axes).index(against), -1).reshape(-1, len(x)) for part in estimate[:3]]
    lines = [
        draw_estimate(ax, x[rising], Estimate(*(part[i, rising] for part in rows)), number)
        for i, number in enumerate(series_numbers(ax, names, order))
    ]
    if minus is not None:
        ax.axhline(0, color="0.4", linewidth=0.8)
    if log is None:
        log = "x" * bool(numeric and x.min() > 0 and x.max() >= 50 * x.min() and 4 * np.median(x) < x.max())
    set_scales(ax, log)
    if not numeric:
        set_tick_labels(ax, ticks, slanted=len(ticks) > 4)
    elif "x" in log:
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(against, **AS_TYPED)
    ax.set_ylabel(words, **AS_TYPED)
    note_gaps(ax, [estimate])
    if legend and others:
        add_legend(ax, lines, names)
    return ax


def sweep_heatmap(
    sweep: Sweep,
    metric: str = "survival",
    *,
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **level: float,
) -> Axes:
    """A metric over two axes, the first across. Undefined cells are grey.

    Args:
        sweep: one with two axes. Drop any others with `sel`.
        metric, **level: as in `Sweep.estimate`.
        limits: the ends of the colour scale, to share it between panels.
        ax: the axes to draw on; by default, those of a new figure.

    Returns:
        The axes.
    """
    estimate = sweep.estimate(metric, **level)
    shown = {name: axis for name, axis in sweep.axes.items() if len(axis) > 1 or name != "policy"}
    if len(shown) != 2:
        raise ValueError(f"a heat map needs two axes, got {', '.join(shown) or 'none'}; drop others with sel")
    _check_single(metric, estimate, len(sweep.axes))
    (x_name, x), (y_name, y) = shown.items()
    ax, (low, high) = axes_or_new(ax), limits or (None, None)
    ax.grid(False)
    ax.set_facecolor("0.8")
    image = ax.imshow(
        estimate.value.reshape(len(x), len(y)).T,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap="viridis",
        vmin=low,
        vmax=high,
    )
    for axis, name, labels in ((ax.xaxis, x_name, x), (ax.yaxis, y_name, y)):
        marked = range(0, len(labels), -(-len(labels) // 10))
        axis.set_ticks(marked, [wrapped(_text(labels[i])) for i in marked], **AS_TYPED)
        axis.set_label_text(name, **AS_TYPED)
    if max(len(_text(label)) for label in x) > 4:
        ax.tick_params(axis="x", labelrotation=40)
    ax.figure.colorbar(image, ax=ax).set_label(sweep.heading(metric, **level), **AS_TYPED)
    note_gaps(ax, [estimate] * bool(np.isnan(estimate.value).any()))
    return ax


def _check_single(metric: str, estimate: Estimate, axes: int) -> None:
    if shape := np.shape(estimate.value)[axes:]:
        raise ValueError(f"{metric} has shape {shape} in each cell; add the entry to draw as an outcome")


def cell_label(labels: dict[str, Any]) -> str:
    return ", ".join(
        label if name == "policy" else f"{name} = {_text(label)}" for name, label in labels.items()
    )


def _text(label: Any) -> str:
    return f"{label:.4g}" if isinstance(label, float) else str(label)
