"""Upper confidence bounds."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics import kl_upper_bound
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter


class UCB1(IndexPolicy):
    """Plays the largest s/n + sqrt(alpha ln t / n)."""

    alpha: Array = parameter(2.0, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean + jnp.sqrt(self.alpha * step.log_t / arm.pulls)


class KLUCB(IndexPolicy):
    """Plays the largest q with n kl(s/n, q) <= ln t + c ln max(ln t, 1)."""

    c: Array = parameter(0.0, low=0)

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t + self.c * jnp.log(jnp.maximum(step.log_t, 1))
        return kl_upper_bound(arm.mean, level / arm.pulls)
