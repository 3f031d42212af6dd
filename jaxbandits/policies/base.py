"""What the engine asks of a policy, and what it tells one."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.envs import Environment
from jaxbandits.numerics import Random


class Terms(NamedTuple):
    """What a policy is told of the environment. A reward seen as x pays `low + span * x`."""

    initial_budget: Any = 0.0
    low: Any = 0.0
    span: Any = 1.0
    break_even: Any = 0.5  #: the mean reward, as a policy sees it, above which an arm is positive
    sigma: Any = 0.5  #: the scale of noise to assume, as a policy sees it: half the range, or else 1
    binary: bool = False  #: whether every reward is seen as 0 or 1

    @classmethod
    def of(cls, env: Environment) -> "Terms":
        scale = cls(sigma=1.0) if env.reward_range is None else cls.for_range(*env.reward_range)
        budget = jnp.asarray(0 if env.initial_budget is None else env.initial_budget, jnp.float32)
        return scale._replace(initial_budget=budget, break_even=scale.seen(env.break_even), binary=env.binary)

    @classmethod
    def for_range(cls, low: Any, high: Any) -> "Terms":
        """Where the range is a single value, rewards are seen as 0."""
        return cls(low=low, span=high - low + (high == low))

    def seen(self, reward: Any) -> Any:
        """A reward, or a mean of rewards, as a policy sees it."""
        return (reward - self.low) / self.span


class Step(NamedTuple):
    """What a policy knows at the start of a round."""

    round: Array  #: completed pulls, int32
    horizon: Array  #: float32
    num_arms: int
    budget: Array  #: float32; where there is no ruin, the rewards so far
    random: Random  #: this round's numbers; inside `score`, this arm's own
    observation: Any = ()  #: from `Environment.observe`
    summary: Any = ()  #: from `IndexPolicy.summarize`
    memory: Any = ()  #: from `IndexPolicy.init_memory`
    terms: Terms = Terms()

    @property
    def t(self) -> Array:
        """Completed pulls, as a float."""
        return self.round.astype(jnp.float32)

    @property
    def log_t(self) -> Array:
        """ln t, and 0 before the first pull."""
        return jnp.log(jnp.maximum(self.t, 1))

    @property
    def log_budget(self) -> Array:
        """ln b, and 0 for a budget below 1."""
        return jnp.log(jnp.maximum(self.budget, 1))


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
    #: Set this where the formula assumes that each reward is a win or a loss.
    needs_binary_rewards: ClassVar[bool] = False
    #: Set this where the formula assumes that each reward moves the budget by +1 or -1.
    needs_unit_stakes: ClassVar[bool] = False
    #: Set this where the formula reads the budget as a distance from ruin.
    needs_budget: ClassVar[bool] = False

    def prepare(self, env: Environment, horizon: int) -> "BasePolicy":
        """The policy to run on `env`. Raises ValueError if it cannot serve it."""
        name, env_name = type(self).__name__, type(env).__name__
        if self.needs_bounded_rewards and env.reward_range is None:
            raise ValueError(f"{name} needs bounded rewards, and {env_name} declares no range")
        if self.needs_binary_rewards and not env.binary:
            raise ValueError(
                f"{name} needs arms that either win or lose, and those of {env_name} pay otherwise"
            )
        if self.needs_budget and env.initial_budget is None:
            raise ValueError(f"{name} weighs a budget against ruin, and {env_name} has no budget")
        if self.needs_unit_stakes and not (env.binary and env.reward_range == (-1, 1)):
            raise ValueError(f"{name} needs arms that pay +1 or -1, and those of {env_name} pay otherwise")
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
    #: Play each arm with a probability in proportion to exp(score), in place of the largest.
    softmax: ClassVar[bool] = False

    @abc.abstractmethod
    def score(self, arm: ArmStatistics, step: Step) -> Array:
        """One arm's score. Every argument and the result are scalars."""

    def index(self, arm: ArmStatistics, step: Step) -> Array:
        """`score`, after `unpulled_first` has had its say."""
        seen = arm._replace(pulls=jnp.maximum(arm.pulls, 1)) if self.unpulled_first else arm
        score = jnp.asarray(self.score(seen, step), jnp.float32)
        if score.shape:
            raise ValueError(f"{type(self).__name__}.score must return a scalar, got shape {score.shape}")
        return jnp.where(arm.pulls == 0, jnp.inf, score) if self.unpulled_first else score

    def exploration(self, step: Step) -> Array | None:
        """The probability of ignoring the scores and playing any arm."""
        return None

    def summarize(self, arms: ArmStatistics, step: Step) -> Any:
        """Anything that depends on all arms, whose fields here have shape [K]. It becomes `step.summary`."""
        return ()

    def init_extra(self) -> Any:
        """Further statistics of an arm before its first pull. They become `arm.extra`."""
        return ()

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        """`arm.extra` after a pull that paid `reward`; `arm` is the record before it."""
        return arm.extra

    def init_memory(self) -> Any:
        """Statistics of the whole episode before its first round. They become `step.memory`."""
        return ()

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        """`step.memory` after `arm`, the record before the pull, paid `reward`."""
        return step.memory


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
        raise TypeError(f"call {type(self).__name__}.prepare for a policy that can select")


class Oracle(Policy):
    """A yardstick that is told the arms' means, and keeps to one arm."""

    @abc.abstractmethod
    def choose(self, means: Array) -> Array:
        """The arm for a whole episode."""

    def select(self, state: Array, step: Step) -> Array:
        return state
