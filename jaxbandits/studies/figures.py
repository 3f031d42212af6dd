"""The figures of a simulation study. It is imported only to draw them, since matplotlib is slow to load."""

import itertools

import numpy as np
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.plots.sweeps import cell_label, sweep_heatmap, sweep_lines
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.sweep import Sweep

_MOST_PANELS = 24


def overview(results: Comparison) -> Figure:
    figure = Figure(figsize=(12, 4.8), layout="constrained")
    plots.overview(results, ax=figure.subplots(1, 2))
    return figure


def sweep_figure(results: Sweep, metric: str) -> Figure:
    """Lines for one parameter. For more, a heat map of the first two in each cell of the other axes."""
    parameters = list(results.axes)[1:]
    if len(parameters) == 1:
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        sweep_lines(results, metric, ax=figure.subplots())
        return figure
    others = {name: labels for name, labels in results.axes.items() if name not in parameters[:2]}
    cells = list(itertools.product(*others.values()))
    count, values = min(len(cells), _MOST_PANELS), results.estimate(metric).value
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(5 * columns, 3.8 * rows), layout="constrained")
    known = values[np.isfinite(values)]
    for number, labels in enumerate(cells[:count]):
        chosen, ax = dict(zip(others, labels, strict=True)), figure.add_subplot(rows, columns, number + 1)
        sweep_heatmap(
            results.sel(chosen), metric, limits=(known.min(), known.max()) if known.size else None, ax=ax
        )
        ax.set_title(cell_label(chosen), parse_math=False, usetex=False)
    if count < len(cells):
        figure.suptitle(f"The first {count} of {len(cells)} panels; summary.csv has them all")
    return figure
