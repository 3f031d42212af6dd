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
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.envs.base import Environment
from jaxbandits.markov import Arm, Bandit
from jaxbandits.markov.labelled import aligned
from jaxbandits.markov.model import check_bandit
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

    @property
    def entry_set(self) -> Array:
        """The arms entered so far, arm i as bit i."""
        return (self.entered << jnp.arange(len(self.entered))).sum()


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
    def _tables(self) -> _Tables:
        return self.tables or _tabulate(self.bandit.prepare())

    @property
    def num_arms(self) -> int:
        return len(self.bandit.arms)

    @property
    def arm_names(self) -> Names | None:
        return self.bandit.arm_names

    @property
    def reward_range(self) -> tuple[Any, Any]:  # type: ignore[override]
        """The least and the greatest reward of any move that can happen, with or without its fees."""
        ends = self._tables.ends
        return ends[0], ends[1]

    @property
    def support(self) -> Any:
        """The reward of every move that can happen, with each fee that can precede it."""
        tables = self._tables
        xp, stored = array_module(tables), [arm.prepare().groups() for arm in self.bandit.arms]
        ends = np.cumsum([sum(group[2].size for group in groups) for groups in stored])
        rewards = [xp.zeros(int(self.bandit.horizon is not None), np.float32)]
        for arm, costs in enumerate(xp.split(xp.asarray(tables.costs), ends[:-1])):
            fees = xp.asarray(tables.fees)[:, arm].reshape(-1, 2)
            fees = np.unique(fees, axis=0) if xp is np else fees
            rewards.append(_reward(fees[:, None], costs[None]).ravel())
        return np.unique(np.concatenate(rewards)) if xp is np else jnp.concatenate(rewards)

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
        tables = _Tables(*map(jnp.asarray, self._tables))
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


def fees_of(bandit: Bandit) -> Any:
    """[K + 1, K, first entry or later]: all that is paid before a move."""
    xp, arms = array_module(bandit), len(bandit.arms)
    later = xp.asarray(bandit.entry_costs)
    first = later if bandit.setup_costs is None else xp.broadcast_to(bandit.setup_costs, later.shape)
    fees = xp.stack([first, later], axis=-1) + xp.append(xp.asarray(bandit.leaving_costs), 0)[:, None, None]
    return xp.where(np.eye(arms + 1, arms, dtype=bool)[..., None], 0, fees)


def _possible_costs(chances: Any, costs: Any) -> Any:
    """The cost of each move, where one that cannot happen repeats the likeliest from its state."""
    xp = array_module(chances, costs)
    costs = xp.broadcast_to(xp.asarray(costs), chances.shape)
    return xp.where(chances > 0, costs, xp.take_along_axis(costs, chances.argmax(axis=0)[None], axis=0))


def _reward_ends(bandit: Bandit, costs: Sequence[Any]) -> Any:
    """The least and the greatest reward, from each arm's possible costs."""
    xp = array_module(bandit)
    dearest, cheapest = xp.stack([each.max() for each in costs]), xp.stack([each.min() for each in costs])
    low = _reward(_as_pair(fees_of(bandit).max(axis=(0, 2))), _as_pair(dearest)).min()
    high = -cheapest.min().astype(np.float32)
    return xp.stack([low, high] if bandit.horizon is None else [xp.minimum(low, 0), xp.maximum(high, 0)])


def _list_moves(arm: Arm, xp: Any) -> tuple[Any, Any, Any, Any]:
    """One arm's spans, thresholds, targets and costs."""
    groups, listed = [], 0
    for states, successors, chances, costs in arm.groups():
        (width, count), chances = chances.shape, xp.asarray(chances)
        targets = np.arange(width)[:, None] if successors is None else xp.asarray(successors)
        moves = (
            draw_thresholds(chances.T),
            xp.broadcast_to(targets, chances.shape).T,
            _possible_costs(chances, costs).T,
        )
        spans = listed + width * np.arange(count)[:, None] + np.array([[0, width - 1]])
        groups.append((np.arange(count) if states is None else states, spans, *(x.ravel() for x in moves)))
        listed += width * count
    states, spans, thresholds, targets, costs = map(xp.concatenate, zip(*groups, strict=True))
    return spans[xp.argsort(states)], thresholds, targets, costs


def _tabulate(bandit: Bandit) -> _Tables:
    xp, size = array_module(bandit), max(bandit.sizes)
    each_arms, thresholds, targets, costs = zip(*(_list_moves(arm, xp) for arm in bandit.arms), strict=True)
    firsts = np.cumsum([0, *map(len, costs[:-1])])
    spans = [
        xp.pad(first + x, [(0, size - len(x)), (0, 0)]) for first, x in zip(firsts, each_arms, strict=True)
    ]
    widest = max(len(group[2]) for arm in bandit.arms for group in arm.groups())
    return _Tables(
        xp.stack(spans).astype(np.int32),
        xp.concatenate(thresholds).astype(np.float32),
        xp.concatenate(targets).astype(np.int32),
        _as_pair(xp.concatenate(costs)),
        2 ** np.arange((widest - 1).bit_length(), dtype=np.int32)[::-1],
        _as_pair(fees_of(bandit)),
        _reward_ends(bandit, costs),
    )
