"""What the engine asks of a policy, and what it tells one."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.envs import Environment
from jaxbandits.numerics import Random
from jaxbandits.validation import Parameterized


class Step(NamedTuple):
    """What a policy knows at the start of a round."""

    round: Array  #: completed pulls, int32
    horizon: Array  #: float32
    num_arms: int
    budget: Array  #: float32; where there is no ruin, the rewards so far
    random: Random  #: this round's numbers; inside `score`, this arm's own
    observation: Any = ()  #: from `Environment.observe`
    summary: Any = ()  #: from `IndexPolicy.summarize`

    @property
    def t(self) -> Array:
        """Completed pulls, as a float."""
        return self.round.astype(jnp.float32)

    @property
    def log_t(self) -> Array:
        """ln t, and 0 before the first pull."""
        return jnp.log(jnp.maximum(self.t, 1))


class ArmStatistics(NamedTuple):
    """One arm's record, in float32, with rewards rescaled to [0, 1]."""

    pulls: Array
    successes: Array  #: the sum of the rewards
    failures: Array  #: pulls less successes
    position: Array  #: the arm's number, int32
    extra: Any = ()  #: from `IndexPolicy.init_extra`

    @property
    def mean(self) -> Array:
        """The mean reward, and 0 before the first pull."""
        return self.successes / jnp.maximum(self.pulls, 1)


class BasePolicy(Parameterized):
    """What the two kinds of policy share. Subclass `IndexPolicy` or `Policy`."""

    #: Set this where the formula assumes rewards in [0, 1].
    needs_bounded_rewards: ClassVar[bool] = False

    def prepare(self, env: Environment) -> "BasePolicy":
        """The policy to run on `env`. Raises ValueError if it cannot serve it."""
        if self.needs_bounded_rewards and env.reward_range is None:
            raise ValueError(
                f"{type(self).__name__} needs bounded rewards, and {type(env).__name__} declares no range"
            )
        return self


class IndexPolicy(BasePolicy):
    """Plays the arm with the largest score, breaking ties uniformly at random.

    >>> class Optimist(IndexPolicy):
    ...     bonus: float = 1.0
    ...
    ...     def score(self, arm, step):
    ...         return arm.mean + self.bonus / arm.pulls
    """

    #: Play every arm once before comparing scores. `score` then never sees `pulls == 0`.
    unpulled_first: ClassVar[bool] = True

    @abc.abstractmethod
    def score(self, arm: ArmStatistics, step: Step) -> Array:
        """One arm's score. Every argument and the result are scalars."""

    def exploration(self, step: Step) -> Array | None:
        """The probability of ignoring the scores and playing any arm."""
        return None

    def summarize(self, arms: ArmStatistics, step: Step) -> Any:
        """Anything that depends on all arms, whose fields here have shape [K]. It becomes `step.summary`."""
        return ()

    def init_extra(self) -> Any:
        """Further statistics of an arm before its first pull. They become `arm.extra`."""
        return ()

    def update_extra(self, arm: ArmStatistics, reward: Array) -> Any:
        """`arm.extra` after a pull that paid `reward`; `arm` is the record before it."""
        return arm.extra


class Policy(BasePolicy):
    """Any other policy, written for one episode. Its state is a tree of arrays."""

    def init(self, step: Step) -> Any:
        """The state before the first round."""
        return ()

    @abc.abstractmethod
    def select(self, state: Any, step: Step) -> Array:
        """The arm to pull, an integer from 0 to K - 1."""

    def update(self, state: Any, arm: Array, reward: Array, step: Step) -> Any:
        """The state after `arm` paid `reward`, which is rescaled to [0, 1]."""
        return state


class Recipe(Policy):
    """Stands for a policy that `prepare` works out once the environment is known."""

    def select(self, state: Any, step: Step) -> Array:
        raise TypeError(f"call {type(self).__name__}.prepare(env) for a policy that can select")


class Oracle(Policy):
    """A yardstick that is told the arms' means, and keeps to one arm."""

    @abc.abstractmethod
    def choose(self, means: Array) -> Array:
        """The arm for a whole episode."""

    def select(self, state: Array, step: Step) -> Array:
        return state
