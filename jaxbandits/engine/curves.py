"""Sums over episodes at a few hundred rounds, from which every curve follows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.engine.episodes import Episodes

MAX_MARKS = 256


def marked_rounds(horizon: int) -> np.ndarray:
    """The rounds at which curves are kept: dense enough for a linear or a logarithmic axis."""
    rounds = np.concatenate([np.linspace(1, horizon, 200), np.geomspace(1, horizon, MAX_MARKS - 200)])
    return np.unique(np.rint(rounds)).astype(np.int32)


def block_moments(values: Array, playing: Array) -> Array:
    """Shape [4, V]: count, pivot, and the sums of each row's deviations from it and of their squares.

    Deviations from a value of the block's own keep float32 sums accurate.
    """
    pivot = jnp.where(playing[None], values, -jnp.inf).max(axis=1)
    pivot = jnp.where(playing.any(), pivot, 0)
    deviations = jnp.where(playing[None], values - pivot[:, None], 0)
    count = jnp.broadcast_to(playing.sum().astype(jnp.float32), pivot.shape)
    return jnp.stack([count, pivot, deviations.sum(axis=1), (deviations**2).sum(axis=1)])


def power_sums(moments: np.ndarray) -> np.ndarray:
    """From `block_moments` of shape [..., 4, V, blocks] to sums of the powers 0, 1 and 2: [..., 3, V]."""
    count, pivot, first, second = np.moveaxis(moments.astype(np.float64), -3, 0)
    total = count * pivot + first
    return np.stack([count, total, pivot * (total + first) + second], axis=-3).sum(axis=-1)


class CurveSums(NamedTuple):
    """Each field has shape [marks, 3]: a count, a sum and a sum of squares. Sets of episodes add."""

    budget: np.ndarray  #: over episodes still playing
    survivor_regret: np.ndarray  #: over episodes still playing
    ruined_regret: np.ndarray  #: over episodes ruined by then


def ruined_regret_sums(episodes: Episodes, marks: np.ndarray) -> np.ndarray:
    """After ruin an episode's regret is a straight line, so its curve needs no simulation."""
    ruined = episodes.ruined
    slope = episodes.best_mean[ruined].astype(np.float64)
    intercept = episodes.regret[ruined] - slope * marks[-1]
    first_mark = np.searchsorted(marks, episodes.pulls[ruined].sum(axis=1))

    def by_then(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(first_mark, weights, minlength=len(marks)).cumsum()

    t = marks.astype(np.float64)
    squares = by_then(intercept**2) + 2 * t * by_then(intercept * slope) + t**2 * by_then(slope**2)
    return np.stack([by_then(None), by_then(intercept) + t * by_then(slope), squares], axis=1)
