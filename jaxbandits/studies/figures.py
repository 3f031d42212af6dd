"""The figures of a simulation study. It is imported only to draw them, since matplotlib is slow to load."""

import itertools
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.plots.style import new_figure
from jaxbandits.plots.sweeps import cell_label
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.metrics import CURVES
from jaxbandits.results.sweep import Sweep

_MOST_PANELS = 24


def comparison_figure(results: Comparison, name: str, log: str, level: dict[str, Any]) -> Figure:
    """The plot of that name; or a metric, over time if it has a curve, and else at the horizon."""
    if name == "overview":
        figure = new_figure(12, 4.8)
        plots.overview(results, log=log, ax=figure.subplots(1, 2))
        return figure
    figure = new_figure(8, 4.5)
    ax = figure.subplots()
    if name in ("paths", "quantiles", "distribution"):
        getattr(plots, name)(results, log=log, ax=ax)
    elif name in ("pulls", "ruin_times"):
        getattr(plots, name)(results, ax=ax)
    elif name in CURVES:
        plots.curve(results, name, log=log, ax=ax)
    else:
        plots.estimates(results, name, ax=ax, **level)
    return figure


def usual_metrics(results: Sweep) -> list[str]:
    shown = ("survival", "relative_regret") if "survival" in results.estimates else ("budget", "regret")
    return [m for m in shown if m in results.estimates and not np.isnan(results.estimates[m].value).all()]


def sweep_figure(results: Sweep, metric: str, log: str, level: dict[str, Any]) -> Figure:
    """Lines for one parameter. For more, a heat map of the first two in each cell of the other axes."""
    parameters = list(results.axes)[1:]
    if len(parameters) == 1:
        figure = new_figure(8, 4.5)
        plots.sweep_lines(results, metric, log=log or None, ax=figure.subplots(), **level)
        return figure
    others = {name: labels for name, labels in results.axes.items() if name not in parameters[:2]}
    cells = list(itertools.product(*others.values()))
    count, values = min(len(cells), _MOST_PANELS), results.estimate(metric, **level).value
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = new_figure(5 * columns, 3.8 * rows)
    known = values[np.isfinite(values)]
    limits = (known.min(), known.max()) if known.size else None
    for number, labels in enumerate(cells[:count]):
        chosen, ax = dict(zip(others, labels, strict=True)), figure.add_subplot(rows, columns, number + 1)
        plots.sweep_heatmap(results.sel(chosen), metric, limits=limits, ax=ax, **level)
        ax.set_title(cell_label(chosen), parse_math=False, usetex=False)
    if count < len(cells):
        figure.suptitle(f"The first {count} of {len(cells)} panels; summary.csv has them all")
    return figure
