"""The layout of value and policy tables, and the rule for ties."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.markov.model import Bandit
from jaxbandits.numerics.folds import peak


def to_public(bandit: Bandit, table: Array) -> Array:
    """From [last, entry sets, joint states] to `Bandit.table_shape`."""
    return table.swapaxes(0, 1).reshape(bandit.table_shape)


def from_public(bandit: Bandit, table: Array) -> Array:
    return table.reshape(bandit.entry_sets, len(bandit.arms) + 1, -1).swapaxes(0, 1)


def best_arm(scores: Array, last: Any, tie: Any) -> Array:
    """Along axis 0, the arm with the largest score, or -1 if one is NaN.

    Among those within `tie` of the largest, it is `last`, or else the first.
    """
    arms = jnp.arange(len(scores), dtype=jnp.int32).reshape(-1, *[1] * (scores.ndim - 1))
    rank = jnp.where(arms == last, len(scores), len(scores) - 1 - arms)
    best = peak(jnp.where(scores >= (peak(scores) - tie)[None], rank, -1))
    return jnp.where(best == len(scores), last, jnp.where(best < 0, -1, len(scores) - 1 - best)).astype(
        jnp.int32
    )
