"""Hints to `lanes.OverLanes`, as named calls. Anywhere else they are plain functions."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array, lax

T = TypeVar("T")
STORED, QUOTIENT, TRUE_ON_A_GPU = (f"jaxbandits_{name}" for name in ("stored", "quotient", "true_on_a_gpu"))


def stored(compute: Callable[[], T]) -> T:
    """`compute()`, which a CPU should work out once and store, and not fuse into each of its readers."""
    return _named(STORED, lambda: compute())()


def stored_pair(compute: Callable[[], Any]) -> tuple[Array, Array]:
    """`stored`, for two float32 arrays that share their work. A CPU kernel has one result: complex."""
    both = stored(lambda: lax.complex(*compute()))
    return both.real, both.imag


def quotient(numerator: Array, denominator: Array) -> Array:
    """A quotient of finite numbers that a GPU too should round correctly, so that 1/2 and 3/6 tie."""
    return _quotient(numerator, denominator)


def true_on_a_gpu(condition: Any) -> Array:
    """A condition whose false branch is only a shortcut. On a GPU the host would have to decide it."""
    return _true_on_a_gpu(condition)


def _named(name: str, function: Callable[..., T]) -> Callable[..., T]:
    function.__name__ = name
    return jax.jit(function)


_quotient = _named(QUOTIENT, lambda numerator, denominator: numerator / denominator)
_true_on_a_gpu = _named(TRUE_ON_A_GPU, lambda condition: condition | False)
