"""Arms that either win or lose."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.envs.base import NamedArms
from jaxbandits.envs.distributions import Atoms
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up

MAX_BUDGET = 10**9


def win_or_lose(p: Array, arm: Array, reward_range: tuple[int, int], random: Random) -> Array:
    low, high = reward_range
    return jnp.where(random.uniform() < look_up(p, arm), high, low)


class TwoOutcomes(NamedArms):
    """Arm i pays the top of the reward range with probability `p[i]`, else the bottom."""

    p: Array = parameter(low=0, high=1, ndim=(1,))

    reward_range: ClassVar[tuple[int, int]]
    binary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._align("p")

    @property
    def num_arms(self) -> int:
        return self.p.shape[0]

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        return state, win_or_lose(self.p, arm, self.reward_range, random)

    @property
    def means(self) -> Array:
        low, high = self.reward_range
        return low + (high - low) * self.p

    @property
    def distributions(self) -> Atoms:
        p = np.asarray(self.p, float)
        return Atoms.from_rows(self.reward_range, np.stack([1 - p, p], axis=1))


class Bernoulli(TwoOutcomes):
    """Arm i pays 1 with probability `p[i]`, else 0. There is no ruin.

    Args:
        p: [K], each in [0, 1]. A dictionary or a series also names the arms.
        names: [K], the arms' names.
    """

    reward_range: ClassVar[tuple[int, int]] = (0, 1)
    break_even: ClassVar[float] = 0.5


class Gambler(TwoOutcomes):
    """Arm i pays +1 with probability `p[i]`, else -1. An episode is ruined when its budget reaches 0.

    Args:
        p: [K], each in [0, 1]. A dictionary or a series also names the arms.
        budget: the whole number that an episode starts with, from 1 to 10^9.
        names: [K], the arms' names.
    """

    budget: Array = parameter(low=1, high=MAX_BUDGET, whole=True)

    reward_range: ClassVar[tuple[int, int]] = (-1, 1)

    @property
    def initial_budget(self) -> Array:
        return self.budget
