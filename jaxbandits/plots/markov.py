"""Figures of Markov studies."""

import re
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbandits.core.estimate import Estimate
from jaxbandits.plots.style import add_legend, axes_or_new, draw_estimate, series_style, set_tick_labels
from jaxbandits.runs.markov_problem import ProblemResults
from jaxbandits.runs.switching import SwitchingResults

_COLUMNS = {"gap": "mean_gap_percent", "agreement": "agreement_percent"}


def index_comparison(
    results: SwitchingResults,
    measure: Literal["gap", "agreement"] = "gap",
    *,
    against: str = "risk",
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Each policy's mean gap or agreement along one axis of the study, averaged over the others."""
    if measure not in _COLUMNS:
        raise ValueError(f"measure must be one of {', '.join(_COLUMNS)}, got {measure!r}")
    if against not in (axes := [name for name in results.axes if name != "policy"]):
        raise ValueError(f"against must be one of {', '.join(axes)}, got {against!r}")
    ax, policies, ticks = axes_or_new(ax), results.axes["policy"], results.axes[against]
    rows = results.table(["policy", against]).rows
    estimates = np.reshape([row[_COLUMNS[measure]][:3] for row in rows], (-1, len(ticks), 3))
    # Nothing lies between two kinds of risk measure, so no line joins them.
    kinds = [tick.partition("(")[0] if against == "risk" else "" for tick in ticks]
    breaks = [i for i in range(1, len(kinds)) if kinds[i] != kinds[i - 1]]
    x, lines = np.insert(np.arange(len(ticks), dtype=float), breaks, np.nan), []
    for policy, points in zip(policies, np.insert(estimates, breaks, np.nan, axis=1), strict=True):
        index = policy.removesuffix(", fees ignored")
        hollow = {} if index == policy else {"linestyle": "--", "markerfacecolor": "white"}
        lines.append(draw_estimate(ax, x, Estimate(*points.T), policies.index(index), **hollow))
    if against == "risk":
        labels = [re.sub(r"\(|, ", "\n", tick.removeprefix("Mean").rstrip(")")) for tick in ticks]
        ax.tick_params(axis="x", labelsize=7.5)
    else:
        labels = [f"{tick:g}" for tick in ticks]
    set_tick_labels(ax, labels, slanted=False)
    ax.set(xlabel=against.replace("_", " "), ylabel=f"mean {measure} (%)")
    if measure == "gap":
        ax.set_yscale("symlog", linthresh=0.01)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(-0.001, 1.2 * 10 ** np.ceil(np.log10(max(0.01, np.nanmax(estimates)))))
    if legend:
        add_legend(ax, lines, policies)
    return ax


def indices(results: ProblemResults, risk: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each state's indices under the `risk`-th measure: `stay` filled, `switch` hollow, `first` a dash."""
    ax, entry = axes_or_new(ax), results.solved[risk]
    ticks = [f"{arm['name']}: {state}" for arm in results.names for state in arm["states"]]
    looks: dict[str, dict[str, Any]] = {"stay": {}, "switch": {"markerfacecolor": "white", "zorder": 1.9}}
    if results.settings["has_setup_costs"]:
        looks["first"] = {"marker": "_", "markersize": 11}
    plain: dict[str, Any] = {"linestyle": "none", "markersize": 7}
    markers = []
    for number, tables in enumerate(entry["indices"].values()):
        values = np.array([np.concatenate([table[kind] for table in tables]) for kind in looks])
        x = np.arange(len(ticks)) + 0.6 * ((number + 0.5) / len(entry["indices"]) - 0.5)
        style = series_style(number) | plain
        ax.vlines(x, values.min(axis=0), values.max(axis=0), color=style["color"], linewidth=1, zorder=1.8)
        drawn = [ax.plot(x, y, **style | look)[0] for y, look in zip(values, looks.values(), strict=True)]
        markers.append(drawn[0])
    for end in np.cumsum([len(arm["states"]) for arm in results.names])[:-1]:
        ax.axvline(end - 0.5, color="0.7", linewidth=0.8)
    set_tick_labels(ax, ticks, slanted=len(ticks) > 4)
    ax.xaxis.grid(False)
    ax.set(ylabel="index (reward a step)", title=entry["risk"])
    plain |= {"color": "0.4", "marker": "o"}
    key = [Line2D([], [], **plain | look) for look in looks.values()]
    add_legend(ax, [*markers, *key], [*entry["indices"], *looks])
    return ax
