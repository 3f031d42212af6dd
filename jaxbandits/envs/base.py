"""What the engine asks of an environment."""

import abc
from typing import Any, ClassVar

from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.envs.distributions import Distributions
from jaxbandits.numerics import Random


class Environment(Parameterized):
    """Arms for one episode; the engine batches them. A subclass gives `num_arms` and `step`."""

    #: The least and greatest reward. Policies see rewards rescaled from it to [0, 1]; with None, as they are.
    #: Where the range follows from data, make it a property that returns two arrays.
    reward_range: ClassVar[tuple[float, float] | None] = None
    #: Whether each reward is an end of the range, and an integer. Sums are then kept as exact counts.
    binary: ClassVar[bool] = False
    #: The mean reward that divides positive arms from negative ones.
    break_even: ClassVar[float] = 0.0

    @property
    @abc.abstractmethod
    def num_arms(self) -> int:
        """The number of arms, K."""

    @property
    def initial_budget(self) -> Array | None:
        """The budget before the first round. None means that there is no ruin."""
        return None

    def init(self, random: Random) -> Any:
        """The state at the start of an episode: any tree of arrays."""
        return ()

    @abc.abstractmethod
    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        """Pull `arm`; return the next state and the reward."""

    @property
    def means(self) -> Array | None:
        """Each arm's mean reward, shape [K], if all episodes share these values."""
        return None

    def episode_means(self, state: Any) -> Array | None:
        """Each arm's mean reward in the episode with this state. With None, regrets are undefined."""
        return self.means

    @property
    def support(self) -> Any:
        """Every reward that any arm can pay, if they are finitely many. Repeats and order do not matter."""
        return self.reward_range if self.binary else None

    @property
    def distributions(self) -> Distributions | None:
        """Each arm's distribution, if it is fixed. With None, mean-variance and CVaR regret are undefined."""
        return None

    def observe(self, state: Any) -> Any:
        """The part of the state that policies see, as `step.observation`."""
        return ()

    def outcomes(self, state: Any) -> dict[str, Array]:
        """Further numbers to report for an episode that ends in `state`."""
        return {}
