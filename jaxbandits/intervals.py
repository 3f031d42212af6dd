"""Estimates with 95% intervals."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

_Z = float(special.ndtri(0.975))


class Estimate(NamedTuple):
    """A value and its 95% interval: floats, or arrays for a curve. Where it is NaN, `reason` says why."""

    value: Any
    low: Any
    high: Any
    reason: str = ""

    def __str__(self) -> str:
        if np.ndim(self.value):
            return repr(self)
        if np.isnan(self.value):
            return f"undefined ({self.reason})" if self.reason else "undefined"
        width = self.high - self.low
        if not width > 0:
            return f"{self.value:.6g}" + ("" if np.isnan(width) else f" [{self.low:.6g}, {self.high:.6g}]")
        digits = int(np.clip(1 - np.floor(np.log10(width)), 0, 6))  # two significant digits of the width
        return f"{self.value:z.{digits}f} [{self.low:z.{digits}f}, {self.high:z.{digits}f}]"

    def undefined_where(self, condition: Any, reason: str) -> "Estimate":
        if not np.any(condition):
            return self
        value, low, high = (np.where(condition, np.nan, x)[()] for x in self[:3])
        return Estimate(value, low, high, self.reason or reason)


def wilson(successes: Any, count: int) -> Estimate:
    """Wilson's score interval for a rate."""
    rate = successes / count
    centre = (successes + _Z**2 / 2) / (count + _Z**2)
    half = _Z * np.sqrt(count * rate * (1 - rate) + _Z**2 / 4) / (count + _Z**2)
    return Estimate(rate, np.clip(centre - half, 0, rate), np.clip(centre + half, rate, 1))


def student(mean: Any, variance: Any, count: int) -> Estimate:
    """Student's interval from a sample's mean and its variance with divisor `count`. One value has none."""
    half = special.stdtrit(count - 1, 0.975) * np.sqrt(variance / (count - 1)) if count > 1 else np.nan
    return Estimate(mean, mean - half, mean + half)


def mean_of(values: np.ndarray) -> Estimate:
    """The mean over the first axis."""
    return student(values.mean(axis=0, dtype=np.float64), values.var(axis=0, dtype=np.float64), len(values))


def moments(total: np.ndarray, squares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance from a sum and a sum of squares."""
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, 0)


def paired_rates(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The difference of two rates on the same episodes.

    The interval adds one episode to each kind of disagreement, or it would have no width without any.
    """
    ahead, behind, count = int((first & ~second).sum()), int((second & ~first).sum()), len(first)
    centre = (ahead - behind) / (count + 2)
    half = _Z * np.sqrt(((ahead + behind + 2) / (count + 2) - centre**2) / (count + 2))
    return Estimate((ahead - behind) / count, max(centre - half, -1.0), min(centre + half, 1.0))
