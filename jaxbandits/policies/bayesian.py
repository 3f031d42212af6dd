"""Policies on a Beta posterior. The prior stands in for arms not yet pulled."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics import beta_upper_quantile
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step


class Thompson(IndexPolicy):
    """Plays the largest draw from Beta(prior_a + s, prior_b + n - s)."""

    prior_a: Array = parameter(1.0, low=0, open_low=True)
    prior_b: Array = parameter(1.0, low=0, open_low=True)

    unpulled_first = False
    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        below_one = jnp.minimum(self.prior_a, self.prior_b) < 1
        return step.random.beta(
            self.prior_a + arm.successes, self.prior_b + arm.failures, below_one=below_one
        )


class BayesUCB(IndexPolicy):
    """Plays the largest quantile of Beta(prior_a + s, prior_b + n - s) at level 1 - 1/(t + 1)."""

    prior_a: Array = parameter(1.0, low=1)
    prior_b: Array = parameter(1.0, low=1)

    unpulled_first = False
    needs_bounded_rewards = True

    def confidence(self, step: Step) -> Array:
        """The reciprocal of the tail above the quantile."""
        return step.t + 1

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        # At level 0 all arms would tie, so the median is the lowest level.
        tail = 1 / jnp.maximum(self.confidence(step), 2)
        return beta_upper_quantile(self.prior_a + arm.successes, self.prior_b + arm.failures, tail)
