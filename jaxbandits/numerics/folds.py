"""Reductions along the first axis as elementwise work, which a CPU vectorises over the other axes."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

_STRIPS = 8


def pairwise(combine: Callable[..., Array], items: list[Array]) -> Array:
    """Reduce as a balanced tree, whose branches the processor overlaps."""
    half = len(items) // 2
    return combine(pairwise(combine, items[:half]), pairwise(combine, items[half:])) if half else items[0]


def _fold(combine: Callable[..., Array], reduce: Callable[..., Array], rows: Array) -> Array:
    if len(rows) <= _STRIPS:
        return pairwise(combine, [rows[i] for i in range(len(rows))])
    # Only the first step is spelt out: it fuses with the work that produces the rows.
    length = len(rows) // _STRIPS
    strips = pairwise(combine, [rows[i * length : (i + 1) * length] for i in range(_STRIPS)])
    return pairwise(combine, [reduce(strips, axis=0), *(rows[i] for i in range(length * _STRIPS, len(rows)))])


def total(rows: Array) -> Array:
    """`rows.sum(axis=0)`."""
    return _fold(jnp.add, jnp.sum, rows)


def peak(rows: Array) -> Array:
    """`rows.max(axis=0)`."""
    return _fold(jnp.maximum, jnp.max, rows)
