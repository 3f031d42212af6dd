"""Policies that track each arm's variance: to explore less, or to avoid it."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.total import Total
from jaxbandits.numerics.variates import gamma_from_normal
from jaxbandits.policies.gaussian import noise_scale
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step


class VariancePolicy(IndexPolicy):
    """A base for index policies that read an arm's variance, as `self.variance(arm, step)`.

    It keeps the sum of squared deviations in `arm.extra`, so a subclass gives only `score`.
    """

    def init_extra(self) -> Any:
        return Total.starting_at(jnp.float32(0))

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        if step.terms.binary:
            return arm.extra
        # Welford's update: a sum of squares would cancel where the mean is large against the spread.
        return arm.extra.add((reward - arm.mean) ** 2 * (arm.pulls / (arm.pulls + 1)), where=True)

    def variance(self, arm: ArmStatistics, step: Step) -> Array:
        """The variance of the arm's rewards as the policy sees them, with divisor n."""
        return (arm.mean * arm.failures if step.terms.binary else arm.extra.value) / arm.pulls


class UCBV(VariancePolicy):
    """Plays the largest s/n + sqrt(2 v E / n) + 3 c E / n, with v the variance and E = zeta ln t.

    Args:
        zeta: the weight of exploration, 0 or more.
        c: the weight of the last term, 0 or more.
    """

    zeta: Array = parameter(1.0, low=0)
    c: Array = parameter(1.0, low=0)

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t / arm.pulls
        spread = jnp.sqrt(2 * self.zeta) * jnp.sqrt(self.variance(arm, step) * level)
        return arm.mean + spread + 3 * self.c * self.zeta * level


class UCBTuned(VariancePolicy):
    """Plays the largest s/n + sqrt(min(1/4, v + sqrt(2 ln t / n)) ln t / n), with v the variance.

    It takes no arguments.
    """

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t / arm.pulls
        return arm.mean + jnp.sqrt(jnp.minimum(0.25, self.variance(arm, step) + jnp.sqrt(2 * level)) * level)


class MVLCB(VariancePolicy):
    """Plays the least v - rho s/n - c (5 + rho) sqrt(ln(1/delta) / 2n), with v the variance.

    After Sani, Lazaric and Munos (2012). The formula is in units of the range, or else of the noise.

    Args:
        rho: the weight of the mean against the variance, in units of reward.
        c: the weight of exploration, 0 or more.
        delta: the probability that a bound fails; by default 1 / horizon^2.
    """

    rho: Array = parameter(1.0, low=0)
    c: Array = parameter(1.0, low=0)
    delta: Array | None = parameter(None, low=0, high=1, open_low=True)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        rho = self.rho / step.terms.span
        level = 2 * jnp.log(step.horizon) if self.delta is None else -jnp.log(self.delta)
        width = self.c * step.terms.scale * (5 * step.terms.scale + rho) * jnp.sqrt(level / (2 * arm.pulls))
        return rho * arm.mean - self.variance(arm, step) + width


class MeanVarianceThompson(VariancePolicy):
    """Plays the largest rho N(s/n, sigma^2 / n) - (sigma^2 + n v) / chi^2(n + 1), with v the variance.

    After Zhu and Tan (2020), whose sigma is 1.

    Args:
        rho: the weight of the mean against the variance, in units of reward.
        sigma: a reward's standard deviation, in its units. By default half the range, or else the arms'
            noise.
    """

    rho: Array = parameter(1.0, low=0)
    sigma: Array | None = parameter(None, low=0, open_low=True)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        sigma, (first, second) = noise_scale(self.sigma, step), step.random.normal_pair()
        mean = arm.mean + sigma * first / jnp.sqrt(arm.pulls)
        chi_squared = 2 * gamma_from_normal((arm.pulls + 1) / 2, second)
        variance = (sigma**2 + arm.pulls * self.variance(arm, step)) / chi_squared
        return self.rho / step.terms.span * mean - variance
