"""Markov arms as an environment."""

import math
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import derived
from jaxbandits.core.labels import Names
from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs.base import Environment
from jaxbandits.markov import Arm, Bandit
from jaxbandits.markov.labelled import aligned
from jaxbandits.markov.model import check_bandit
from jaxbandits.markov.sparse import array_module
from jaxbandits.numerics import Random
from jaxbandits.numerics.random import draw_thresholds
from jaxbandits.numerics.total import Total


class Position(NamedTuple):
    """What a policy sees of a Markov bandit.

    Attributes:
        states: [K], each arm's state.
        last: the arm last played; K before the first play.
        entered: [K], whether each arm has been played.
    """

    states: Array
    last: Array
    entered: Array


class _State(NamedTuple):
    position: Position
    clock: Total  # steps gone by, delays included
    cost: Total
    switches: Array
    moves_left: Array | None


class _Tables(NamedTuple):
    """The moves of all arms in one list, state after state. Amounts are pairs; see `_as_pair`."""

    spans: Any  # [K, n, first or last], where a state's moves are in the list
    thresholds: Any
    targets: Any
    costs: Any
    strides: Any  # those of a binary search among the most moves that a state has
    fees: Any  # [K + 1, K, first entry or later]
    ends: Any  # the least and the greatest reward


def stack_padded(arrays: Sequence[Array], fill: float) -> Array:
    """Arrays for arms of unequal sizes, as one."""
    xp, size = array_module(arrays), max(len(array) for array in arrays)
    return xp.stack([xp.pad(array, (0, size - len(array)), constant_values=fill) for array in arrays])


class Markov(Environment):
    """A `markov.Bandit`, dense or sparse, played from given states.

    A round is one move of an arm, with any fees and delay before it. Its reward is minus the cost and
    fees, undiscounted. Past the bandit's own horizon, if it has one, nothing moves and rewards are 0.
    Policies observe a `Position`. Episodes report the outcomes `discounted_cost` and `switches`.

    Args:
        bandit: the arms, the discount and the penalties.
        start: [K], each arm's first state, by its position or, as text, by its name. A dictionary gives
            them by the arms' names. By default, each arm's first.

    Attributes:
        bandit: as given.
        start: [K], positions.
    """

    bandit: Bandit
    start: Array
    tables: _Tables | None = derived()

    def __init__(self, bandit: Bandit, start: Any = None) -> None:
        check_bandit(bandit)
        self.bandit = bandit
        start = [0] * len(bandit.arms) if start is None else aligned("start", start, bandit.arm_names)
        if isinstance(start, list | tuple) and len(start) == len(bandit.arms):
            start = list(map(_position_of, start, bandit.arms))
        self.start = Range(0, whole=True, ndim=(1,)).coerce("start", start)

    def validate(self) -> None:
        super().validate()
        sizes = self.bandit.sizes
        if len(self.start) != len(sizes) or (
            not is_traced(self.start) and (np.asarray(self.start) >= sizes).any()
        ):
            raise ValueError(
                f"start must give a state of each arm, whose sizes are {sizes}; got {self.start}"
            )

    def prepare(self) -> Self:
        bandit = self.bandit.prepare()
        return self.having(bandit=bandit, tables=_tabulate(bandit))

    @property
    def num_arms(self) -> int:
        return len(self.bandit.arms)

    @property
    def arm_names(self) -> Names | None:
        return self.bandit.arm_names

    @property
    def reward_range(self) -> tuple[Any, Any]:  # type: ignore[override]
        """The least and the greatest reward of any move that can happen, with or without its fees."""
        ends = _reward_ends(self.bandit.prepare()) if self.tables is None else self.tables.ends
        return ends[0], ends[1]

    @property
    def support(self) -> Any:
        """The reward of every move that can happen, with each fee that can precede it."""
        bandit = self.bandit.prepare()
        xp, fees = array_module(bandit), _fees(bandit)
        distinct = np.unique if xp is np else jnp.ravel
        rewards = [xp.zeros(int(bandit.horizon is not None), np.float32)]
        for number, arm in enumerate(bandit.arms):
            each_fee, each_cost = (_as_pair(distinct(x)) for x in (fees[:, number], _possible_costs(arm)))
            rewards.append(_reward(each_fee[:, None], each_cost[None]).ravel())
        return distinct(xp.concatenate(rewards))

    def horizon_for(self, tolerance: float = 1e-6) -> int:
        """How many rounds to simulate.

        Args:
            tolerance: the share of an episode's discounted weight that may be left out, in (0, 1).

        Returns:
            The rounds that leave out no more than that, or the bandit's own horizon if it has one.
        """
        tolerance = float(Range(0, 1, open_low=True, open_high=True).check("tolerance", tolerance))
        if self.bandit.horizon is not None:
            return self.bandit.horizon
        return math.ceil(math.log(tolerance, max(float(self.bandit.discount), tolerance)))

    def init(self, random: Random) -> _State:
        position = Position(self.start, jnp.int32(self.num_arms), jnp.zeros(self.num_arms, bool))
        zero, horizon = Total.starting_at(jnp.float32(0)), self.bandit.horizon
        return _State(position, zero, zero, jnp.int32(0), None if horizon is None else jnp.int32(horizon))

    def step(self, state: _State, arm: Array, random: Random) -> tuple[_State, Array]:
        tables = _Tables(*map(jnp.asarray, self.tables or _tabulate(self.bandit.prepare())))
        states, last, entered = state.position
        move, end = tables.spans[arm, states[arm]]
        draw = random.uniform()
        for stride in tables.strides:
            move += jnp.where(tables.thresholds[jnp.minimum(move + stride - 1, end)] <= draw, stride, 0)

        switching, played = arm != last, jnp.arange(self.num_arms) == arm
        fees, cost = tables.fees[last, arm, entered[arm].astype(jnp.int32)], tables.costs[move]
        delay = jnp.where(switching, self.bandit.delays[arm], 0)
        now, discount = state.clock.value, jnp.asarray(self.bandit.discount, jnp.float32)
        after = _State(
            Position(jnp.where(played, tables.targets[move], states), arm, entered | played),
            state.clock.add(delay + 1.0, where=True),
            state.cost.add(discount**now * fees[0] + discount ** (now + delay) * cost[0], where=True),
            state.switches + (switching & (last < self.num_arms)),
            None if state.moves_left is None else state.moves_left - 1,
        )
        if state.moves_left is None:
            return after, _reward(fees, cost)
        playing = state.moves_left > 0
        after = jax.tree.map(lambda new, old: jnp.where(playing, new, old), after, state)
        return after, jnp.where(playing, _reward(fees, cost), 0)

    def observe(self, state: _State) -> Position:
        return state.position

    def outcomes(self, state: _State) -> dict[str, Array]:
        return {"discounted_cost": state.cost.value, "switches": state.switches}


