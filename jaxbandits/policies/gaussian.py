"""Policies for normal rewards with a known standard deviation."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step


def noise_scale(sigma: Array | None, step: Step) -> Any:
    """From a `sigma` in units of reward, or None for the default, to the units that a policy sees."""
    return step.terms.sigma if sigma is None else sigma / step.terms.span


class GaussianUCB(IndexPolicy):
    """Plays the largest s/n + sigma sqrt(alpha ln t / n).

    `sigma` is in units of reward: by default half the range of rewards, or 1 where there is none.
    """

    sigma: Array | None = parameter(None, low=0, open_low=True)
    alpha: Array = parameter(2.0, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean + noise_scale(self.sigma, step) * jnp.sqrt(self.alpha) * jnp.sqrt(
            step.log_t / arm.pulls
        )


class GaussianThompson(IndexPolicy):
    """Plays the largest draw from N(s/n, sigma^2 / n), after one pull of each arm.

    With `prior_sigma` it draws instead from the posterior of a N(prior_mean, prior_sigma^2) prior, from the
    first round. All three are in units of reward, and `sigma` has the default of `GaussianUCB`.
    """

    sigma: Array | None = parameter(None, low=0, open_low=True)
    prior_mean: Array = parameter(0.0)
    prior_sigma: Array | None = parameter(None, low=0, open_low=True)

    @property
    def unpulled_first(self) -> bool:  # type: ignore[override]
        return self.prior_sigma is None

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        sigma, count, total = noise_scale(self.sigma, step), arm.pulls, arm.successes
        if self.prior_sigma is not None:
            weight = (sigma / noise_scale(self.prior_sigma, step)) ** 2  # the prior is worth this many pulls
            count, total = count + weight, total + weight * step.terms.seen(self.prior_mean)
        return total / count + sigma * step.random.normal() / jnp.sqrt(count)
