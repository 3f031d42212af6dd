"""Markov arms as an environment."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs.base import Environment
from jaxbandits.markov import Bandit
from jaxbandits.numerics import Random
from jaxbandits.numerics.random import draw_thresholds
from jaxbandits.numerics.total import Total


class Position(NamedTuple):
    """What a policy sees of a Markov bandit."""

    states: Array  #: [K]
    last: Array  #: the arm last played; K before the first play
    entered: Array  #: [K], whether each arm has been played


class _State(NamedTuple):
    position: Position
    clock: Total  # steps gone by, delays included
    cost: Total
    switches: Array


def stack_padded(arrays: Sequence[Array], fill: float) -> Array:
    """Arrays for arms of unequal sizes, as one."""
    size = max(len(array) for array in arrays)
    return jnp.stack([jnp.pad(array, (0, size - len(array)), constant_values=fill) for array in arrays])


class Markov(Environment):
    """A `markov.Bandit`, started in the states `start` (by default, each arm's first).

    A round is one move of an arm, with any fees and delay before it. Its reward is minus the cost and
    fees, undiscounted. Episodes report the outcomes `discounted_cost` and `switches`.
    """

    bandit: Bandit
    start: Array
    thresholds: Array  # [K, n, n]
    costs: Array  # [K, n, n]

    def __init__(self, bandit: Bandit, start: Sequence[int] | Array | None = None) -> None:
        if not isinstance(bandit, Bandit):
            raise ValueError(f"bandit must be a jb.markov.Bandit, got {bandit!r}")
        self.bandit = bandit
        self.start = Range(0, whole=True, ndim=(1,)).coerce(
            "start", [0] * len(bandit.arms) if start is None else start
        )
        self.costs = stack_padded([arm.move_costs for arm in bandit.arms], 0)
        self.thresholds = jnp.asarray(draw_thresholds(stack_padded([a.transitions for a in bandit.arms], 0)))

    def validate(self) -> None:
        super().validate()
        sizes = self.bandit.sizes
        if len(self.start) != len(sizes) or (
            not is_traced(self.start) and (np.asarray(self.start) >= sizes).any()
        ):
            raise ValueError(
                f"start must give a state of each arm, whose sizes are {sizes}; got {self.start}"
            )

    @property
    def num_arms(self) -> int:
        return len(self.bandit.arms)

    def horizon_for(self, tolerance: float = 1e-6) -> int:
        """Rounds after which the rest of an episode has less than `tolerance` of its discounted weight."""
        tolerance = float(Range(0, 1, open_low=True, open_high=True).check("tolerance", tolerance))
        return math.ceil(math.log(tolerance, max(float(self.bandit.discount), tolerance)))

    def init(self, random: Random) -> _State:
        position = Position(self.start, jnp.int32(self.num_arms), jnp.zeros(self.num_arms, bool))
        zero = Total.starting_at(jnp.float32(0))
        return _State(position, zero, zero, jnp.int32(0))

    def step(self, state: _State, arm: Array, random: Random) -> tuple[_State, Array]:
        bandit, (states, last, entered) = self.bandit, state.position
        played = jnp.arange(self.num_arms) == arm
        here = states[arm]
        there = jnp.searchsorted(self.thresholds[arm, here], random.uniform(), "right", method="compare_all")

        entry = bandit.switching_costs[arm]
        if bandit.setup_costs is not None:
            entry = jnp.where(entered[arm], entry, bandit.setup_costs[arm])
        switching = arm != last
        fees = jnp.where(switching, entry + jnp.append(bandit.leaving_costs, 0)[last], 0)
        delay, cost = jnp.where(switching, bandit.delays[arm], 0), self.costs[arm, here, there]
        now = state.clock.value
        discounted = bandit.discount**now * fees + bandit.discount ** (now + delay) * cost
        after = _State(
            Position(jnp.where(played, there, states), arm, entered | played),
            state.clock.add(delay + 1.0, where=True),
            state.cost.add(discounted, where=True),
            state.switches + (switching & (last < self.num_arms)),
        )
        return after, -(fees + cost)

    def observe(self, state: _State) -> Position:
        return state.position

    def outcomes(self, state: _State) -> dict[str, Array]:
        return {"discounted_cost": state.cost.value, "switches": state.switches}
