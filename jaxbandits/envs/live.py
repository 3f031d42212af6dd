"""Arms in the world outside, as an agent's user declares them."""

import dataclasses
import reprlib
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter, size
from jaxbandits.core.guards import first_state
from jaxbandits.core.labels import check_names
from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.envs.base import NamedArms
from jaxbandits.numerics import Random


class LiveArms(NamedArms):
    """It tells a policy what rewards can be. The rewards themselves come from the user."""

    _: dataclasses.KW_ONLY
    arms: int = size()
    values: tuple[float, ...] | None = eqx.field(static=True)
    ends: tuple[float, float] | None = eqx.field(static=True)
    even: float = eqx.field(static=True)
    sigma: Array = parameter(low=0, open_low=True)
    budget: Any
    observation: Any

    @classmethod
    def of(
        cls, arms: Any, values: Any, ends: Any, noise: Any, budget: Any, even: Any, observation: Any
    ) -> "LiveArms":
        """From the arguments of `Agent`."""
        if sum(each is not None for each in (values, ends, noise)) > 1:
            raise ValueError("give only one of values, reward_range and noise")
        if values is not None:
            values = tuple(
                np.unique(Range(ndim=(1,), booleans=True).check("values", values).astype(float)).tolist()
            )
            ends = values[0], values[-1]
        elif ends is not None:
            ends = tuple(Range(ndim=(1,)).check("reward_range", ends).astype(float).tolist())
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise ValueError(f"reward_range must be the least and the greatest reward, got {ends}")
        if budget is not None:
            checked = Range(0, open_low=True).check("budget", budget)
            whole = not is_traced(checked) and bool(checked % 1 == 0 and checked < 10**9)
            budget = Range(0, open_low=True, whole=whole).coerce("budget", budget)
        names = check_names("arms", arms, None) if np.iterable(arms) else None
        even = (values == (0, 1)) / 2 if even is None else float(Range().check("break_even", even))
        noise = 1.0 if noise is None else Range(0, open_low=True).check("noise", noise)
        return cls(
            arms=arms if names is None else len(names),
            values=values,
            ends=ends,
            even=even,
            sigma=noise,
            budget=budget,
            observation=first_state(observation),
            names=names,
        )

    @property
    def num_arms(self) -> int:
        return self.arms

    @property
    def reward_range(self) -> tuple[float, float] | None:  # type: ignore[override]
        return self.ends

    @property
    def binary(self) -> bool:  # type: ignore[override]
        return self.values in ((0, 1), (-1, 1))

    @property
    def break_even(self) -> float:  # type: ignore[override]
        return self.even

    @property
    def initial_budget(self) -> Array | None:
        return self.budget

    @property
    def noise(self) -> Array:
        return self.sigma

    @property
    def support(self) -> Any:
        return self.values

    def observe(self, state: Any) -> Any:
        return self.observation

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        """A reward of the right type, with which a policy can be traced."""
        return state, jnp.float32(0)

    def checked(self, arms: Any, rewards: Any, *, ndim: int) -> tuple[Any, Any]:
        """Arms by number, and their rewards in float32. Traced values are checked when they are computed."""
        if not is_traced(arms) and np.asarray(arms).dtype.kind in "UOT":
            arms = self._numbers(np.asarray(arms))
        arms = Range(0, self.arms - 1, whole=True, ndim=(ndim,)).check("arm", arms)
        rewards = Range(ndim=(ndim,), booleans=True).check("reward", rewards).astype(np.float32)
        if arms.shape != rewards.shape:
            raise ValueError(f"there are {len(arms)} arms for {len(rewards)} rewards")

        xp = array_module(rewards)
        low, high = np.array(self.ends or (-np.inf, np.inf), np.float32)
        valid = xp.isfinite(rewards) & (rewards >= low) & (rewards <= high)
        allowed = f"from {low:g} to {high:g}" if self.ends else "finite"
        if self.values is not None:
            valid, allowed = (
                xp.isin(rewards, np.array(self.values, np.float32)),
                f"one of {reprlib.repr(self.values)}",
            )
        if is_traced(rewards):
            rewards = eqx.error_if(rewards, ~valid, f"a reward must be {allowed}")
        elif not valid.all():
            row = f" in row {valid.argmin() + 1}" * ndim
            raise ValueError(f"a reward must be {allowed}, got {rewards.flat[valid.argmin()]:g}{row}")
        if is_traced(arms):
            invalid = (arms < 0) | (arms >= self.arms) | (arms % 1 != 0)
            arms = eqx.error_if(arms, invalid, f"an arm must be a whole number from 0 to {self.arms - 1}")
        return arms.astype(np.int32), rewards

    def _numbers(self, names: np.ndarray) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.names or ())}
        for unknown in {str(name) for name in names.flat} - numbers.keys():
            known = reprlib.repr(self.names) if self.names else f"the numbers 0 to {self.arms - 1}"
            raise ValueError(f"an arm must be one of {known}, got {unknown!r}")
        return np.reshape([numbers[str(name)] for name in names.flat], names.shape)
