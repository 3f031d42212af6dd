"""What the engine asks of an environment."""

import abc
from typing import Any, ClassVar, Self

import equinox as eqx
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.labels import Names, check_names, in_order, labels_of
from jaxbandits.envs.distributions import Distributions
from jaxbandits.numerics import Random


class Environment(Parameterized):
    """K arms, written for one episode; the engine batches them. A subclass gives `num_arms` and `step`.

    Attributes:
        reward_range: the least and the greatest reward. Policies see rewards rescaled from it to [0, 1];
            with None, as they are. Where it follows from data, make it a property that returns two arrays.
        binary: whether each reward is an end of the range, and an integer. Sums are then exact counts.
        break_even: the mean reward that divides positive arms from negative ones.
    """

    reward_range: ClassVar[tuple[float, float] | None] = None
    binary: ClassVar[bool] = False
    break_even: ClassVar[float] = 0.0

    @property
    @abc.abstractmethod
    def num_arms(self) -> int:
        """The number of arms, K."""

    @property
    def arm_names(self) -> Names | None:
        """A name for each arm, for tables, plots and errors. With None, they go by their numbers."""
        return None

    @property
    def initial_budget(self) -> Array | None:
        """The budget before the first round, in units of reward. None means that there is no ruin."""
        return None

    def prepare(self) -> Self:
        """The environment to run. Each run calls it, so work out here what follows from the fields."""
        return self

    def init(self, random: Random) -> Any:
        """The state at the start of an episode: any tree of arrays."""
        return ()

    @abc.abstractmethod
    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        """Pull `arm`, an int32 from 0 to K - 1. Returns the next state, and the reward as one number."""

    @property
    def means(self) -> Array | None:
        """Each arm's mean reward, shape [K], if it is the same in every episode and round."""
        return None

    def episode_means(self, state: Any) -> Array | None:
        """Each arm's mean reward for a pull from `state`, shape [K]. With None, regrets are undefined."""
        return self.means

    def episode_order(self, state: Any) -> Array | None:
        """Shape [K]: which of a wrapped environment's arms is at each place, if they are shuffled."""
        return None

    @property
    def noise(self) -> Array | None:
        """The standard deviation of a reward, which sizes the bonuses of policies where there is no range.

        With None, the engine measures it on first pulls.
        """
        return None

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


class NamedArms(Environment):
    """An environment whose arms take their names from `names`, or from a dictionary or a series."""

    names: Names | None = eqx.field(default=None, static=True, kw_only=True)

    def _align(self, *fields: str) -> None:
        """While it is being built: put labelled fields in one order, and keep the labels as names."""
        labels = (labels_of(getattr(self, field)) for field in fields)
        names = next(filter(None, labels), None) if self.names is None else self.names
        self.names = check_names("names", names, None)
        for field in fields:
            setattr(self, field, in_order(field, getattr(self, field), self.names))

    def validate(self) -> None:
        super().validate()
        check_names("names", self.names, self.num_arms)

    @property
    def arm_names(self) -> Names | None:
        return self.names

    def prepare(self) -> Self:
        return self.having(names=None)  # so that new names compile nothing
