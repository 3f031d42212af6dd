"""Policies that keep to one arm, or to one rank among the arms."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import derived, parameter
from jaxbandits.core.ranges import MAX_COUNT, check_count
from jaxbandits.core.tracing import holds_users_code, is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step


class FixedArm(Policy):
    """Always plays one arm.

    Args:
        arm: its number, counted from 0.
    """

    arm: Array = parameter(low=0, high=MAX_COUNT, whole=True)

    def prepare(self, env: Environment, horizon: int) -> Policy:
        if not is_traced(self.arm):
            check_count("FixedArm's arm", self.arm, low=0, high=env.num_arms - 1)
        return self

    def select(self, state: Any, step: Step) -> Array:
        return self.arm


class RankedArm(Policy):
    """The arm furthest in `direction` among those whose mean lies on one `side` of break-even."""

    rule: Any = derived()  # the direction and the two bounds, as numbers

    direction: ClassVar[float] = 1.0
    side: ClassVar[str | None] = None
    needs_means = True

    def _rule(self, break_even: Any) -> tuple[Any, Any, Any]:
        low, high = (
            break_even if self.side == side else end
            for side, end in (("above", -math.inf), ("below", math.inf))
        )
        return self.direction, low, high

    def prepare(self, env: Environment, horizon: int) -> Policy:
        _, low, high = rule = self._rule(env.break_even)
        means = None if env.means is None or is_traced(env.means) else np.asarray(env.means)
        if means is not None and not ((low < means) & (means < high)).any():
            shown = np.array2string(means, precision=4, threshold=8, max_line_width=200)
            named = f" for {', '.join(env.arm_names[:8])}" if env.arm_names else ""
            raise ValueError(
                f"{type(self).__name__} needs an arm with a mean reward {self.side} {env.break_even:g}, "
                f"and the means are {shown}{named}"
            )
        # As one class with different numbers, the four built-in subclasses share a compiled program.
        return (self if holds_users_code(self) else RankedArm()).having(rule=rule)

    def init(self, step: Step) -> Array:
        direction, low, high = self.rule or self._rule(
            step.terms.low + step.terms.span * step.terms.break_even
        )
        eligible = (low < step.means) & (step.means < high)
        best = jnp.argmax(jnp.where(eligible, direction * step.means, -jnp.inf))
        return jnp.where(eligible.any(), best, -1)

    def select(self, state: Array, step: Step) -> Array:
        return self.init(step) if step.terms.means_move else state


class BestArm(RankedArm):
    """Plays the arm with the highest true mean, in each round anew where means move.

    It takes no arguments.
    """


class WorstArm(RankedArm):
    """Plays the arm with the lowest true mean, in each round anew where means move.

    It takes no arguments.
    """

    direction = -1.0


class WorstPositiveArm(RankedArm):
    """Plays the arm with the lowest true mean above break-even, which is p = 1/2 for wins and losses.

    It takes no arguments, and refuses an environment that has no such arm.
    """

    direction = -1.0
    side = "above"


class BestNegativeArm(RankedArm):
    """Plays the arm with the highest true mean below break-even, which is p = 1/2 for wins and losses.

    It takes no arguments, and refuses an environment that has no such arm.
    """

    side = "below"
