"""Policies that keep to one arm."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.core.ranges import MAX_COUNT, check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Oracle, Policy, Recipe, Step


class FixedArm(Policy):
    """Always plays `arm`, counted from 0."""

    arm: Array = parameter(low=0, high=MAX_COUNT, whole=True)

    def prepare(self, env: Environment, horizon: int) -> Policy:
        if not is_traced(self.arm):
            check_count("FixedArm's arm", self.arm, low=0, high=env.num_arms - 1)
        return self

    def select(self, state: Any, step: Step) -> Array:
        return self.arm


class _Extreme(Oracle):
    """The arm furthest in `direction` among those with a mean strictly between two bounds."""

    direction: float
    low: float
    high: float

    def choose(self, means: Array) -> Array:
        eligible = (self.low < means) & (means < self.high)
        best = jnp.argmax(jnp.where(eligible, self.direction * means, -jnp.inf))
        return jnp.where(eligible.any(), best, -1)


class _RankedArm(Recipe):
    """Becomes an `_Extreme`, so that the four subclasses share one compiled program."""

    direction: ClassVar[float]
    side: ClassVar[str | None] = None

    def prepare(self, env: Environment, horizon: int) -> Policy:
        name = type(self).__name__
        low = env.break_even if self.side == "above" else -math.inf
        high = env.break_even if self.side == "below" else math.inf
        means = None if env.means is None or is_traced(env.means) else np.asarray(env.means)
        if means is not None and not ((low < means) & (means < high)).any():
            raise ValueError(
                f"{name} needs an arm with a mean reward {self.side} {env.break_even:g}, "
                f"and the means are {np.array2string(means, precision=4, threshold=8, max_line_width=200)}"
            )
        return _Extreme(self.direction, low, high)


class BestArm(_RankedArm):
    """Always plays the arm with the highest mean."""

    direction = 1.0


class WorstArm(_RankedArm):
    """Always plays the arm with the lowest mean."""

    direction = -1.0


class WorstPositiveArm(_RankedArm):
    """Always plays the arm with the lowest p above 1/2."""

    direction = -1.0
    side = "above"


class BestNegativeArm(_RankedArm):
    """Always plays the arm with the highest p below 1/2."""

    direction = 1.0
    side = "below"
