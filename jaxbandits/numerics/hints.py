"""Hints to `lanes.OverLanes`, as named calls. Anywhere else they are plain functions."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array, lax

T = TypeVar("T")


def stored(compute: Callable[[], T]) -> T:
    """`compute()`, which a CPU should work out once and store, and not fuse into each of its readers."""

    def jaxbandits_stored() -> T:
        return compute()

    return jax.jit(jaxbandits_stored)()


def stored_pair(compute: Callable[[], Any]) -> tuple[Array, Array]:
    """`stored`, for two float32 arrays that share their work. A CPU kernel has one result: complex."""
    both = stored(lambda: lax.complex(*compute()))
    return both.real, both.imag


@jax.jit
def jaxbandits_quotient(numerator: Array, denominator: Array) -> Array:
    """A quotient of finite numbers that a GPU too should round correctly, so that 1/2 and 3/6 tie."""
    return numerator / denominator


quotient = jaxbandits_quotient
STORED, QUOTIENT = "jaxbandits_stored", "jaxbandits_quotient"
