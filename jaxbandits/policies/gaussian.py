"""Policies for normal rewards with a known standard deviation."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.policies.index import ArmStatistics, IndexPolicy, check_each_arm
from jaxbandits.policies.step import Step


def noise_scale(sigma: Array | None, step: Step) -> Any:
    """From a `sigma` in units of reward, or None for the default, to the units that a policy sees."""
    return step.terms.sigma if sigma is None else sigma / step.terms.span


class GaussianUCB(IndexPolicy):
    """Plays the largest s/n + sigma sqrt(alpha ln t / n).

    Args:
        sigma: a reward's standard deviation, in its units. By default half the range, or else the arms'
            noise.
        alpha: the weight of exploration, 0 or more.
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
    first round.

    Args:
        sigma: a reward's standard deviation, in its units. By default half the range, or else the arms'
            noise.
        prior_mean, prior_sigma: in units of reward: one number each, or one for each arm.
    """

    sigma: Array | None = parameter(None, low=0, open_low=True)
    prior_mean: Array = parameter(0.0, ndim=(0, 1))
    prior_sigma: Array | None = parameter(None, low=0, open_low=True, ndim=(0, 1))

    @property
    def unpulled_first(self) -> bool:  # type: ignore[override]
        return self.prior_sigma is None

    def prepare(self, env: Environment, horizon: int) -> Policy:
        check_each_arm(self, env, "prior_mean", "prior_sigma")
        return super().prepare(env, horizon)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        sigma, count, total = noise_scale(self.sigma, step), arm.pulls, arm.successes
        if self.prior_sigma is not None:
            weight = (sigma / noise_scale(arm.own(self.prior_sigma), step)) ** 2  # the prior, in pulls
            count, total = count + weight, total + weight * step.terms.seen(arm.own(self.prior_mean))
        return total / count + sigma * step.random.normal() / jnp.sqrt(count)
