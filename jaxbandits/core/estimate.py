"""A value with its interval."""

from typing import Any, NamedTuple

import numpy as np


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
