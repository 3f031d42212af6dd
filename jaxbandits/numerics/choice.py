"""Maxima and weighted choices over the leading axis, as elementwise work on its rows.

On a CPU this vectorises over the trailing axes, which XLA's own reductions do not for many rows.
Sums also run in one fixed order, so a choice does not depend on the size of the batch.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.random import BELOW_ONE

_MOST_ROWS = 24  # unrolled at once; more are taken in groups

#: `keep(compute, like)` returns `compute()`, stored once and not fused into each of its readers.
Keep = Callable[[Callable[[], Any], Any], Any]


def _pairwise(combine: Callable[..., Array], items: list[Array]) -> Array:
    """Reduce as a balanced tree, whose branches the processor overlaps."""
    half = len(items) // 2
    return combine(_pairwise(combine, items[:half]), _pairwise(combine, items[half:])) if half else items[0]


def _group_size(count: int) -> int:
    """A moderate size that leaves the least padding."""
    smallest = min(math.isqrt(count), _MOST_ROWS // 2)
    return min(range(smallest, _MOST_ROWS + 1), key=lambda size: -count % size)


def _fold_groups(
    rows: Array, fill: float, combine: Callable[..., Array], weigh: Callable[[Array], Array], keep: Keep
) -> Array:
    """Combine the weights of neighbouring rows, group by group."""
    size = _group_size(len(rows))

    def fold() -> Array:
        padded = jnp.pad(rows, [(0, -len(rows) % size), (0, 0)], constant_values=fill)
        groups = padded.reshape(-1, size, rows.shape[1])
        return _pairwise(combine, [weigh(groups[:, i]) for i in range(size)])

    return keep(fold, weigh(rows[::size]))


def look_up(table: Array, position: Array) -> Array:
    """`table[position]` for a vector. A CPU compares against a short one faster than it gathers."""
    if len(table) > _MOST_ROWS:
        return table.at[position].get(mode="clip")
    value = table[0]
    for i in range(1, len(table)):
        value = jnp.where(position == i, table[i], value)
    return value


def largest(rows: Array, keep: Keep) -> Array:
    """`rows.max(axis=0)`."""
    if len(rows) <= _MOST_ROWS:
        return _pairwise(jnp.maximum, [rows[i] for i in range(len(rows))])
    maxima = _fold_groups(rows, -jnp.inf, jnp.maximum, lambda row: row, keep)
    return keep(lambda: largest(maxima, keep), maxima[0])


def choose(rows: Array, weigh: Callable[[Array], Array], uniform: Array, keep: Keep) -> Array:
    """A row's number, drawn in proportion to `weigh(row)`. With no positive weight, it is out of range."""
    return _locate(rows, weigh, uniform, keep, -jnp.inf)[0]


def _locate(
    rows: Array, weigh: Callable[[Array], Array], uniform: Array, keep: Keep, fill: float
) -> tuple[Array, Array]:
    """The chosen row, and where within its weight the draw fell, as a new uniform."""
    if len(rows) <= _MOST_ROWS:
        weights = [weigh(rows[i]) for i in range(len(rows))]
        ends = list(itertools.accumulate(weights))
        target = uniform * ends[-1]
        # Whole weights are compared as integers, which saves a conversion a row.
        passed = [~(end > target.astype(end.dtype)) for end in ends]
        start = _pairwise(jnp.maximum, [jnp.where(p, e, 0) for p, e in zip(passed, ends, strict=True)])
        end = _pairwise(jnp.minimum, [jnp.where(p, ends[-1], e) for p, e in zip(passed, ends, strict=True)])
        row = _pairwise(jnp.add, [p.astype(jnp.int32) for p in passed])
        return row, jnp.minimum((target - start) / (end - start), BELOW_ONE)

    totals = _fold_groups(rows, fill, jnp.add, weigh, keep)
    group, uniform = keep(
        lambda: _locate(totals, lambda total: total, uniform, keep, 0), (uniform.astype(jnp.int32), uniform)
    )
    size = _group_size(len(rows))
    members = group * size + jnp.arange(size, dtype=jnp.int32)[:, None]
    inside = keep(
        lambda: jnp.take_along_axis(rows, members, axis=0, mode="fill", fill_value=fill), rows[:size]
    )
    member, uniform = _locate(inside, weigh, uniform, keep, fill)
    return group * size + member, uniform
