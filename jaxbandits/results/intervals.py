"""95% intervals."""

from typing import Any

import numpy as np
from scipy import special

from jaxbandits.core.estimate import Estimate

_Z = float(special.ndtri(0.975))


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
