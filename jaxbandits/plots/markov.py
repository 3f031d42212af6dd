"""Figures of Markov studies."""

import re
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxbandits.core.estimate import Estimate
from jaxbandits.plots.style import (
    COLOURS,
    add_legend,
    axes_or_new,
    draw_estimate,
    series_style,
    set_tick_labels,
)
from jaxbandits.runs.index_policies import FEES_IGNORED, RETIREMENT
from jaxbandits.runs.markov_problem import ProblemResults
from jaxbandits.runs.switching import SwitchingResults

_COLUMNS = {"gap": "mean_gap_percent", "agreement": "agreement_percent"}
_MOST_MARKED = 40  # states in all arms; more are drawn as lines


def index_comparison(
    results: SwitchingResults,
    measure: Literal["gap", "agreement"] = "gap",
    *,
    against: str = "risk",
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """Each policy's mean worst-state gap or agreement along one axis of a study, averaged over the others.

    Args:
        results: of a `switching` study.
        measure: what to draw. The gap's axis is logarithmic above 0.01%.
        against: "risk", "sigma", "discount" or "switching_cost".
        ax: where to draw; by default, a new figure.
        legend: whether to name the policies.

    Returns:
        The axes.
    """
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
    indices = [policy for policy in policies if not policy.endswith(FEES_IGNORED)]
    for policy, points in zip(policies, np.insert(estimates, breaks, np.nan, axis=1), strict=True):
        index = policy.removesuffix(FEES_IGNORED)
        hollow = {} if index == policy else {"linestyle": "--", "markerfacecolor": "white"}
        lines.append(draw_estimate(ax, x, Estimate(*points.T), indices.index(index), **hollow))
    if against == "risk":
        labels = [re.sub(r"\(|, ", "\n", tick.removeprefix("Mean").rstrip(")")) for tick in ticks]
        ax.tick_params(axis="x", labelsize=7.5)
    else:
        labels = [f"{tick:g}" for tick in ticks]
    set_tick_labels(ax, labels, slanted=False)
    ax.set(xlabel=against.replace("_", " "), ylabel=f"mean {measure.replace('gap', 'worst-state gap')} (%)")
    if measure == "gap":
        ax.set_yscale("symlog", linthresh=0.01)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_ylim(-0.001, 1.2 * 10 ** np.ceil(np.log10(max(0.01, np.nanmax(estimates)))))
    if legend:
        add_legend(ax, lines, policies)
    return ax


def indices(results: ProblemResults, risk: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each state's indices: `stay` filled, `switch` hollow, `first` a dash.

    Beyond 40 states in all, it draws each arm's retirement indices as lines over its states.

    Args:
        results: of a `markov` study.
        risk: the measure's position in the study's list.
        ax: where to draw; by default, a new figure.

    Returns:
        The axes.
    """
    if not (entry := results.solved[risk])["indices"]:
        raise ValueError(f"these results hold no indices. {entry['refusal']}")
    ax = axes_or_new(ax)
    ax.set(ylabel="index (reward a step)", title=entry["risk"])
    ticks = [f"{arm['name']}: {state}" for arm in results.names for state in arm["states"]]
    if len(ticks) > _MOST_MARKED:
        return _index_lines(
            ax, results.names, entry["indices"][RETIREMENT], results.settings["has_setup_costs"]
        )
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
    plain |= {"color": "0.4", "marker": "o"}
    key = [Line2D([], [], **plain | look) for look in looks.values()]
    add_legend(ax, [*markers, *key], [*entry["indices"], *looks])
    return ax


def _index_lines(
    ax: Axes, names: list[dict[str, Any]], tables: list[dict[str, np.ndarray]], first: bool
) -> Axes:
    """The arms that are best to enter at the start in colour, and the rest in grey."""
    order = np.argsort([-table["first"][0] for table in tables], kind="stable")
    dashes: dict[str, Any] = {"stay": "-", "switch": ":"} | ({"first": "--"} if first else {})
    lines, labels = [], []
    for number, arm in enumerate(order):
        named = number < len(COLOURS)
        style: dict[str, Any] = {"color": COLOURS[number]} if named else {"color": "0.8", "zorder": 1.5}
        marker = "o" if len(tables[arm]["stay"]) <= _MOST_MARKED else None
        (line,) = ax.plot(tables[arm]["stay"], linewidth=1, marker=marker, markersize=3, **style)
        for kind in list(dashes)[1:] if named else ():
            ax.plot(tables[arm][kind], linewidth=0.8, linestyle=dashes[kind], **style)
        if number <= len(COLOURS):
            lines.append(line)
            labels.append(names[arm]["name"] if named else f"{len(order) - number} other arms")
    if all(arm["states"] == names[0]["states"] for arm in names) and not names[0]["states"][0].isdecimal():
        set_tick_labels(ax, names[0]["states"], slanted=True)
    ax.set(xlabel="state, in the arm's order", ylabel="retirement index (reward a step)")
    key = [Line2D([], [], color="0.4", linestyle=style) for style in dashes.values()]
    add_legend(ax, [*lines, *key], [*labels, *dashes])
    return ax


def plays_by_arm(results: ProblemResults, risk: int = 0, *, ax: Axes | None = None) -> Axes:
    """How often each policy plays each arm, for a bandit too large to solve, with its mean cost and switches.

    Args:
        results: of a `markov` study.
        risk: the measure's position in the study's list.
        ax: where to draw; by default, a new figure.

    Returns:
        The axes.
    """
    if not (simulated := results.solved[risk].get("simulated")):
        raise ValueError(
            "these results hold no simulated policies; only a bandit too large to solve has them"
        )
    ax, lines, labels = axes_or_new(ax), [], []
    order = np.argsort(-next(iter(simulated.values()))["plays"], kind="stable")
    for number, (label, played) in enumerate(simulated.items()):
        x = np.arange(len(order)) + 0.6 * ((number + 0.5) / len(simulated) - 0.5)
        lines += ax.plot(x, played["plays"][order], **series_style(number, linestyle="none"))
        labels.append(
            f"{label}: cost {played['discounted_cost'][0]:.4g}, {played['switches'][0]:.0f} switches"
        )
    set_tick_labels(ax, [results.names[arm]["name"] for arm in order], slanted=True)
    ax.set(ylabel="mean plays in an episode", title=results.solved[risk]["risk"])
    add_legend(ax, lines, labels)
    return ax
