"""The layout of value and policy tables, and the rule for ties."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.markov.model import Bandit
from jaxbandits.numerics.folds import peak


def to_public(bandit: Bandit, table: Array) -> Array:
    """From [last, entry sets, rounds x joint states] to `Bandit.table_shape`."""
    return table.reshape(*table.shape[:2], -1, bandit.joint_states).swapaxes(0, 2).reshape(bandit.table_shape)


def from_public(bandit: Bandit, table: Array) -> Array:
    """The inverse of `to_public`."""
    by_round = table.reshape(-1, bandit.entry_sets, len(bandit.arms) + 1, bandit.joint_states)
    return by_round.swapaxes(0, 2).reshape(len(bandit.arms) + 1, bandit.entry_sets, -1)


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
