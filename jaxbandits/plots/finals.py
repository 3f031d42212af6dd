"""How the episodes ended."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxbandits.core.estimate import Estimate
from jaxbandits.plots.series import Results, check_regret, labelled, series_of, staggered, words
from jaxbandits.plots.style import (
    AS_TYPED,
    COLOURS,
    add_legend,
    axes_or_new,
    draw_estimate,
    fit_rows,
    note_gaps,
    series_style,
    set_scales,
    set_tick_labels,
    wrapped,
)
from jaxbandits.results.intervals import wilson
from jaxbandits.results.metrics import BY_ARM
from jaxbandits.results.result import Result
from jaxbandits.results.summaries import entry_names

_MOST_BARS = 80
_HATCHES = "", "////", "....", "xxxx"


def estimates(
    results: Results,
    metric: str = "budget",
    *,
    log: str = "",
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
    **level: float,
) -> Axes:
    """Each policy's final value of any metric or outcome, with its 95% interval.

    A single number gets a row for each policy. An array gets a group of bars for each entry.

    Args:
        results, log, order, ax, legend: as in `curve`.
        metric, **level: as in `Result.estimate`.

    Returns:
        The axes.
    """
    found = [result.estimate(metric, **level) for result in labelled(results).values()]
    ax = axes_or_new(ax)
    series = series_of(results, ax, order)
    if shape := np.shape(found[0].value):
        names = (
            series[0].result.arm_names if metric in BY_ARM else [x[1:-1] for x in entry_names(shape).values()]
        )
        handles = _draw_entries(ax, found, [each.number for each in series], names)
        ax.set_xlabel("arm" if metric in BY_ARM else "entry")
        ax.set_ylabel(words(results, metric, **level), **AS_TYPED)
        if legend:
            add_legend(ax, handles, [each.label for each in series])
    else:
        for row, (each, (value, low, high, _)) in enumerate(zip(series, found, strict=True)):
            style = series_style(each.number, markersize=7)
            ax.hlines(row, low, high, color=style["color"])
            ax.plot(value, row, **style)
        labels = [wrapped(each.label) for each in series]
        size = fit_rows(ax, len(labels) * max(label.count("\n") + 1 for label in labels))
        ax.set_yticks(range(len(series)), labels, fontsize=size, **AS_TYPED)
        ax.set_ylim(len(series) - 0.5, -0.5)
        ax.set_xlabel(words(results, metric, **level), **AS_TYPED)
    set_scales(ax, log)
    if metric == "pulls" and "y" not in log:  # a count that never varied has a band far above all the means
        ax.set_ylim(0, min(ax.get_ylim()[1], 1.5 * max(each.value.max() for each in found)))
    note_gaps(ax, found)
    return ax


def pulls(
    results: Results, *, log: str = "", order: Iterable[str] = (), ax: Axes | None = None, legend: bool = True
) -> Axes:
    """Each arm's mean number of pulls under each policy, with 95% intervals.

    Args:
        results, log, order, ax, legend: as in `curve`.

    Returns:
        The axes.
    """
    return estimates(results, "pulls", log=log, order=order, ax=ax, legend=legend)


def ruin_times(
    results: Results, *, order: Iterable[str] = (), ax: Axes | None = None, legend: bool = True
) -> Axes:
    """The share of episodes ruined in each doubling of the round, with its 95% band.

    Args:
        results, order, ax, legend: as in `curve`.

    Returns:
        The axes.
    """
    ax, lines = axes_or_new(ax), []
    for _, result, number in series_of(results, ax, order):
        # Halved back from the horizon: a last, shorter span would look like a fall in ruin.
        horizon = int(result.rounds[-1])
        ends = horizon >> np.arange(horizon.bit_length())[::-1]
        counts = np.bincount(np.searchsorted(ends, result.ruin_times), minlength=len(ends))
        lines.append(draw_estimate(ax, ends, wilson(counts, len(result.ruined)), number))
    ax.set(xscale="log", xlabel="round", ylabel="share of episodes ruined since half that round")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if legend:
        add_legend(ax, lines, list(labelled(results)))
    return ax


def distribution(
    results: Results,
    outcome: str = "final_budget",
    *,
    log: str = "",
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """The share of episodes at or below each value, with its 95% band.

    Args:
        results, log, order, ax, legend: as in `curve`.
        outcome: "final_budget", "regret", "optimal_share", or an outcome that is a single number.

    Returns:
        The axes.
    """
    samples = [_sorted_outcome(result, outcome) for result in labelled(results).values()]
    grid = np.linspace(min(values[0] for values in samples), max(values[-1] for values in samples), 100)
    ax, lines = axes_or_new(ax), []
    for position, (each, values) in enumerate(zip(series_of(results, ax, order), samples, strict=True)):
        points = np.union1d(np.quantile(values, np.linspace(0, 1, 400), method="nearest"), grid)
        counts = np.searchsorted(values, points, side="right")
        # Rising from 0 shows an atom at the lowest value, such as the ruined episodes.
        points, share = np.append(grid[0], points), wilson(np.append(0, counts), len(values))
        marked = staggered(points, position, len(samples), log=log in ("x", "xy"))
        lines.append(draw_estimate(ax, points, share, each.number, markevery=marked, drawstyle="steps-post"))
    set_scales(ax, log)
    ax.set_xlabel(words(results, "budget" if outcome == "final_budget" else outcome), **AS_TYPED)
    ax.set_ylabel("share of episodes at or below")
    if legend:
        add_legend(ax, lines, list(labelled(results)))
    return ax


def draw_point(ax: Axes, x: float, metric: str, estimate: Estimate, number: int, **options: Any) -> Artist:
    if shape := np.shape(estimate.value):
        raise ValueError(f"{metric} has shape {shape}; draw it with plots.estimates")
    style = series_style(number)
    ax.vlines(x, estimate.low, estimate.high, color=style["color"], **options)
    return ax.plot(x, estimate.value, **style | options)[0]


def _draw_entries(ax: Axes, found: list[Estimate], numbers: list[int], names: list[str]) -> list[Any]:
    """Bars side by side; where they would be too thin, a line for each policy."""
    x, width = np.arange(len(names)), 0.8 / len(found)
    handles: list[Any] = []
    for position, (estimate, number) in enumerate(zip(found, numbers, strict=True)):
        value, low, high = map(np.ravel, estimate[:3])
        if len(x) * len(found) > _MOST_BARS:
            every = -(-len(x) // 20)
            handles.append(draw_estimate(ax, x, Estimate(value, low, high), number, markevery=every))
            continue
        centres, hatch = x - 0.4 + width * (position + 0.5), _HATCHES[number // len(COLOURS) % len(_HATCHES)]
        colour = series_style(number)["color"]
        handles.append(
            ax.bar(centres, value, width, color=colour, hatch=hatch, edgecolor="white", linewidth=0)
        )
        ax.vlines(centres, low, high, color="0.35", linewidth=1)
    if names == list(map(str, x)):
        ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        ax.set_xlim(-0.5 - len(x) / 100, len(x) * 1.01 - 0.5)
    else:
        set_tick_labels(ax, names, slanted=len(names) * max(map(len, names)) > 50)
    ax.xaxis.grid(False)
    ax.set_axisbelow(True)
    return handles


def _sorted_outcome(result: Result, outcome: str) -> np.ndarray:
    check_regret(result, outcome)
    available = {"final_budget": result.final_budget, "budget": result.final_budget, "regret": result.regret}
    available |= {"optimal_share": result.per_episode("optimal_share")} | result.outcome_metrics
    defined = [name for name, values in available.items() if values.ndim == 1 and np.isfinite(values).all()]
    if outcome not in defined:
        raise ValueError(f"outcome must be one of {', '.join(defined)}, got {outcome!r}")
    return np.sort(available[outcome]).astype(float)
