"""Arms with normal rewards."""

from typing import Any

import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.envs.base import Environment
from jaxbandits.envs.distributions import Normal
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up


class Gaussian(Environment):
    """Arm i pays N(mu[i], sigma[i]^2). `sigma` is one number, or one for each arm. There is no ruin."""

    mu: Array = parameter(ndim=(1,))
    sigma: Array = parameter(1.0, low=0, ndim=(0, 1))

    def validate(self) -> None:
        super().validate()
        if self.sigma.shape not in ((), self.mu.shape):
            raise ValueError(f"sigma has {self.sigma.size} entries for {self.num_arms} arms")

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
    def distributions(self) -> Normal:
        return Normal(np.asarray(self.mu), np.full(self.num_arms, np.asarray(self.sigma)))
