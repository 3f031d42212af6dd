"""Polynomial evaluation as a chain of multiply-adds, which XLA fuses with its neighbours."""

from collections.abc import Sequence
from typing import Any

from jax import Array


def evaluate(coefficients: Sequence[Any], x: Array) -> Array:
    """The sum of `coefficients[i] * x**i`, by Horner's rule."""
    if len(coefficients) > 10:
        # The processor overlaps two short chains, and would wait on one long one.
        return evaluate(coefficients[::2], x * x) + x * evaluate(coefficients[1::2], x * x)
    value = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + coefficient
    return value
