"""Anderson's extrapolation of a fixed-point iteration, from its last three steps."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.markov.fixed_points import epsilon
from jaxbandits.numerics.folds import total

Point = Sequence[Array]  # arrays of one shape, with instances along the last axis


class Step(NamedTuple):
    """Where a step of the iteration ended, and by how much it moved."""

    end: Point
    change: Point


def extrapolate(
    now: Step, earlier: tuple[Step, Step], usable: tuple[Array, Array], size: Array
) -> list[Array]:
    """Kernel: the mixture of the steps' ends for which the same mixture of their changes is least.

    `usable` says for each instance whether to mix in each earlier step. `size` is that of the last change.
    """
    unit = _along(1 / size, now.change[0])

    def dot(first: Point, second: Point) -> Array:
        products = functools.reduce(
            jnp.add, [(a * unit) * (b * unit) for a, b in zip(first, second, strict=True)]
        )
        return total(products.reshape(-1, len(size)))

    u, v = ([a - b for a, b in zip(now.change, step.change, strict=True)] for step in earlier)
    ridge = 1 + 1000 * epsilon(size)  # the two differences are often nearly parallel
    uu, vv = (ridge * jnp.where(use, dot(x, x), 1) for x, use in zip((u, v), usable, strict=True))
    uc, vc = (jnp.where(use, dot(x, now.change), 0) for x, use in zip((u, v), usable, strict=True))
    uv = jnp.where(usable[0] & usable[1], dot(u, v), 0)
    shares = jnp.stack([vv * uc - uv * vc, uu * vc - uv * uc]) / (uu * vv - uv * uv)[None]
    a, b = (_along(x, unit) for x in jnp.where(jnp.isfinite(shares).all(axis=0, keepdims=True), shares, 0))
    ends = zip(now.end, earlier[0].end, earlier[1].end, strict=True)
    return [end + a * (first - end) + b * (second - end) for end, first, second in ends]


def _along(numbers: Array, like: Array) -> Array:
    return jnp.expand_dims(numbers, tuple(range(like.ndim - 1)))
