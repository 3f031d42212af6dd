"""Arms with normal rewards."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter, size
from jaxbandits.core.ranges import Range, check_resolved
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs.base import Environment, NamedArms
from jaxbandits.envs.distributions import Normal
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up


class Gaussian(NamedArms):
    """Arm i pays N(mu[i], sigma[i]^2). There is no ruin.

    Args:
        mu: [K], the means, in units of reward. A dictionary or a series also names the arms.
        sigma: the standard deviation: one number, or one for each arm. The largest sizes policies' bonuses.
        names: [K], the arms' names.
    """

    mu: Array = parameter(ndim=(1,))
    sigma: Array = parameter(1.0, low=0, ndim=(0, 1))

    def __post_init__(self) -> None:
        self._align("mu", "sigma")
        self._check_resolved()  # before float32 has merged anything

    def validate(self) -> None:
        super().validate()
        if self.sigma.shape not in ((), self.mu.shape):
            raise ValueError(f"sigma has {self.sigma.size} entries for {self.num_arms} arms")
        self._check_resolved()

    def _check_resolved(self) -> None:
        if not is_traced(self.mu, self.sigma):
            sigma = Range(low=0, ndim=(0, 1)).check("sigma", self.sigma)
            check_resolved("mu", Range(ndim=(1,)).check("mu", self.mu), sigma.max())

    @property
    def num_arms(self) -> int:
        return self.mu.shape[0]

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        sigma = look_up(self.sigma, arm) if self.sigma.ndim else self.sigma
        return state, look_up(self.mu, arm) + sigma * random.normal()

    @property
    def means(self) -> Array:
        return self.mu

    @property
    def noise(self) -> Array:
        return jnp.where(self.sigma.max() > 0, self.sigma.max(), jnp.ptp(self.mu))

    @property
    def distributions(self) -> Normal:
        return Normal(np.asarray(self.mu), np.full(self.num_arms, np.asarray(self.sigma)))


class RandomGaussian(Environment):
    """`Gaussian` arms whose means are drawn from N(mean, spread^2), for each arm of each episode.

    Args:
        arms: their number, K.
        mean, spread: the mean and the standard deviation of the arms' means, in units of reward.
        sigma: the standard deviation of a reward about its arm's mean.
    """

    arms: int = size()
    mean: Array = parameter(0.0)
    spread: Array = parameter(1.0, low=0)
    sigma: Array = parameter(1.0, low=0)

    def validate(self) -> None:
        super().validate()
        if not is_traced(self):
            check_resolved("mean", float(self.mean) + np.array([0, self.spread], float), float(self.sigma))

    @property
    def num_arms(self) -> int:
        return self.arms

    def init(self, random: Random) -> Array:
        return self.mean + self.spread * jax.vmap(lambda arm: random.child(arm).normal())(
            jnp.arange(self.arms)
        )

    def step(self, state: Array, arm: Array, random: Random) -> tuple[Array, Array]:
        return state, look_up(state, arm) + self.sigma * random.normal()

    def episode_means(self, state: Array) -> Array:
        return state

    @property
    def noise(self) -> Array:
        return jnp.where(self.sigma > 0, self.sigma, self.spread)
