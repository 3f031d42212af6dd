"""Sums over episodes at a few hundred rounds, the marks, from which every curve follows."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.episodes import Episodes

MAX_MARKS = 256


@functools.lru_cache(maxsize=64)
def marked_rounds(horizon: int) -> np.ndarray:
    """Dense enough for a linear or a logarithmic axis."""
    rounds = np.concatenate([np.linspace(1, horizon, 200), np.geomspace(1, horizon, MAX_MARKS - 200)])
    return np.unique(np.rint(rounds)).astype(np.int32)


class CurveSums(NamedTuple):
    """Each field has shape [marks, 3]: a count, a sum and a sum of squares. Sets of episodes add.

    Attributes:
        budget, survivor_regret: over the episodes still playing.
        ruined_regret: over those ruined by then.
        optimal_pulls: over all episodes; None in files of the first release.
    """

    budget: np.ndarray
    survivor_regret: np.ndarray
    ruined_regret: np.ndarray
    optimal_pulls: np.ndarray | None = None


def power_sums(moments: np.ndarray) -> np.ndarray:
    """From the programs' moments of shape [..., 4, V] to sums of the powers 0, 1 and 2: [..., V, 3]."""
    pivot, count, first, second = np.moveaxis(moments.astype(np.float64), -2, 0)
    total = count * pivot + first
    return np.stack([count, total, pivot * (total + first) + second], axis=-1)


def completed(
    sums: np.ndarray, paths: np.ndarray, episodes: Episodes, marks: np.ndarray
) -> tuple[CurveSums, Any]:
    """Curves and paths, from those of the episodes that the programs still played at each mark.

    After ruin an episode's optimal pulls stand still and, unless means move, its regret is a straight line.
    So these need no simulation. `sums` has shape [marks, V, 3], and `paths` [2, episodes, marks].
    """
    budget, regret, optimal, *moving = np.moveaxis(sums, 1, 0)
    ruined = np.flatnonzero(episodes.ruined)
    first_mark = np.searchsorted(marks, episodes.pulls[ruined].sum(axis=1))

    def by_then(weights: Any = None) -> np.ndarray:
        return np.bincount(first_mark, weights, minlength=len(marks)).cumsum()

    if episodes.optimal_pulls is not None:
        counts = episodes.optimal_pulls[ruined].astype(np.float64)
        optimal = optimal + np.stack([by_then(), by_then(counts), by_then(counts**2)], axis=1)
    if moving:
        return CurveSums(budget, regret, moving[0], optimal), paths

    t, slope = marks.astype(np.float64), episodes.best_mean[ruined].astype(np.float64)
    intercept = episodes.regret[ruined] - slope * marks[-1]
    squares = by_then(intercept**2) + 2 * t * by_then(intercept * slope) + t**2 * by_then(slope**2)
    lines = np.stack([by_then(), by_then(intercept) + t * by_then(slope), squares], axis=1)
    shown = slice(np.searchsorted(ruined, paths.shape[1]))
    after, paths = np.arange(len(marks)) >= first_mark[shown, None], paths.copy()
    paths[0, ruined[shown]] = np.where(after, 0, paths[0, ruined[shown]])
    line = intercept[shown, None] + slope[shown, None] * t
    paths[1, ruined[shown]] = np.where(after, line, paths[1, ruined[shown]])
    return CurveSums(budget, regret, lines, optimal), paths
