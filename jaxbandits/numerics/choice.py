"""Maxima, look-ups and weighted choices in a vector, as elementwise work on its entries.

Over a batch this vectorises, which XLA's own reductions and gathers do not. Sums also run in one fixed
order, so a choice does not depend on the size of the batch.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.folds import pairwise
from jaxbandits.numerics.hints import stored
from jaxbandits.numerics.random import BELOW_ONE

MOST_ROWS = 40  # unrolled at once; more are taken in groups


def look_up(table: Array, position: Array) -> Array:
    """`table[position]`, for a position in range."""
    return _select_row(table, position) if len(table) <= 16 else table.at[position].get(mode="clip")


def with_row(rows: Any, position: Array, change: Callable[[Any, Array], Any]) -> Any:
    """A tree with a first axis of rows, after `change(row, position)` of one. None, at a negative position.

    A few rows are all worked out side by side. Among many, only that one is read and written.
    """
    count = len(jax.tree.leaves(rows)[0])
    if count > MOST_ROWS:
        at, target = jnp.maximum(position, 0), jnp.where(position < 0, count, position)
        row = stored(lambda: change(jax.tree.map(lambda leaf: look_up(leaf, at), rows), at))
        return jax.tree.map(lambda leaf, new: leaf.at[target].set(new, mode="drop"), rows, row)
    positions = jnp.arange(count, dtype=jnp.int32)

    def merge(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(positions == position, range(1, old.ndim)), new, old)

    return jax.tree.map(merge, jax.vmap(change)(rows, positions), rows)


def padded(rows: Array, fill: float = -math.inf) -> Array:
    """`rows`, with entries of `fill` added where they do not divide into groups."""
    missing = -len(rows) % group_size(len(rows))
    return stored(lambda: jnp.pad(rows, (0, missing), constant_values=fill)) if missing else rows


def largest(rows: Array) -> Array:
    """`rows.max()`."""
    if len(rows) <= MOST_ROWS:
        return pairwise(jnp.maximum, [rows[i] for i in range(len(rows))])
    maxima = _fold_groups(padded(rows), jnp.maximum, lambda row: row)
    return stored(lambda: largest(maxima))


def choose(rows: Array, weigh: Callable[[Array], Array], uniform: Array) -> Array:
    """A position, drawn in proportion to `weigh(row)`. With no positive weight, it is out of range."""
    return _locate(padded(rows), weigh, uniform)[0]


def locate(weights: list[Array], uniform: Array) -> tuple[Array, Array]:
    """The one drawn among a few weights, and where within it the draw fell, as a new uniform."""
    ends = list(itertools.accumulate(weights))
    target = uniform * ends[-1]
    # Whole weights are compared as integers, which saves a conversion a row.
    ahead = [end > target.astype(end.dtype) for end in ends]
    start = pairwise(jnp.maximum, [jnp.where(a, 0, e) for a, e in zip(ahead, ends, strict=True)])
    end = pairwise(jnp.minimum, [jnp.where(a, e, ends[-1]) for a, e in zip(ahead, ends, strict=True)])
    row = len(ends) - pairwise(jnp.add, [a.astype(jnp.int32) for a in ahead])
    return row, jnp.minimum((target - start) / (end - start), BELOW_ONE)


def _locate(rows: Array, weigh: Callable[[Array], Array], uniform: Array) -> tuple[Array, Array]:
    if len(rows) <= MOST_ROWS:
        return locate([weigh(rows[i]) for i in range(len(rows))], uniform)

    totals = padded(_fold_groups(rows, jnp.add, weigh), 0)
    group, rest = stored(lambda: _locate(totals, lambda total: total, uniform))
    size = group_size(len(rows))

    def members() -> Array:
        groups = rows.reshape(-1, size)
        return _select_row(groups, group) if len(groups) <= MOST_ROWS else groups.at[group].get(mode="clip")

    member, rest = _locate(stored(members), weigh, rest)
    return group * size + member, rest


def _select_row(rows: Array, position: Array) -> Array:
    """A CPU compares against a few rows faster than it gathers."""
    value = rows[0]
    for i in range(1, len(rows)):
        value = jnp.where(position == i, rows[i], value)
    return value


def group_size(count: int) -> int:
    """A moderate size that leaves the least padding."""
    return count if count <= MOST_ROWS else min(range(8, 25), key=lambda size: -count % size)


def _fold_groups(rows: Array, combine: Callable[..., Array], weigh: Callable[[Array], Array]) -> Array:
    """Combine the weights of neighbouring rows, group by group."""
    size = group_size(len(rows))

    def fold() -> Array:
        groups = rows.reshape(-1, size)
        return pairwise(combine, [weigh(groups[:, i]) for i in range(size)])

    return stored(fold)
