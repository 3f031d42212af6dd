"""What a policy is told in each round."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.envs import Environment
from jaxbandits.envs.probing import noise_of
from jaxbandits.numerics import Random


class Terms(NamedTuple):
    """What a policy is told of the environment. A reward seen as x pays `low + span * x`.

    Attributes:
        initial_budget: in units of reward; 0 where there is no ruin.
        low, span: the least reward and the width of the range; 0 and 1 where there is no range.
        break_even: the mean reward, as seen, above which an arm is positive.
        sigma: the standard deviation of rewards to assume, as seen: half the range, or else their noise.
        binary: whether every reward is seen as 0 or 1, and summed as an integer.
        scale: what to multiply a bonus by that suits rewards in [0, 1]: 1, or without a range their noise.
        means_move: whether the arms' means can change within an episode.
    """

    initial_budget: Any = 0.0
    low: Any = 0.0
    span: Any = 1.0
    break_even: Any = 0.5
    sigma: Any = 0.5
    binary: bool = False
    scale: Any = 1.0
    means_move: bool = False

    @classmethod
    def of(cls, env: Environment) -> "Terms":
        """Those of an environment."""
        if env.reward_range is None:
            noise = noise_of(env)
            terms = cls(sigma=noise, scale=noise)
        else:
            terms = cls.for_range(*env.reward_range)
        budget = jnp.asarray(0 if env.initial_budget is None else env.initial_budget, jnp.float32)
        return terms._replace(initial_budget=budget, break_even=terms.seen(env.break_even), binary=env.binary)

    @classmethod
    def for_range(cls, low: Any, high: Any) -> "Terms":
        """Those of rewards from `low` to `high`. Where the two are equal, rewards are seen as 0."""
        return cls(low=low, span=high - low + (high == low))

    def seen(self, reward: Any) -> Any:
        """A reward, or a mean of rewards, as a policy sees it."""
        return (reward - self.low) / self.span


class Step(NamedTuple):
    """What a policy knows at the start of a round. Arrays are scalars unless a shape is given.

    Attributes:
        round: completed pulls, int32.
        horizon: the episode's number of rounds, float32.
        num_arms: K, a Python integer.
        budget: in units of reward, float32. Where there is no ruin, the sum of the rewards so far.
        random: this round's random numbers; inside `score`, this arm's own.
        observation: from `Environment.observe`.
        summary: from `IndexPolicy.summarize`.
        memory: from `IndexPolicy.init_memory` and `update_memory`.
        terms: the units of the rewards.
        uniform: in `select`, a draw from [0, 1) for choosing among arms, which costs nothing extra.
        means: [K], the arms' true means, for a policy that `needs_means`.
        order: [K], for such a policy, in `select`: from `Environment.episode_order`.
    """

    round: Array
    horizon: Array
    num_arms: int
    budget: Array
    random: Random
    observation: Any = ()
    summary: Any = ()
    memory: Any = ()
    terms: Terms = Terms()
    uniform: Any = None
    means: Any = None
    order: Any = None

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
