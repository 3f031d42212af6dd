"""Figures of Markov studies."""

import re
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.analysis.markov_problem import ProblemResults
from jaxbandits.analysis.switching import SwitchingResults
from jaxbandits.intervals import Estimate
from jaxbandits.plots.style import add_legend, axes_or_new, draw_estimate, series_style, set_tick_labels


def index_comparison(
    results: SwitchingResults,
    measure: Literal["gap", "agreement"] = "gap",
    *,
    against: str = "risk",
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Each policy's mean gap or agreement along one axis of the study, averaged over the others."""
    ax = axes_or_new(ax)
    column = {"gap": "mean_gap_percent", "agreement": "agreement_percent"}[measure]
    policies, ticks = results.axes["policy"], results.axes[against]
    estimates = np.reshape(
        [row[column][:3] for row in results.table(["policy", against]).rows], (-1, len(ticks), 3)
    )
    lines = [draw_estimate(ax, range(len(ticks)), Estimate(*rows.T), i) for i, rows in enumerate(estimates)]
    if against == "risk":
        ticks = [re.sub(r"\(|, ", "\n", tick.removeprefix("Mean").rstrip(")")) for tick in ticks]
        ax.tick_params(axis="x", labelsize=8)
    set_tick_labels(ax, ticks, slanted=False)
    ax.set(xlabel=against.replace("_", " "), ylabel=f"mean {measure} (%)")
    if measure == "gap":
        ax.set_yscale("symlog", linthresh=0.01)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(-0.001, 2 * max(0.01, np.nanmax(estimates)))
    if legend:
        add_legend(ax, lines, policies)
    return ax


def indices(results: ProblemResults, risk: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each state's indices under the `risk`-th measure: `stay` filled, `switch` hollow."""
    ax, entry = axes_or_new(ax), results.solved[risk]
    ticks = [f"{arm['name']}: {state}" for arm in results.names for state in arm["states"]]
    markers = []
    for number, tables in enumerate(entry["indices"].values()):
        stay, switch = (np.concatenate([table[kind] for table in tables]) for kind in ("stay", "switch"))
        x = np.arange(len(ticks)) + 0.6 * ((number + 0.5) / len(entry["indices"]) - 0.5)
        style: dict[str, Any] = series_style(number) | {"linestyle": "none", "markersize": 7}
        ax.vlines(x, switch, stay, color=style["color"], linewidth=1)
        ax.plot(x, switch, markerfacecolor="white", **style)
        markers += ax.plot(x, stay, **style)
    set_tick_labels(ax, ticks, slanted=len(ticks) > 4)
    ax.set_ylabel("index: stay (filled), switch (hollow)")
    ax.set_title(entry["risk"])
    add_legend(ax, markers, list(entry["indices"]))
    return ax
