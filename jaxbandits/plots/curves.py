"""Results over time."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxbandits.plots.style import add_legend, axes_or_new, draw_estimate
from jaxbandits.results.intervals import wilson
from jaxbandits.results.metrics import METRICS
from jaxbandits.results.result import Result

Results = Result | Mapping[str, Result]


def curve(
    results: Results, metric: str = "survival", *, ax: Axes | None = None, legend: bool = True
) -> Axes:
    """A metric against the round, with its 95% band, for one result or a comparison."""
    ax, labelled = axes_or_new(ax), _labelled(results)
    lines, reason = [], ""
    for number, result in enumerate(labelled.values()):
        estimate = result.curve(metric)
        marked = _staggered(result.rounds, number, len(labelled))
        lines.append(draw_estimate(ax, result.rounds, estimate, number, markevery=marked))
        reason = reason or estimate.reason
    ax.set(xlabel="round", ylabel=METRICS[metric], xlim=(0, max(r.rounds[-1] for r in labelled.values())))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if reason:
        ax.set_title(f"Undefined where {reason}", fontsize="small")
    if legend:
        add_legend(ax, lines, list(labelled))
    return ax


def overview(results: Results, *, ax: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Survival beside relative regret, on two axes; without ruin, total reward beside classic regret."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained")[1]
    left, right = ax
    has_ruin = next(iter(_labelled(results).values())).settings["initial_budget"] is not None
    curve(results, "survival" if has_ruin else "budget", ax=left, legend=False)
    curve(results, "relative_regret" if has_ruin else "regret", ax=right)
    if not has_ruin:
        left.set_ylabel("total reward")
    return ax


def ruin_times(results: Results, *, ax: Axes | None = None) -> Axes:
    """The share of episodes ruined in each doubling of the round."""
    ax, labelled = axes_or_new(ax), _labelled(results)
    lines = []
    for number, result in enumerate(labelled.values()):
        # Halved back from the horizon: a last, shorter span would look like a fall in ruin.
        horizon = int(result.rounds[-1])
        ends = horizon >> np.arange(horizon.bit_length())[::-1]
        share = wilson(
            np.bincount(np.searchsorted(ends, result.ruin_times), minlength=len(ends)), len(result.ruined)
        )
        lines.append(draw_estimate(ax, ends, share, number))
    ax.set(xscale="log", xlabel="round", ylabel="share of episodes ruined since half that round")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    add_legend(ax, lines, list(labelled))
    return ax


def distribution(results: Results, outcome: str = "final_budget", *, ax: Axes | None = None) -> Axes:
    """The share of episodes at or below each value of `final_budget`, `regret` or an outcome."""
    labelled = _labelled(results)
    samples = [_sorted_outcome(result, outcome) for result in labelled.values()]
    grid = np.linspace(min(values[0] for values in samples), max(values[-1] for values in samples), 100)
    ax, lines = axes_or_new(ax), []
    for number, values in enumerate(samples):
        points = np.union1d(np.quantile(values, np.linspace(0, 1, 400), method="nearest"), grid)
        counts = np.searchsorted(values, points, side="right")
        # Rising from 0 shows an atom at the lowest value, such as the ruined episodes.
        points, share = np.append(grid[0], points), wilson(np.append(0, counts), len(values))
        marked = _staggered(points, number, len(samples))
        lines.append(draw_estimate(ax, points, share, number, markevery=marked, drawstyle="steps-post"))
    ax.set(xlabel=outcome.replace("_", " "), ylabel="share of episodes at or below")
    add_legend(ax, lines, list(labelled))
    return ax


def _sorted_outcome(result: Result, outcome: str) -> np.ndarray:
    available = {"final_budget": result.final_budget, "regret": result.regret} | result.outcomes
    defined = [name for name, values in available.items() if not np.isnan(values).any()]
    if outcome not in defined:
        raise ValueError(f"outcome must be one of {', '.join(defined)}, got {outcome!r}")
    return np.sort(available[outcome])


def _staggered(x: np.ndarray, number: int, count: int) -> list[int]:
    """Four points to mark, elsewhere for each series, to tell apart curves that coincide."""
    shares = (np.arange(4) + (number + 0.5) / count) / 4
    return np.searchsorted(x, np.interp(shares, (0, 1), (x[0], x[-1]))).tolist()


def _labelled(results: Results) -> Mapping[str, Result]:
    return {results.settings["policy"]["name"]: results} if isinstance(results, Result) else results
