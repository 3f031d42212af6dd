"""Problems that are drawn anew for each episode."""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter, size
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs.base import Environment
from jaxbandits.envs.bernoulli import MAX_BUDGET, win_or_lose
from jaxbandits.envs.wrapper import EnvironmentWrapper
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up


class Shuffled(EnvironmentWrapper):
    """The arms of `env` in a new order in each episode, so that a policy cannot gain from their order.

    Args:
        env: any environment that shows policies no state. Results number the arms by their shuffled places.
    """

    def init(self, random: Random) -> tuple[Array, Any]:
        ranks = jax.vmap(lambda arm: random.child("order").child(arm).bits()[0])(jnp.arange(self.num_arms))
        return jnp.argsort(ranks), self.env.init(random)

    def step(self, state: tuple[Array, Any], arm: Array, random: Random) -> tuple[Any, Array]:
        order, inner = state
        inner, reward = self.env.step(inner, look_up(order, arm), random)
        return (order, inner), reward

    def episode_means(self, state: tuple[Array, Any]) -> Array | None:
        means = self.env.episode_means(state[1])
        return None if means is None else means[state[0]]

    def episode_order(self, state: tuple[Array, Any]) -> Array:
        inner = self.env.episode_order(state[1])
        return state[0] if inner is None else inner[state[0]]

    def observe(self, state: tuple[Array, Any]) -> Any:
        if jax.tree.leaves(self.env.observe(state[1])):
            raise ValueError(f"{type(self.env).__name__} shows policies its state, so it cannot be shuffled")
        return ()

    def outcomes(self, state: tuple[Array, Any]) -> dict[str, Array]:
        return self.env.outcomes(state[1])


class _RandomChances(Environment):
    arms: int = size()
    low: Array = parameter(0.0, low=0, high=1)
    high: Array = parameter(1.0, low=0, high=1)
    a: Array = parameter(1.0, low=0, open_low=True)
    b: Array = parameter(1.0, low=0, open_low=True)

    reward_range: ClassVar[tuple[int, int]]
    binary: ClassVar[bool] = True

    def validate(self) -> None:
        super().validate()
        if not is_traced(self.low, self.high) and float(self.low) > float(self.high):
            raise ValueError(f"low must not exceed high, got {self.low:g} and {self.high:g}")

    @property
    def num_arms(self) -> int:
        return self.arms

    def init(self, random: Random) -> Array:
        draws = jax.vmap(lambda arm: random.child(arm).beta(self.a, self.b))(jnp.arange(self.arms))
        return self.low + (self.high - self.low) * draws

    def step(self, state: Array, arm: Array, random: Random) -> tuple[Array, Array]:
        return state, win_or_lose(state, arm, self.reward_range, random)

    def episode_means(self, state: Array) -> Array:
        low, high = self.reward_range
        return low + (high - low) * state


class RandomBernoulli(_RandomChances):
    """`Bernoulli` arms with p = low + (high - low) Beta(a, b), drawn for each arm of each episode.

    Args:
        arms: their number, K.
        low, high: the ends of the interval that holds p.
        a, b: the shapes of the Beta distribution on it; 1 and 1 make it uniform.
    """

    reward_range: ClassVar[tuple[int, int]] = (0, 1)
    break_even: ClassVar[float] = 0.5


class RandomGambler(_RandomChances):
    """`Gambler` arms with p = low + (high - low) Beta(a, b), drawn for each arm of each episode.

    Args:
        arms: their number, K.
        low, high: the ends of the interval that holds p.
        a, b: the shapes of the Beta distribution on it; 1 and 1 make it uniform.
        budget: the whole number that an episode starts with.
    """

    _: dataclasses.KW_ONLY
    budget: Array = parameter(low=1, high=MAX_BUDGET, whole=True)

    reward_range: ClassVar[tuple[int, int]] = (-1, 1)

    @property
    def initial_budget(self) -> Array:
        return self.budget
