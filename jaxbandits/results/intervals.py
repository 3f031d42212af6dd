"""95% intervals.

Student's interval is too narrow where a few episodes carry a mean, since a sample that happens to lack them
also underrates the variance. So each end allows for the variance that the missing episodes would bring, as
Wilson's interval does for a rate. Where no single episode matters, Student's is left exactly as it is.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxbandits.core.estimate import Estimate

_Z = float(special.ndtri(0.975))
# After one or two events Wilson's lower end is too high, and coverage would dip to 84%. Poisson's one-sided
# bounds take its place.
_POISSON_LOW = np.array([0, *special.gammaincinv([1, 2], 0.05), np.inf])
_FEW = 40  # episodes; a kind that was seen this often is not rare
# One episode's jump, in standard deviations of the sum: below the first it is ignored, from the second it
# counts in full. For a rare event this ratio is the skewness of the mean, which Cochran's rule keeps to 0.2.
_IGNORED, _COUNTED = 0.17, 0.25
_MOST_DOUBT = 3.0  # a jump that was seen only once may be this many times its size larger


class Reach(NamedTuple):
    """What one more episode could give. Fields are floats, or arrays in the shape of the mean.

    Attributes:
        low, high: bounds on its value.
        down, up: how far below and above the mean a rare episode would lie.
    """

    low: Any = -np.inf
    high: Any = np.inf
    down: Any = 0.0
    up: Any = 0.0

    def given(self, mean: Any, variance: Any, skewness: Any = 0.0) -> "Reach":
        """With the jumps that these moments imply. If nothing varied, a rare episode could be anywhere."""
        below, above = np.maximum(mean - self.low, 0), np.maximum(self.high - mean, 0)
        with np.errstate(all="ignore"):
            jump = skewness * np.sqrt(variance)
            down, up = np.fmax(self.down, -jump), np.fmax(self.up, jump)
            # A large variance close to one bound takes episodes far out on the other side.
            down = np.where(variance > 0, np.fmax(down, variance / above - above), below)
            up = np.where(variance > 0, np.fmax(up, variance / below - below), above)
        return Reach(mean - below, mean + above, np.minimum(down, below), np.minimum(up, above))

    def taken_from(self, total: Any, scale: Any = 1.0) -> "Reach":
        """That of `total - value / scale`."""
        return Reach(total - self.high / scale, total - self.low / scale, self.up / scale, self.down / scale)


class Sample(NamedTuple):
    """A value for each episode, along the first axis, and what further episodes could give."""

    values: np.ndarray
    reach: Reach = Reach()

    @property
    def bounded(self) -> Reach:
        """Its reach, with a rate's bounds if the values are booleans."""
        return Reach(0, 1) if self.values.dtype == bool else self.reach

    def mean(self) -> Estimate:
        """With Wilson's interval if the values are booleans."""
        if self.values.dtype == bool:
            return wilson(self.values.sum(axis=0), len(self.values))
        return _mean_with_skew(self.values, self.reach)

    def minus(self, other: "Sample") -> Estimate:
        """The mean difference, paired by episode."""
        if self.values.dtype == other.values.dtype == bool:
            return paired_rates(self.values, other.values)
        differences = np.subtract(self.values, other.values, dtype=np.float64)
        # Where the two seldom part, the next episode in which they do may go either way.
        apart = differences - np.median(differences[: 2 * _FEW + 1], axis=0)
        jump = np.abs(apart).max(axis=0) * rarity(np.count_nonzero(apart, axis=0), len(apart))
        ours, theirs = self.reach, other.reach
        jumps = np.maximum(ours.down, theirs.up), np.maximum(ours.up, theirs.down)
        # A side that never varied, and has no bounds, says nothing of how far it might jump.
        down, up = (np.maximum(np.where(np.isinf(each), 0, each), jump) for each in jumps)
        return _mean_with_skew(differences, Reach(ours.low - theirs.high, ours.high - theirs.low, down, up))


def averaged(samples: list[Sample], weights: np.ndarray) -> Sample:
    """Each episode's mean over several samples, by `weights` that sum to 1. Rates keep their bounds."""
    if len(samples) == 1:
        return samples[0]
    counted = [(weight, each) for weight, each in zip(weights, samples, strict=True) if weight > 0]
    reaches = np.array([weight * np.array(each.bounded, float) for weight, each in counted])
    values = np.sum([weight * each.values.astype(float) for weight, each in counted], axis=0)
    return Sample(values, Reach(*reaches[:, :2].sum(axis=0), *reaches[:, 2:].max(axis=0)))


