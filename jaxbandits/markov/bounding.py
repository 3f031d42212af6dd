"""Proved bounds on the optimal cost, from one arm at a time. docs/markov-bounds.md has the proof.

Everything here is a cost. A *level* is a sure cost that is paid in place of all further play.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.tracing import is_staging, is_traced
from jaxbandits.markov.arm import Arm
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.entry import solver
from jaxbandits.markov.fixed_points import error_limit, raise_if_failed
from jaxbandits.markov.model import Bandit, check_bandit, check_risk
from jaxbandits.markov.stopping import stop_against
from jaxbandits.risk import RiskMeasure

_ROUNDS = 3  # of choosing the worst-case distributions
_FEW_MOVES = 4000  # in all arms; up to this, a finer grid and more orders cost less than compiling
_FRONT = 8  # places in the order that the search tries to fill; later ones are discounted away
STEPS_FOR_AN_ARM = _ROUNDS + 2  # of progress


class Bounds(NamedTuple):
    """Bounds on the least nested cost before the first play, with every arm in its state 0.

    Attributes:
        low: no policy costs less.
        high: a policy that plays each arm at most twice, entering them in `order`, costs no more.
        order: the K arms' numbers.
    """

    low: float
    high: float
    order: tuple[int, ...]


def bounds(bandit: Bandit, risk: RiskMeasure) -> Bounds:
    """Bound the optimal cost without a joint table. The work grows with the sum of the arms' sizes.

    It runs on the host, in float64, and not under `jit`, `vmap` or `grad`.

    Args:
        bandit: any arms and penalties, with no horizon.
        risk: the coherent measure applied at every step.

    Returns:
        `Bounds` on what `solve(bandit, risk).value` is before the first play, from states 0.
    """
    return bounds_with_progress(bandit, risk, lambda: None)


def bounds_with_progress(bandit: Bandit, risk: RiskMeasure, step: Callable[[], None]) -> Bounds:
    """`bounds`, calling `step` `STEPS_FOR_AN_ARM` times for each arm."""
    check_bandit(bandit)
    check_risk(risk)
    if bandit.horizon is not None:
        raise ValueError("bounds cannot model a finite horizon, since they value arms without the round")
    if is_traced(bandit, risk) or is_staging():
        raise ValueError("bounds searches on the host, so it cannot run under jit, vmap or grad")
    arms = _Arms(bandit, risk)
    high, order = _reachable(arms, step)
    low = _unbeatable(arms, step)
    slack = len(bandit.arms) * error_limit(arms.waits) * arms.scale  # the solvers' own error
    return Bounds(float(low - slack), float(high + slack), order)


@solver()
def _stop(arm: Arm, discount: Array, risk: RiskMeasure, levels: Any) -> tuple[Array, Array]:
    return stop_against(Chain.of(arm, discount, risk), levels)


@solver()
def _stop_in_mean(arm: Arm, discount: Array, risk: RiskMeasure, levels: Any, values: Any) -> tuple:
    worst = Chain.of(arm, discount, risk).lanes(1).worst(values[:, None])
    return stop_against(jax.tree.map(lambda x: x[..., 0], worst), levels)


@solver()
def _one_move(arm: Arm, discount: Array, risk: RiskMeasure) -> tuple[Array, Array]:
    """The least risk of a single move, and the largest absolute cost."""
    chain = Chain.of(arm, discount, risk).lanes(1)
    return chain.backup(jnp.zeros((chain.size, 1))).min(), chain.cost_scale()[0]


class _Arms:
    """A bandit whose costs of leaving are paid on entry, as deposits that earn interest during play."""

    def __init__(self, bandit: Bandit, risk: RiskMeasure) -> None:
        self.arms, self.discount, self.risk = bandit.prepare().arms, bandit.discount, risk
        self.count, discount = len(self.arms), float(bandit.discount)
        self.is_small = sum(arm.num_moves for arm in self.arms) <= _FEW_MOVES
        self.leaving = np.asarray(bandit.leaving_costs, float)
        self.waits = discount ** np.asarray(bandit.delays, float)

        deposits = self.waits * self.leaving
        later = np.asarray(bandit.entry_costs, float) + deposits
        setup = later if bandit.setup_costs is None else np.asarray(bandit.setup_costs) + deposits
        self.first_fees = np.broadcast_to(setup, later.shape)  # [arm last played or K, arm]
        others = ~np.eye(self.count, dtype=bool)
        self.least_first_fees, self.least_fees = (
            np.where(others, fees[:-1], np.inf).min(axis=0) for fees in (self.first_fees, later)
        )
        self.most_fees = np.where(others, later[:-1], 0).max(axis=0)

        self.for_ever = [self.stop(i, np.full((1, 1), np.inf))[:, 0] for i in range(self.count)]
        best, largest = np.transpose([_one_move(arm, self.discount, risk) for arm in self.arms])
        self.scale = (largest / (1 - discount) + self.leaving).max()  # no play is worth more than this
        # Stopping at the ceiling is no better than staying for ever; below the floor, no play is worthwhile.
        self.ceiling = max(values.max() for values in self.for_ever)
        floor = min((best / (1 - discount) - self.leaving).min(), 0 if (self.waits < 1).any() else np.inf)
        self.floor = floor - 1e-6 * (self.scale or 1)
        self.num_levels = 256 if self.is_small else 64

    def stop(self, arm: int, levels: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """[n, L]: the cost of one move, and of playing on until it is best to pay `levels`, [n or 1, L].

        With `values`, it is the mean cost under the distributions that are worst for them.
        """
        levels = np.broadcast_to(levels + self.leaving[arm], (self.arms[arm].size, levels.shape[1]))
        problem = self.arms[arm], self.discount, self.risk, levels
        costs, converged = _stop(*problem) if values is None else _stop_in_mean(*problem, values)
        raise_if_failed(converged, "bounds", costs.dtype)
        return np.asarray(costs) - self.leaving[arm]


def _reachable(arms: _Arms, step: Callable[[], None]) -> tuple[float, tuple[int, ...]]:
    """The cost of a policy that enters the arms in turn, and may come back to each in the reverse order."""
    levels, tables = np.linspace(arms.floor, arms.ceiling, arms.num_levels), []
    for arm in range(arms.count):
        tables.append(arms.stop(arm, levels[None]))
        step()

    def entries(order: Sequence[int]) -> list[tuple[int, float]]:
        """From the last arm to the first, each with the fee for entering it."""
        return [(arm, arms.first_fees[last, arm]) for last, arm in itertools.pairwise([-1, *order])][::-1]

    def once_each(order: Sequence[int], exact: bool = False) -> float:
        cost = arms.ceiling
        for arm, fee in entries(order):
            level = np.full((1, 1), min(cost, arms.ceiling))
            played = arms.stop(arm, level)[0, 0] if exact else np.interp(cost, levels, tables[arm][0])
            cost = fee + arms.waits[arm] * played
        return cost

    def with_returns(order: Sequence[int], step: Callable[[], None]) -> float:
        costs = None  # of the arms that follow, for each level that follows them
        for arm, fee in entries(order):
            played = tables[arm]
            if costs is not None:
                afterwards = np.minimum(levels, arms.most_fees[arm] + arms.waits[arm] * played)
                played = arms.stop(arm, np.minimum(levels, _at_most(afterwards, levels, costs)))
            costs = fee + arms.waits[arm] * played[0]
            step()
        return costs[-1]  # type: ignore[index]

    middle = [table[0, len(levels) // 2] for table in tables]
    best = _improved(tuple(np.argsort(middle).tolist()), once_each)
    found = [(once_each(best, exact=True), best), (with_returns(best, step), best)]
    if arms.is_small:
        orders = [(*front, *best[3:]) for front in itertools.permutations(best[:3])][1:]
        found += [(with_returns(order, lambda: None), order) for order in orders]
    return min(found)


def _at_most(points: np.ndarray, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """An upper bound on a function whose slope is from 0 to 1, and that is at most `values` at `levels`."""
    above = np.clip(np.searchsorted(levels, points), 1, len(levels) - 1)
    return np.minimum(values[above], values[above - 1] + np.maximum(points - levels[above - 1], 0))


def _improved(order: tuple[int, ...], cost: Callable[[Sequence[int]], float]) -> tuple[int, ...]:
    """An order that no move of one arm to a place near the front, or from there to the end, improves."""
    least, front = cost(order), range(min(_FRONT, len(order)))
    moves = [*itertools.product(range(len(order)), front), *((place, len(order)) for place in front)]
    for _ in front:
        before = least
        for source, place in moves:
            rest = order[:source] + order[source + 1 :]
            moved = (*rest[:place], order[source], *rest[place:])
            if (found := cost(moved)) < least:
                order, least = moved, found
        if least == before:
            break
    return order


def _unbeatable(arms: _Arms, step: Callable[[], None]) -> float:
    """The first arm's play, exactly, followed by an ordinary bandit in which each arm charges one fee."""
    if arms.count == 1:
        return arms.first_fees[-1, 0] + arms.waits[0] * arms.for_ever[0][0]
    # A later entry with a delay is like a sure arm, whose cost for ever is the fee over the time it takes.
    delayed = arms.waits < 1
    top = np.min(arms.least_fees[delayed] / (1 - arms.waits[delayed]), initial=arms.ceiling)
    grid = np.linspace(arms.floor, top, arms.num_levels - 1)
    values = list(arms.for_ever)
    after_leaving = [np.full(len(each), -np.inf) for each in values]
    for _ in range(_ROUNDS):
        levels, tables = np.append(arms.floor - 2 * (arms.scale or 1), grid), []
        for arm in range(arms.count):
            tables.append(arms.stop(arm, levels[None], values[arm]))
            step()
        fresh = arms.least_first_fees[:, None] + arms.waits[:, None] * [table[0] for table in tables]
        slopes = np.clip(np.diff(np.minimum(fresh, levels)) / np.diff(levels), 0, 1)
        for arm, table in enumerate(tables):
            # Whittle's integral, by parts: to one arm, the others are a level drawn with these weights.
            weights = -np.diff(np.delete(slopes, arm, axis=0).prod(axis=0), prepend=1, append=0)
            returning = np.minimum(levels, arms.least_fees[arm] + arms.waits[arm] * table)
            after_leaving[arm] = np.maximum(after_leaving[arm], returning @ weights)
            values[arm] = np.minimum(levels, table) @ weights
        # Half of the next round's levels go where the weights are.
        progress = (grid - grid[0]) / (grid[-1] - grid[0]) + np.append(0, 1 - slopes.prod(axis=0)[1:])
        grid = np.interp(np.linspace(0, progress[-1], len(grid)), progress, grid)
    played = [arms.stop(arm, each[:, None])[0, 0] for arm, each in enumerate(after_leaving)]
    return (arms.first_fees[-1] + arms.waits * played).min()
