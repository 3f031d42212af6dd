"""Policies that draw an arm with a probability that is smooth in their hyperparameters."""

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.folds import peak, total
from jaxbandits.numerics.total import Total
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step
from jaxbandits.policies.wrapper import PolicyWrapper


class Boltzmann(IndexPolicy):
    """Plays an arm with probability in proportion to exp(s/n / temperature).

    Args:
        temperature: above 0, in units of the rewards' range, or else of their noise.
    """

    temperature: Array = parameter(0.1, low=0, open_low=True)

    softmax = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean / (self.temperature * step.terms.scale)


class Softmax(PolicyWrapper):
    """Plays an arm with probability in proportion to exp(index / temperature), for any index policy.

    Args:
        policy: an index policy.
        temperature: above 0, in units of the rewards' range, or else of their noise.
    """

    temperature: Array = parameter(0.05, low=0, open_low=True)

    softmax = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        index = super().score(arm, step)
        temperature = self.temperature * step.terms.scale
        # Dividing an infinite index would give the temperature a NaN derivative.
        return jnp.where(jnp.isinf(index), index, jnp.where(jnp.isinf(index), 0, index) / temperature)


class SoftElim(IndexPolicy):
    """Plays an arm with probability in proportion to exp(-2 n (best mean - s/n)^2 / width^2).

    From Boutilier et al., Differentiable Meta-Learning of Bandit Policies (2020).

    Args:
        width: above 0, in units of the rewards' range, or else of their noise.
    """

    width: Array = parameter(1.0, low=0, open_low=True)

    softmax = True

    def summarize(self, arms: ArmStatistics, step: Step) -> Array:
        return peak(arms.mean)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return -2 * arm.pulls * ((step.summary - arm.mean) / step.terms.scale) ** 2 * self.width**-2


class Exp3(IndexPolicy):
    """Plays any of the K arms with probability `gamma`, else one in proportion to exp(gamma S / K).

    S sums an arm's rewards, each divided by the probability with which the arm was played.

    Args:
        gamma: a probability above 0.
    """

    gamma: Array = parameter(0.1, low=0, high=1, open_low=True)

    softmax = True
    unpulled_first = False
    needs_bounded_rewards = True

    def init_extra(self) -> Total:
        return Total.starting_at(jnp.float32(0))

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return self.gamma / step.num_arms * arm.extra.value

    def exploration(self, step: Step) -> Array:
        return self.gamma

    def summarize(self, arms: ArmStatistics, step: Step) -> tuple[Array, Array]:
        scores = self.score(arms, step)
        best = peak(lax.stop_gradient(scores))
        return best, total(jnp.exp(scores - best))

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Total:
        best, weights = step.summary
        share = jnp.exp(self.score(arm, step) - best) / weights
        return arm.extra.add(reward / (self.gamma / step.num_arms + (1 - self.gamma) * share), where=True)