def rarity(seen: Any, count: int) -> Any:
    """1 for a kind of episode that was never seen, falling to 0 once it is common."""
    return np.maximum(1 - seen / min(_FEW, count / 2), 0)


def wilson(successes: Any, count: int) -> Estimate:
    """Wilson's score interval for a rate."""
    low, high = _least_count(successes, count), count - _least_count(count - successes, count)
    return Estimate(successes / count, low / count, high / count)


def _least_count(seen: Any, count: int) -> Any:
    half = _Z * np.sqrt(seen * (1 - seen / count) + _Z**2 / 4)
    low = np.maximum(seen + _Z**2 / 2 - half, 0) * count / (count + _Z**2)
    return np.minimum(low, _POISSON_LOW[np.minimum(seen, 3).astype(int)])


def student(mean: Any, variance: Any, count: int, reach: Reach = Reach()) -> Estimate:  # noqa: B008
    """From a sample's mean and its variance with divisor `count`, widened where `reach` calls for it."""
    if count < 2:
        return Estimate(mean, mean, mean).without_interval_where(True, "there is only one episode")
    spread, t = np.sqrt(variance * (count * count / (count - 1))), _quantile_of_t(count)
    jumps = np.array(np.broadcast_arrays(reach.down, reach.up, spread)[:2])
    below = above = t * spread / count
    if np.count_nonzero(jumps > _IGNORED * spread):
        room = np.array(np.broadcast_arrays(mean - reach.low, reach.high - mean, spread)[:2])
        with np.errstate(all="ignore"):
            weight = jumps / spread
            jumps = np.minimum(jumps * (1 + _MOST_DOUBT * (spread > 0) * np.fmin(weight, 1)), room)
            shift = t * t / 2 * jumps * np.fmin(np.fmax((weight - _IGNORED) / (_COUNTED - _IGNORED), 0), 1)
        # The sum's distance d solves d^2 = t^2 (spread^2 + d jump).
        below, above = (shift + np.hypot(shift, t * spread)) / count
    estimate = Estimate(mean, np.maximum(mean - below, reach.low), np.minimum(mean + above, reach.high))
    return estimate.without_interval_where(
        np.isinf(below + above), "every episode gave the same value, and nothing bounds a rarer one"
    )


@functools.lru_cache(maxsize=64)
def _quantile_of_t(count: int) -> float:
    return float(special.stdtrit(count - 1, 0.975))


def mean_of(values: np.ndarray) -> Estimate:
    """The mean over the first axis, of values about which nothing else is known."""
    return Sample(np.asarray(values)).mean()


def _mean_with_skew(values: np.ndarray, reach: Reach) -> Estimate:
    with np.errstate(all="ignore"):
        mean, variance, skewness = moments_of(values)
        estimate = student(mean, variance, len(values), reach.given(mean, variance, skewness))
    return estimate.undefined_where(~np.isfinite(mean), "some episodes gave no finite value")


def moments_of(values: np.ndarray) -> tuple[Any, Any, Any]:
    """Mean, variance and skewness over the first axis. The last two are exactly 0 if no value differs."""
    deviations = np.subtract(values, values[0], dtype=np.float64)
    shift = deviations.sum(axis=0) / len(values)
    deviations -= shift
    squares = deviations * deviations
    variance = squares.sum(axis=0) / len(values)
    third = np.einsum("i...,i...->...", squares, deviations) / len(values)
    return values[0] + shift, variance, third / (variance**1.5 + (variance == 0))


def moments(total: np.ndarray, squares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance from a sum and a sum of squares."""
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, 0)


def paired_rates(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The difference of two rates on the same episodes.

    The interval adds one episode to each kind of disagreement, or it would have no width without any.
    """
    ahead, behind, count = (first & ~second).sum(axis=0), (second & ~first).sum(axis=0), len(first)
    centre = (ahead - behind) / (count + 2)
    half = _Z * np.sqrt(((ahead + behind + 2) / (count + 2) - centre**2) / (count + 2))
    return Estimate((ahead - behind) / count, np.maximum(centre - half, -1), np.minimum(centre + half, 1))


def unpaired_difference(first: Estimate, second: Estimate) -> Estimate:
    """From two intervals alone. Shared noise only makes it wider than it need be."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - below, value + above, first.reason or second.reason)
