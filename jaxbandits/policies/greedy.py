"""Policies that trust what they have seen, and explore blindly or not at all."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.core.ranges import MAX_COUNT
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step


class EmpiricalMeans(IndexPolicy):
    """Plays the largest s / n."""

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean


class EmpiricalSum(IndexPolicy):
    """Plays the largest sum of rewards above break-even: 2s - n, where they are +1 and -1."""

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        even = step.terms.break_even
        return 2 * (1 - even) * arm.successes - 2 * even * arm.failures


class EpsilonGreedy(EmpiricalMeans):
    """Plays any of the arms with probability `epsilon`, else the largest s / n."""

    epsilon: Array = parameter(0.1, low=0, high=1)

    def exploration(self, step: Step) -> Array:
        return self.epsilon


class DecayingEpsilon(EmpiricalMeans):
    """Plays any of the K arms with probability min(1, c K / (t + 1)), else the largest s / n."""

    c: Array = parameter(5.0, low=0)

    def exploration(self, step: Step) -> Array:
        return jnp.minimum(1, self.c * step.num_arms / (step.t + 1))


class ExploreThenCommit(IndexPolicy):
    """Plays each of the K arms `pulls` times, then for ever the one whose s / n was the largest.

    By default `pulls` is (horizon / K)^(2/3), to the nearest whole number.
    """

    pulls: Array | None = parameter(None, low=1, high=MAX_COUNT, whole=True)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        default = jnp.maximum(jnp.rint((step.horizon / step.num_arms) ** (2 / 3)), 1).astype(jnp.int32)
        pulls = default if self.pulls is None else self.pulls
        exploring, choosing = step.round // step.num_arms < pulls, step.round == pulls * step.num_arms
        # The arm chosen has one pull more than the rest from then on.
        return jnp.where(exploring, -arm.pulls, jnp.where(choosing, arm.mean, arm.pulls))


class Uniform(IndexPolicy):
    """Plays each of the K arms with probability 1 / K."""

    unpulled_first = False

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return jnp.zeros_like(arm.pulls)
