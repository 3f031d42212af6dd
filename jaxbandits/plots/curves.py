"""Results over time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.plots.finals import draw_point, pulls
from jaxbandits.plots.series import Results, Series, check_regret, labelled, series_of, staggered, words
from jaxbandits.plots.style import (
    AS_TYPED,
    add_legend,
    axes_or_new,
    draw_estimate,
    new_axes,
    note_gaps,
    series_style,
    set_scales,
)
from jaxbandits.results.metrics import CURVES
from jaxbandits.results.result import Result


def curve(
    results: Results,
    metric: str = "survival",
    *,
    log: str = "",
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
    **level: float,
) -> Axes:
    """A metric against the round, with its 95% band.

    Args:
        results: a `Result`, a `Comparison`, or a dictionary of results by label.
        metric, **level: as in `Result.estimate`. One that has no curve is drawn as a point at the horizon.
        log: "x", "y" or "xy", for logarithmic axes.
        order: labels in the order in which they take colours, to match other figures. Within one figure, a
            label keeps its colour in every panel without this.
        ax: the axes to draw on; by default, those of a new figure.
        legend: whether to add one.

    Returns:
        The axes.
    """
    found = [
        r.curve(metric) if metric in CURVES else r.estimate(metric, **level)
        for r in labelled(results).values()
    ]
    ax = axes_or_new(ax)
    series = series_of(results, ax, order)
    if metric in CURVES:
        lines = _draw_bands(ax, series, found, log)
    else:
        lines = [
            draw_point(ax, each.result.rounds[-1], metric, estimate, each.number, clip_on=False)
            for each, estimate in zip(series, found, strict=True)
        ]
    note_gaps(ax, found)
    return _finish(ax, series, lines, words(results, metric, **level), log, legend)


def overview(
    results: Results, *, log: str = "", order: Iterable[str] = (), ax: Sequence[Axes] | None = None
) -> Sequence[Axes]:
    """Survival beside relative regret; without ruin, total reward beside classic regret.

    Where the arms have no means, the second panel shows the budget instead, or the pulls by arm.

    Args:
        results, log, order: as in `curve`.
        ax: a pair of axes; by default, those of a new figure.

    Returns:
        The two axes.
    """
    first = next(iter(labelled(results).values()))
    left, right = ax = new_axes(2) if ax is None else ax
    curve(results, "survival" if first.has_ruin else "budget", log=log, order=order, ax=left, legend=False)
    if "regret" in first.metrics:
        curve(results, "relative_regret" if first.has_ruin else "regret", log=log, ax=right)
    elif first.has_ruin:
        curve(results, "budget", log=log, ax=right)
    else:
        pulls(results, ax=right)
    return ax


def quantiles(
    results: Results,
    quantity: str = "budget",
    *,
    band: tuple[float, float] = (0.1, 0.9),
    log: str = "",
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """The median episode against the round, within a band of quantiles: how much episodes differ.

    They are those of `Result.paths`, so run with a larger `paths=` for smoother ones or a wider band.

    Args:
        results, log, order, ax, legend: as in `curve`.
        quantity: "budget" or "regret".
        band: the lower and the upper quantile, between 0 and 1.

    Returns:
        The axes.
    """
    ends = Range(0, 1, ndim=(1,)).check("band", band)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise ValueError(f"band must be a lower and a higher quantile, got {band!r}")
    kept = [_paths(result, quantity) for result in labelled(results).values()]
    ax = axes_or_new(ax)
    series = series_of(results, ax, order)
    bands = [Estimate(*np.quantile(values, [0.5, *ends], axis=0)) for values in kept]
    lines = _draw_bands(ax, series, bands, log)
    for each, (_, low, high, _) in zip(series, bands, strict=True):  # wide bands overlap, so edge them
        ax.plot(
            each.result.rounds,
            np.c_[low, high],
            **series_style(each.number, marker="", linewidth=0.4),
        )
    spread = f"median, {100 * ends[0]:g}% to {100 * ends[1]:g}%"
    return _finish(ax, series, lines, f"{words(results, quantity)}: {spread}", log, legend)


def paths(
    results: Results,
    quantity: str = "budget",
    *,
    count: int = 10,
    log: str = "",
    order: Iterable[str] = (),
    ax: Axes | None = None,
    legend: bool = True,
) -> Axes:
    """The first episodes one by one, at the kept rounds. A cross marks each ruin.

    Args:
        results, log, order, ax, legend: as in `curve`.
        quantity: "budget" or "regret".
        count: episodes of each policy, at most as many as `Result.paths` has.

    Returns:
        The axes.
    """
    count = check_count("count", count)
    kept = [_paths(result, quantity)[:count] for result in labelled(results).values()]
    ax = axes_or_new(ax)
    series, lines = series_of(results, ax, order), []
    for (_, result, number), values in zip(series, kept, strict=True):
        style = series_style(number, marker="", linewidth=0.9, alpha=0.75)
        ruined = result.ruined[: len(values)]
        ends = np.searchsorted(result.rounds, result.pulls[: len(values)].sum(axis=1))
        if quantity == "budget":  # after ruin there is nothing to draw, but regret goes on
            values = np.where(np.arange(len(result.rounds)) <= ends[:, None], values, np.nan)
        lines.append(ax.plot(result.rounds, values.T, **style)[0])
        ax.plot(result.rounds[ends[ruined]], values[ruined, ends[ruined]], "x", color=style["color"])
    return _finish(ax, series, lines, words(results, quantity), log, legend)


def _paths(result: Result, quantity: str) -> np.ndarray:
    if quantity not in ("budget", "regret"):
        raise ValueError(f"quantity must be 'budget' or 'regret', got {quantity!r}")
    check_regret(result, quantity)
    if not len(result.paths.get(quantity, ())):
        raise ValueError("these results keep no paths; simulate again with paths=256")
    return result.paths[quantity]


def _draw_bands(ax: Axes, series: list[Series], estimates: list[Estimate], log: str) -> list[Artist]:
    lines = []
    for position, ((_, result, number), estimate) in enumerate(zip(series, estimates, strict=True)):
        marked = staggered(result.rounds, position, len(series), log=log in ("x", "xy"))
        lines.append(draw_estimate(ax, result.rounds, estimate, number, markevery=marked))
    return lines


def _finish(ax: Axes, series: list[Series], lines: list[Any], ylabel: str, log: str, legend: bool) -> Axes:
    set_scales(ax, log)
    # The axes may hold a longer run already.
    horizon = max(ax.dataLim.x1, *(each.result.rounds[-1] for each in series))
    ax.set(xlabel="round")
    ax.set_ylabel(ylabel.removeprefix("final "), **AS_TYPED)
    if ax.get_xscale() == "linear":
        ax.set_xlim(0, horizon, auto=True)  # so that a later `set_xscale("log")` finds its own limits
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if legend:
        add_legend(ax, lines, [each.label for each in series])
    return ax
