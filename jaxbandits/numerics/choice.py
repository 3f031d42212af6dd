"""Maxima, look-ups and weighted choices over the leading axis, as elementwise work on its rows.

On a CPU this vectorises over the trailing axis, which XLA's own reductions do not for many rows.
Sums also run in one fixed order, so a choice does not depend on the size of the batch.
"""

import itertools
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.folds import pairwise
from jaxbandits.numerics.random import BELOW_ONE
from jaxbandits.runtime.backend import Keep

_MOST_ROWS = 40  # unrolled at once; more are taken in groups


def look_up(table: Array, position: Array) -> Array:
    """`table[position]` for a vector."""
    return _select_row(table, position) if len(table) <= 16 else table.at[position].get(mode="clip")


def padded(rows: Array, keep: Keep, fill: float = -math.inf) -> Array:
    """`rows` of shape [K, B], with rows of `fill` added where K does not divide into groups."""
    missing = -len(rows) % _group_size(len(rows))
    if not missing:
        return rows

    def pad() -> Array:
        return jnp.pad(rows, [(0, missing), (0, 0)], constant_values=fill)

    return keep(pad, pad())


def largest(rows: Array, keep: Keep) -> Array:
    """`rows.max(axis=0)`."""
    if len(rows) <= _MOST_ROWS:
        return pairwise(jnp.maximum, [rows[i] for i in range(len(rows))])
    maxima = _fold_groups(padded(rows, keep), jnp.maximum, lambda row: row, keep)
    return keep(lambda: largest(maxima, keep), maxima[0])


def choose(rows: Array, weigh: Callable[[Array], Array], uniform: Array, keep: Keep) -> Array:
    """A row's number, drawn in proportion to `weigh(row)`. With no positive weight, it is out of range."""
    return _locate(padded(rows, keep), weigh, uniform, keep)[0]


def _locate(rows: Array, weigh: Callable[[Array], Array], uniform: Array, keep: Keep) -> tuple[Array, Array]:
    """The chosen row, and where within its weight the draw fell, as a new uniform."""
    if len(rows) <= _MOST_ROWS:
        ends = list(itertools.accumulate(weigh(rows[i]) for i in range(len(rows))))
        target = uniform * ends[-1]
        # Whole weights are compared as integers, which saves a conversion a row.
        ahead = [end > target.astype(end.dtype) for end in ends]
        start = pairwise(jnp.maximum, [jnp.where(a, 0, e) for a, e in zip(ahead, ends, strict=True)])
        end = pairwise(jnp.minimum, [jnp.where(a, e, ends[-1]) for a, e in zip(ahead, ends, strict=True)])
        row = len(rows) - pairwise(jnp.add, [a.astype(jnp.int32) for a in ahead])
        return row, jnp.minimum((target - start) / (end - start), BELOW_ONE)

    totals = padded(_fold_groups(rows, jnp.add, weigh, keep), keep, 0)
    like = uniform.astype(jnp.int32), uniform
    group, uniform = keep(lambda: _locate(totals, lambda total: total, uniform, keep), like)
    size = _group_size(len(rows))

    def members() -> Array:
        groups = rows.reshape(-1, size, rows.shape[1])
        if len(groups) <= _MOST_ROWS:
            return _select_row(groups, group[None])
        return jnp.take_along_axis(groups, group[None, None], axis=0, mode="clip")[0]

    member, uniform = _locate(keep(members, rows[:size]), weigh, uniform, keep)
    return group * size + member, uniform


def _select_row(rows: Array, position: Array) -> Array:
    """A CPU compares against a few rows faster than it gathers."""
    value = rows[0]
    for i in range(1, len(rows)):
        value = jnp.where(position == i, rows[i], value)
    return value


def _group_size(count: int) -> int:
    """A moderate size that leaves the least padding."""
    return count if count <= _MOST_ROWS else min(range(8, 25), key=lambda size: -count % size)


def _fold_groups(
    rows: Array, combine: Callable[..., Array], weigh: Callable[[Array], Array], keep: Keep
) -> Array:
    """Combine the weights of neighbouring rows, group by group."""
    size = _group_size(len(rows))

    def fold() -> Array:
        groups = rows.reshape(-1, size, rows.shape[1])
        return pairwise(combine, [weigh(groups[:, i]) for i in range(size)])

    return keep(fold, weigh(rows[::size]))
