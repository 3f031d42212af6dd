"""Policies on a Beta posterior. The prior stands in for arms not yet pulled."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import derived, parameter
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.numerics import beta_upper_quantile
from jaxbandits.policies.base import Policy
from jaxbandits.policies.index import ArmStatistics, IndexPolicy, check_each_arm
from jaxbandits.policies.step import Step


class _BetaPrior(IndexPolicy):
    prior_a: Array
    prior_b: Array

    unpulled_first = False
    needs_bounded_rewards = True

    def prepare(self, env: Environment, horizon: int) -> Policy:
        check_each_arm(self, env, "prior_a", "prior_b")
        return super().prepare(env, horizon)

    def _posterior(self, arm: ArmStatistics) -> tuple[Array, Array]:
        return arm.own(self.prior_a) + arm.successes, arm.own(self.prior_b) + arm.failures


class Thompson(_BetaPrior):
    """Plays the largest draw from Beta(prior_a + s, prior_b + n - s), for s successes in n pulls.

    Args:
        prior_a, prior_b: the prior's successes and failures, above 0: one number each, or one for each arm.
    """

    prior_a: Array = parameter(1.0, low=0, open_low=True, ndim=(0, 1))
    prior_b: Array = parameter(1.0, low=0, open_low=True, ndim=(0, 1))
    large_priors: bool | None = derived(static=True)  # all are known to be 1 or more, which is cheaper

    def prepare(self, env: Environment, horizon: int) -> Policy:
        priors = self.prior_a, self.prior_b
        large = not is_traced(priors) and all(np.asarray(prior).min() >= 1 for prior in priors)
        return super().prepare(env, horizon).having(large_priors=large)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        below_one = False if self.large_priors else jnp.minimum(self.prior_a.min(), self.prior_b.min()) < 1
        return step.random.beta(*self._posterior(arm), below_one=below_one)


class BayesUCB(_BetaPrior):
    """Plays the largest quantile of Beta(prior_a + s, prior_b + n - s) at level 1 - 1/(t + 1).

    Args:
        prior_a, prior_b: the prior's successes and failures, 1 or more: one number each, or one for each arm.
    """

    prior_a: Array = parameter(1.0, low=1, ndim=(0, 1))
    prior_b: Array = parameter(1.0, low=1, ndim=(0, 1))

    def confidence(self, step: Step) -> Array:
        """The reciprocal of the tail above the quantile."""
        return step.t + 1

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        # At level 0 all arms would tie, so the median is the lowest level.
        return beta_upper_quantile(*self._posterior(arm), 1 / jnp.maximum(self.confidence(step), 2))
