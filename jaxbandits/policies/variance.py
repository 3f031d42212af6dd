"""Policies that track each arm's variance: to explore less, or to avoid it."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.total import Total
from jaxbandits.numerics.variates import gamma_from_normal
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.policies.gaussian import noise_scale


class VariancePolicy(IndexPolicy):
    """A base for policies that read `variance`."""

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
    """Plays the largest s/n + sqrt(2 v E / n) + 3 c E / n, with v the variance and E = zeta ln t."""

    zeta: Array = parameter(1.0, low=0)
    c: Array = parameter(1.0, low=0)

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t / arm.pulls
        spread = jnp.sqrt(2 * self.zeta) * jnp.sqrt(self.variance(arm, step) * level)
        return arm.mean + spread + 3 * self.c * self.zeta * level


class UCBTuned(VariancePolicy):
    """Plays the largest s/n + sqrt(min(1/4, v + sqrt(2 ln t / n)) ln t / n), with v the variance."""

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t / arm.pulls
        return arm.mean + jnp.sqrt(jnp.minimum(0.25, self.variance(arm, step) + jnp.sqrt(2 * level)) * level)


class MVLCB(VariancePolicy):
    """Plays the least v - rho s/n - c (5 + rho) sqrt(ln(1/delta) / 2n), with v the variance.

    After Sani, Lazaric and Munos (2012). `delta` is 1 / horizon^2 by default. `rho` is in units of reward,
    as in `Result.mean_variance_regret`: the formula takes it divided by the width of the range.
    """

    rho: Array = parameter(1.0, low=0)
    c: Array = parameter(1.0, low=0)
    delta: Array | None = parameter(None, low=0, high=1, open_low=True)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        rho = self.rho / step.terms.span
        level = 2 * jnp.log(step.horizon) if self.delta is None else -jnp.log(self.delta)
        width = self.c * (5 + rho) * jnp.sqrt(level / (2 * arm.pulls))
        return rho * arm.mean - self.variance(arm, step) + width


class MeanVarianceThompson(VariancePolicy):
    """Plays the largest rho N(s/n, sigma^2 / n) - (sigma^2 + n v) / chi^2(n + 1), with v the variance.

    After Zhu and Tan (2020), whose sigma is 1. `rho` and `sigma` are in units of reward; `sigma` is by
    default half the range of rewards, or 1 where there is none.
    """

    rho: Array = parameter(1.0, low=0)
    sigma: Array | None = parameter(None, low=0, open_low=True)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        sigma, (first, second) = noise_scale(self.sigma, step), step.random.normal_pair()
        mean = arm.mean + sigma * first / jnp.sqrt(arm.pulls)
        chi_squared = 2 * gamma_from_normal((arm.pulls + 1) / 2, second)
        variance = (sigma**2 + arm.pulls * self.variance(arm, step)) / chi_squared
        return self.rho / step.terms.span * mean - variance
