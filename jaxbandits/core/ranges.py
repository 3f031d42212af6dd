"""Checks on numbers."""

import dataclasses
import math
import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.tracing import is_traced

MAX_COUNT = 2**31 - 1


@dataclasses.dataclass(frozen=True)
class Range:
    """The finite numbers between two bounds, as arrays with any of the given numbers of axes."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False
    whole: bool = False
    ndim: tuple[int, ...] | None = (0,)
    booleans: bool = False

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a finite number"
        if self.high < math.inf:
            left, right = "(" if self.open_low else "[", ")" if self.open_high else "]"
            return f"{kind} in {left}{self.low}, {self.high}{right}"
        if self.low > -math.inf:
            return f"{kind} {'above' if self.open_low else 'of at least'} {self.low}"
        return kind

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as an array. Its shape is always checked, its entries when they are known."""
        array = self.check_shape(name, value)
        if not is_traced(array):
            self._check_entries(name, array)
        return array

    def check_shape(self, name: str, value: Any) -> Any:
        if np.ma.is_masked(value):
            raise ValueError(f"{name} must have no masked entries, got {reprlib.repr(value)}")
        try:
            array = jnp.asarray(value) if is_traced(value) else np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must have rows of equal length, got {reprlib.repr(value)}") from error
        if array.dtype.kind not in "iuf" + "b" * self.booleans:
            raise ValueError(f"{name} must be {self}, got {reprlib.repr(value)}")
        if self.ndim is not None and array.ndim not in self.ndim:
            shapes = " or ".join(("a single number", "a list of numbers", "a matrix")[n] for n in self.ndim)
            raise ValueError(f"{name} must be {shapes}, got {reprlib.repr(value)}")
        if array.size == 0:
            raise ValueError(f"{name} must not be empty, got {reprlib.repr(value)}")
        return array

    def _check_entries(self, name: str, array: np.ndarray) -> None:
        wide = array.astype(np.float64, copy=False)
        # The extremes settle it for a large array in two passes.
        if self._allows(wide if self.whole else np.array([wide.min(), wide.max()])).all():
            return
        first = tuple(np.argwhere(~self._allows(wide))[0].tolist())
        raise ValueError(f"{name}{list(first) if first else ''} must be {self}, got {array[first]!s}")

    def _allows(self, values: np.ndarray) -> np.ndarray:
        valid = np.isfinite(values)
        valid &= values > self.low if self.open_low else values >= self.low
        valid &= values < self.high if self.open_high else values <= self.high
        return valid & (values == np.floor(values)) if self.whole else valid

    def coerce(self, name: str, value: Any) -> Array:
        """Check `value` and give it one dtype, so that 1 and 1.0 share a compiled program."""
        array = self.check(name, value).astype(jnp.int32 if self.whole else jnp.result_type(float))
        # Rounding to float32 can reach an open bound or overflow.
        self.check(name, array)
        return array if is_traced(array) else jax.device_put(array)


def check_count(name: str, value: Any, *, low: int = 1, high: int = MAX_COUNT) -> int:
    """A size known before tracing. `1e4` counts as 10000."""
    return int(Range(low, high, whole=True).check(name, value))


def check_resolved(name: str, values: Any, noise: float) -> None:
    """Refuse rewards so far from 0 that float32 blurs neighbours, against both their gap and the noise."""
    ordered = np.unique(np.asarray(values, np.float64))
    gaps, sizes = np.diff(ordered), np.maximum(-ordered[:-1], ordered[1:])
    scales = np.maximum(gaps, noise)
    # A gap in the last bits of float64 was not meant.
    for at in np.flatnonzero((gaps > 1e-14 * sizes) & (sizes * 2.0**-24 > 0.01 * scales))[:1]:
        raise ValueError(
            f"{name} near {ordered[at]:g} differ by {gaps[at]:.2g}, which float32 cannot resolve; "
            "subtract their common level first"
        )


def check_distributions(name: str, rows: Any) -> None:
    """Each vector along the last axis must be a probability distribution, up to rounding."""
    if is_traced(rows):
        return
    rows = np.asarray(Range(low=0, ndim=None).check(name, rows))
    sums = rows.sum(axis=-1, dtype=np.float64)
    for row in np.argwhere(np.abs(sums - 1) > 1e-5)[:1]:
        where = f"row {', '.join(map(str, row))} of " if len(row) else ""
        raise ValueError(f"{where}{name} must sum to 1, got {sums[tuple(row)]:.6g}")
