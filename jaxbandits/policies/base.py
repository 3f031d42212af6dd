"""The contract of every policy."""

import abc
from typing import Any, ClassVar

import numpy as np
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies.step import Step


class Policy(Parameterized):
    """A way to choose arms, as three pure functions for one episode: `init`, `select` and `update`.

    Its state is any tree of arrays, and keeps the shapes and types that it starts with. A subclass must give
    `select`; for one that scores each arm, `IndexPolicy` is shorter.

    Attributes:
        needs_bounded_rewards: set it where the formula assumes rewards in [0, 1].
        needs_binary_rewards: where it assumes that each reward is a win or a loss.
        needs_unit_stakes: where it assumes that each reward moves the budget by +1 or -1.
        needs_budget: where it reads the budget as a distance from ruin.
        needs_means: for a yardstick that is told the arms' true means, as `step.means`.
    """

    needs_bounded_rewards: ClassVar[bool] = False
    needs_binary_rewards: ClassVar[bool] = False
    needs_unit_stakes: ClassVar[bool] = False
    needs_budget: ClassVar[bool] = False
    needs_means: ClassVar[bool] = False

    def prepare(self, env: Environment, horizon: int) -> "Policy":
        """The policy to run on `env` for `horizon` rounds. Raises ValueError if it cannot serve it."""
        name, env_name = type(self).__name__, type(env).__name__
        if self.needs_bounded_rewards and env.reward_range is None:
            raise ValueError(f"{name} needs bounded rewards, and {env_name} declares no range")
        if self.needs_binary_rewards and not _wins_or_loses(env):
            raise ValueError(
                f"{name} needs arms that either win or lose, and those of {env_name} pay otherwise"
            )
        if self.needs_budget and env.initial_budget is None:
            raise ValueError(f"{name} weighs a budget against ruin, and {env_name} has no budget")
        if self.needs_unit_stakes and not (
            _wins_or_loses(env) and (is_traced(env.reward_range) or np.array_equal(env.reward_range, (-1, 1)))  # type: ignore[arg-type]
        ):
            raise ValueError(f"{name} needs arms that pay +1 or -1, and those of {env_name} pay otherwise")
        return self

    def init(self, step: Step) -> Any:
        """The state before the first round."""
        return ()

    @abc.abstractmethod
    def select(self, state: Any, step: Step) -> Array:
        """The arm to pull, an integer from 0 to K - 1."""

    def update(self, state: Any, arm: Array, reward: Array, step: Step) -> Any:
        """The state after `arm` paid `reward`, a float32, rescaled to [0, 1] where there is a range."""
        return state

    def chances(self, state: Any, step: Step) -> Array | None:
        """The probability with which `select` gives each arm, shape [K], or None where it is not known."""
        return None


BasePolicy = Policy


def _wins_or_loses(env: Environment) -> bool:
    """As far as can be known: traced values are taken on trust."""
    if env.binary or env.support is None or env.reward_range is None:
        return env.binary
    if is_traced(env.support, env.reward_range):
        return True
    return bool(np.isin(np.asarray(env.support, np.float32), np.asarray(env.reward_range, np.float32)).all())
