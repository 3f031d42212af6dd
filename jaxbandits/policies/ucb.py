"""Upper confidence bounds on the mean, and their relative IMED."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics import kl_upper_bound
from jaxbandits.numerics.folds import peak
from jaxbandits.numerics.random import BELOW_ONE
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step


class UCB1(IndexPolicy):
    """Plays the largest s/n + sqrt(alpha ln t / n).

    Args:
        alpha: the weight of exploration, 0 or more. On unbounded rewards the bonus is also scaled by their
            noise.
    """

    alpha: Array = parameter(2.0, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean + step.terms.scale * jnp.sqrt(self.alpha * step.log_t / arm.pulls)


class KLUCB(IndexPolicy):
    """Plays the largest q with n kl(s/n, q) <= ln t + c ln max(ln t, 1).

    Args:
        c: the weight of the second term, 0 or more.
    """

    c: Array = parameter(0.0, low=0)

    needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = step.log_t + self.c * jnp.log(jnp.maximum(step.log_t, 1))
        return kl_upper_bound(arm.mean, level / arm.pulls)


class MOSS(IndexPolicy):
    """Plays the largest s/n + sqrt(alpha max(ln(horizon / (K n)), 0) / n), on K arms.

    It is the variant that knows the horizon, SMPyBandits' MOSSH.

    Args:
        alpha: the weight of exploration, 0 or more. On unbounded rewards the bonus is also scaled by their
            noise.
    """

    alpha: Array = parameter(1.0, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        level = jnp.log(jnp.maximum(step.horizon / (step.num_arms * arm.pulls), 1))
        return arm.mean + step.terms.scale * jnp.sqrt(self.alpha) * jnp.sqrt(level / arm.pulls)


class IMED(IndexPolicy):
    """Plays the least n kl(s/n, the best s/n) + ln n, where kl is the divergence of Bernoulli arms.

    It takes no arguments.
    """

    needs_bounded_rewards = True

    def summarize(self, arms: ArmStatistics, step: Step) -> Array:
        return peak(arms.mean)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        best, gap = step.summary, step.summary - arm.mean
        # In the gap, so that the divergence between close means survives float32.
        wins = arm.successes * jnp.log1p(-jnp.minimum(gap / best, BELOW_ONE))
        losses = arm.failures * jnp.log1p(gap / jnp.maximum(1 - best, 0))
        # Means within two last bits are equal: an inexact division may have parted them.
        return -jnp.where(gap > 2**-22 * best, wins + losses, 0) - jnp.log(arm.pulls)
