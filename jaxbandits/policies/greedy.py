"""Policies that trust what they have seen."""

from jax import Array

from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter


class EmpiricalMeans(IndexPolicy):
    """Plays the largest s / n."""

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean


class EmpiricalSum(IndexPolicy):
    """Plays the largest 2s - n, the sum of the +1 and -1 rewards."""

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.successes - arm.failures


class EpsilonGreedy(EmpiricalMeans):
    """Plays any of the arms with probability `epsilon`, else the largest s / n."""

    epsilon: Array = parameter(0.1, low=0, high=1)

    def exploration(self, step: Step) -> Array:
        return self.epsilon
