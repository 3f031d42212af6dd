"""A value with its interval."""

import math
from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A value and its 95% interval. It prints to two significant digits of the interval's width.

    Attributes:
        value: a float, or an array over rounds, arms or a sweep's cells. NaN where it is undefined.
        low: the interval's lower end, in the shape of `value`. NaN where there is no interval.
        high: its upper end.
        reason: why a value or an interval is NaN; empty if none is.
    """

    value: Any
    low: Any
    high: Any
    reason: str = ""

    def __str__(self) -> str:
        if np.ndim(self.value):
            return repr(self)
        if np.isnan(self.value):
            return f"undefined ({self.reason})" if self.reason else "undefined"
        numbers = float(self.value), float(self.low), float(self.high)
        value, low, high = (format(x, _style(*numbers)) for x in numbers)
        if np.isnan(self.low) or np.isnan(self.high):
            return f"{value} (no interval: {self.reason})" if self.reason else value
        return f"{value} [{low}, {high}]"

    def at(self, index: Any) -> "Estimate":
        """The entries of an array-valued estimate at a NumPy `index`, with the reason if they need it."""
        value, low, high = (x[index] for x in self[:3])
        return Estimate(value, low, high, self.reason if self.reason and np.isnan(low).any() else "")

    def undefined_where(self, condition: Any, reason: str) -> "Estimate":
        """A copy that is NaN where `condition` holds, for this `reason`."""
        if not np.count_nonzero(condition):
            return self
        value, low, high = (np.where(condition, np.nan, x)[()] for x in self[:3])
        return Estimate(value, low, high, reason)

    def without_interval_where(self, condition: Any, reason: str) -> "Estimate":
        """A copy that keeps its value, but whose interval is NaN where `condition` holds."""
        if not np.count_nonzero(condition):
            return self
        low, high = (np.where(condition, np.nan, x)[()] for x in self[1:3])
        return Estimate(self.value, low, high, self.reason or reason)


def _style(value: float, low: float, high: float) -> str:
    """One format for all three numbers."""
    if not 0 < high - low < math.inf:
        return "z.0f" if 1e5 <= abs(value) < 1e15 else "z.6g"
    first = math.floor(math.log10(max(abs(value), abs(low), abs(high))))
    last = max(math.floor(math.log10(high - low)) - 1, first - 14)
    if (first < -3 and last < -6) or (first > 6 and last > 3):
        return f"z.{max(first - last, 1)}e"
    return f"z.{max(-last, 0)}f"
