"""The base of environments that change one thing about another."""

from typing import Any, Self

from jax import Array

from jaxbandits.core.fields import check_depth
from jaxbandits.envs.base import Environment
from jaxbandits.numerics import Random


class EnvironmentWrapper(Environment):
    """Behaves as `env` wherever a subclass does not say otherwise, but has no names or distributions."""

    env: Environment

    def validate(self) -> None:
        if not isinstance(self.env, Environment):
            raise ValueError(f"{type(self).__name__}'s env must be an Environment, got {self.env!r}")
        check_depth(self, "env")
        super().validate()

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.env.reward_range

    @property
    def binary(self) -> bool:  # type: ignore[override]
        return self.env.binary

    @property
    def break_even(self) -> float:  # type: ignore[override]
        return self.env.break_even

    @property
    def num_arms(self) -> int:
        return self.env.num_arms

    @property
    def initial_budget(self) -> Array | None:
        return self.env.initial_budget

    @property
    def means(self) -> Array | None:
        return self.env.means

    @property
    def support(self) -> Any:
        return self.env.support

    @property
    def noise(self) -> Array | None:
        return self.env.noise

    def prepare(self) -> Self:
        return self.having(env=self.env.prepare())

    def init(self, random: Random) -> Any:
        return self.env.init(random)

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        return self.env.step(state, arm, random)

    def episode_means(self, state: Any) -> Array | None:
        return self.env.episode_means(state)

    def episode_order(self, state: Any) -> Array | None:
        return self.env.episode_order(state)

    def observe(self, state: Any) -> Any:
        return self.env.observe(state)

    def outcomes(self, state: Any) -> dict[str, Array]:
        return self.env.outcomes(state)
