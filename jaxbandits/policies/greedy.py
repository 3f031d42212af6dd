"""Policies that trust what they have seen, and explore blindly or not at all."""

import math

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.core.ranges import MAX_COUNT
from jaxbandits.numerics.folds import peak
from jaxbandits.numerics.hints import quotient
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step


class EmpiricalMeans(IndexPolicy):
    """Plays the largest mean reward, s / n.

    Args:
        initial: the mean to assume of an arm not yet pulled, in units of reward. By default those go first.
    """

    initial: Array | None = parameter(None, kw_only=True)

    @property
    def unpulled_first(self) -> bool:  # type: ignore[override]
        return self.initial is None

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return (
            arm.mean
            if self.initial is None
            else jnp.where(arm.pulls > 0, arm.mean, step.terms.seen(self.initial))
        )


class EmpiricalSum(IndexPolicy):
    """Plays the largest sum of rewards above break-even: 2s - n, where they are +1 and -1.

    It takes no arguments.
    """

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        even = step.terms.break_even
        return 2 * (1 - even) * arm.successes - 2 * even * arm.failures


class EpsilonGreedy(EmpiricalMeans):
    """Plays any of the arms with probability `epsilon`, else the largest s / n.

    Args:
        epsilon: a probability. The greedy arm is among those drawn.
        initial: the mean to assume of an arm not yet pulled, in units of reward. By default those go first.
    """

    epsilon: Array = parameter(0.1, low=0, high=1)

    def exploration(self, step: Step) -> Array:
        return self.epsilon


class DecayingEpsilon(EmpiricalMeans):
    """Plays any of the K arms with probability min(1, c K / (t + 1)), else the largest s / n.

    Args:
        c: the weight of exploration, 0 or more.
        initial: the mean to assume of an arm not yet pulled, in units of reward. By default those go first.
    """

    c: Array = parameter(5.0, low=0)

    def exploration(self, step: Step) -> Array:
        return jnp.minimum(1, self.c * step.num_arms / (step.t + 1))


class ExploreThenCommit(IndexPolicy):
    """Plays each of the K arms `pulls` times, then for ever the one whose s / n was the largest.

    Args:
        pulls: of each arm; by default (horizon / K)^(2/3), to the nearest whole number.
    """

    pulls: Array | None = parameter(None, low=1, high=MAX_COUNT, whole=True)

    def _quota(self, step: Step) -> Array:
        quota = (
            jnp.maximum(jnp.rint((step.horizon / step.num_arms) ** (2 / 3)), 1)
            if self.pulls is None
            else self.pulls
        )
        return quota.astype(jnp.float32)

    def init_extra(self) -> float:
        """The mean of the arm's exploring pulls."""
        return -math.inf

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        mean = quotient(arm.successes + reward, arm.pulls + 1)
        return jnp.where(arm.pulls < self._quota(step), mean, arm.extra)

    def summarize(self, arms: ArmStatistics, step: Step) -> tuple[Array, Array]:
        return -peak(-arms.pulls) < self._quota(step), peak(arms.extra)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        exploring, best = step.summary
        # Among arms that tie, the one chosen has the most pulls from then on.
        return jnp.where(exploring, -arm.pulls, jnp.where(arm.extra == best, arm.pulls, -jnp.inf))


class Uniform(IndexPolicy):
    """Plays each of the K arms with probability 1 / K.

    It takes no arguments.
    """

    unpulled_first = False

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return jnp.zeros_like(arm.pulls)
