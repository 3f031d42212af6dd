"""Quantiles and CVaR of a sample."""

import math
from typing import Any

import numpy as np
from scipy import special

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.ranges import Range
from jaxbandits.results.intervals import Reach, Sample


def quantile(sample: Sample, q: float) -> Estimate:
    """The least value that a share `q` of the episodes do not exceed, between two order statistics."""
    q, count = float(Range(0, 1, open_low=True, open_high=True).check("q", q)), len(sample.values)
    lower, upper = (_binomial_quantile(level, count, q) for level in (0.025, 0.975))
    ordered = np.concatenate([[sample.reach.low], np.sort(sample.values), [sample.reach.high]])
    estimate = Estimate(ordered[_rank(q, count)], ordered[lower], ordered[upper + 1])
    return estimate.without_interval_where(
        np.isinf(estimate[1:3]).any(), "too few episodes lie beyond that quantile"
    )


def cvar(sample: Sample, tail: float) -> Estimate:
    """The mean of the lowest `tail` of the episodes, one of them split where needed."""
    value, low, high, reason = lower_tail(sample, tail).mean()
    estimate = Estimate(value, np.maximum(low, sample.reach.low), high)
    return estimate.without_interval_where(bool(reason), "too few episodes lie in that tail")


def lower_tail(sample: Sample, tail: float) -> Sample:
    """Values whose mean is that of the lowest `tail` of the episodes, and whose variance is that mean's."""
    tail = float(Range(0, 1, open_low=True).check("tail", tail))
    if tail == 1:
        return sample
    (edge, least, most, _), reach = quantile(sample, tail), sample.reach
    # An episode at the lower bound counts 1 / tail times, so the values reach further than their mean can.
    low = reach.low if most == reach.low else edge - (edge - reach.low) / tail
    values = edge - np.maximum(edge - sample.values, 0) / tail
    down: Any = np.maximum(reach.down - (sample.values.mean() - edge), 0) / tail
    return Sample(values, Reach(low, np.fmin(most, reach.high), np.where(np.isnan(least), np.inf, down)))


def _rank(share: float, count: int) -> int:
    return max(math.ceil(round(share * count, 9)), 1)


def _binomial_quantile(level: float, count: int, chance: float) -> int:
    if special.bdtr(0, count, chance) >= level:
        return 0
    return min(math.ceil(special.bdtrik(level, count, chance)), count)