def _position_of(state: Any, arm: Arm) -> Any:
    if not isinstance(state, str):
        return state
    names = arm.states or tuple(map(str, range(arm.size)))
    if state not in names:
        raise ValueError(f"start names the state {state!r}, but its arm has {reprlib.repr(list(names))}")
    return names.index(state)


def _as_pair(amounts: Any) -> Any:
    """Along a new last axis, the nearest float32 and what is left over."""
    nearest = amounts.astype(np.float32)
    return array_module(amounts).stack([nearest, (amounts - nearest).astype(np.float32)], axis=-1)


def _reward(fees: Any, cost: Any) -> Any:
    """Minus the sum of two pairs, rounded only once, so that decimal amounts give a decimal reward."""
    rough = fees[..., 0] + cost[..., 0]
    part = rough - fees[..., 0]
    lost = (fees[..., 0] - (rough - part)) + (cost[..., 0] - part)
    return -(rough + (lost + (fees[..., 1] + cost[..., 1])))


def _fees(bandit: Bandit) -> Any:
    """[K + 1, K, first entry or later]: all that is paid before a move."""
    xp, arms = array_module(bandit), len(bandit.arms)
    later = xp.asarray(bandit.entry_costs)
    first = later if bandit.setup_costs is None else xp.broadcast_to(bandit.setup_costs, later.shape)
    fees = xp.stack([first, later], axis=-1) + xp.append(xp.asarray(bandit.leaving_costs), 0)[:, None, None]
    return xp.where(np.eye(arms + 1, arms, dtype=bool)[..., None], 0, fees)


def _possible_costs(arm: Arm) -> Any:
    """The cost of each move, where one that cannot happen repeats the likeliest from its state."""
    xp, found = array_module(arm), []
    for *_, chances, costs in arm.groups():
        chances, costs = xp.broadcast_arrays(xp.asarray(chances), xp.asarray(costs))
        likeliest = xp.take_along_axis(costs, chances.argmax(axis=0)[None], axis=0)
        found.append(xp.where(chances > 0, costs, likeliest).ravel())
    return xp.concatenate(found)


def _reward_ends(bandit: Bandit) -> Any:
    xp, costs = array_module(bandit), [_possible_costs(arm) for arm in bandit.arms]
    dearest, cheapest = xp.stack([each.max() for each in costs]), xp.stack([each.min() for each in costs])
    low = _reward(_as_pair(_fees(bandit).max(axis=(0, 2))), _as_pair(dearest)).min()
    high = -cheapest.min().astype(np.float32)
    return xp.stack([low, high] if bandit.horizon is None else [xp.minimum(low, 0), xp.maximum(high, 0)])


def _tabulate(bandit: Bandit) -> _Tables:
    xp, spans, lists, listed, widest = array_module(bandit), [], [], 0, 1
    for arm in bandit.arms:
        states, ends = [], []
        for rows, successors, chances, costs in arm.groups():
            (width, count), chances = chances.shape, xp.asarray(chances)
            targets = np.arange(width)[:, None] if successors is None else successors
            columns = (xp.broadcast_to(xp.asarray(x), chances.shape).T for x in (targets, costs))
            lists.append([x.ravel() for x in (draw_thresholds(chances.T), *columns)])
            states.append(np.arange(count) if rows is None else xp.asarray(rows))
            ends.append(listed + width * np.arange(count)[:, None] + np.array([[0, width - 1]]))
            listed, widest = listed + width * count, max(widest, width)
        by_state = xp.concatenate(ends)[xp.argsort(xp.concatenate(states))]
        spans.append(xp.pad(by_state, [(0, max(bandit.sizes) - arm.size), (0, 0)]))
    thresholds, targets, costs = map(xp.concatenate, zip(*lists, strict=True))
    return _Tables(
        xp.stack(spans).astype(np.int32),
        thresholds.astype(np.float32),
        targets.astype(np.int32),
        _as_pair(costs),
        2 ** np.arange((widest - 1).bit_length(), dtype=np.int32)[::-1],
        _as_pair(_fees(bandit)),
        _reward_ends(bandit),
    )
