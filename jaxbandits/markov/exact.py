"""The exact optimum, and the exact value of any policy, under nested risk."""

from decimal import Decimal
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import array_module
from jaxbandits.markov.batching import as_batch_of_one, batch_last
from jaxbandits.markov.entry import solver
from jaxbandits.markov.fixed_points import (
    epsilon,
    error_limit,
    implicit,
    iterative_tangent_solve,
    raise_if_failed,
    unless_failed,
)
from jaxbandits.markov.iteration import iterate
from jaxbandits.markov.joint import Joint
from jaxbandits.markov.model import Bandit, check_bandit, check_risk
from jaxbandits.markov.tables import best_arm, from_public, to_public
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.runtime.machine import check_memory

_WIDEST_TIE = 1e-9  # relative to the values, rounding aside


class Solution(NamedTuple):
    """The values of a policy. In its tables, `last = K` stands for "before the first play".

    Attributes:
        value: `Bandit.table_shape`, the nested risk of the discounted costs.
        policy: `Bandit.table_shape`, the arm to play.
        q: [K, entry sets, rounds x joint states], the value of an arm's next move, fees aside.
        error: a bound on the absolute error of `value`, rounding included.
        sweeps: how often the risk measure was applied to the whole table.
        converged: if not, `value` is NaN. Outside a transformation that raises `ConvergenceError` instead.
    """

    value: Array
    policy: Array
    q: Array
    error: Array
    sweeps: Array
    converged: Array


def solve(bandit: Bandit, risk: RiskMeasure) -> Solution:
    """The least nested risk from every state, and a policy that attains it, staying on a tie.

    Args:
        bandit: the problem. One whose tables cannot fit in memory is refused at once.
        risk: the measure applied at every step, such as `jb.risk.Expectation()`.

    Returns:
        A `Solution`, whose values are costs. `value[K, 0, ..., 0]` is that of starting in every first state.
    """
    check_problem(bandit, risk)
    return _checked(_solve(bandit, risk, None), "solve")


def evaluate(bandit: Bandit, risk: RiskMeasure, policy: ArrayLike) -> Solution:
    """The nested risk of following a policy.

    Args:
        bandit: as for `solve`.
        risk: as for `solve`.
        policy: `Bandit.table_shape`, the arm to play. With a horizon, one round's table serves for all.

    Returns:
        A `Solution`, whose values are costs.
    """
    check_problem(bandit, risk)
    return _checked(_solve(bandit, risk, check_policy(bandit, policy)), "evaluate")


def check_policy(bandit: Bandit, policy: ArrayLike) -> Array:
    allowed = Range(0, len(bandit.arms) - 1, whole=True, ndim=None)
    table = allowed.check("policy", policy)
    if bandit.horizon is not None and table.shape == bandit.table_shape[1:]:
        table = array_module(table).broadcast_to(table, bandit.table_shape)
    if table.shape != bandit.table_shape:
        raise ValueError(f"policy must have shape {bandit.table_shape}, got {table.shape}")
    return allowed.coerce("policy", table)


def check_problem(bandit: Bandit, risk: RiskMeasure) -> None:
    """Validate, and refuse a bandit whose tables cannot fit in memory."""
    check_bandit(bandit)
    check_risk(risk)
    arms, states = len(bandit.arms), bandit.entry_sets * bandit.joint_states
    tables = (arms + 1) * (12 if bandit.horizon is None else 4 + 6 * bandit.horizon)
    if type(risk) is not Expectation:  # a risk measure looks at every move from every joint state at once
        stored = [sum(group[2].size for group in arm.groups()) // arm.size for arm in bandit.prepare().arms]
        tables += 4 * sum(stored)
    count = f"{states:,}" if states < 10**15 else f"{Decimal(states):.1e}"
    rounds = "" if bandit.horizon is None else f" and {bandit.horizon:,} rounds"
    check_memory(8 * states * tables, f"the exact solution for {arms} arms with {count} joint states{rounds}")


def _checked(solution: Solution, name: str) -> Solution:
    raise_if_failed(solution.converged, name, solution.value.dtype)
    return solution


@as_batch_of_one
def _values(joint: Joint, actions: Array | None, q: Array) -> Array:
    return jnp.stack([joint.decide(list(q), last, actions) for last in range(len(q) + 1)])


@as_batch_of_one
def _play(joint: Joint, values: Array) -> Array:
    return jnp.stack([joint.play(arm, values[arm]) for arm in range(len(joint.chains))])


def _without_end(bandit: Bandit, joint: Joint, actions: Array | None) -> tuple[Array, Array, Array, Array]:
    numbers = len(bandit.arms) * bandit.entry_sets * bandit.joint_states
    q, *report = batch_last(iterate, numbers, joint, actions)
    tangent_solve = iterative_tangent_solve(joint.chains[0].discount)
    return implicit(lambda q: q - _play(joint, _values(joint, actions, q)), q, tangent_solve), *report  # type: ignore[return-value]


def _backwards(bandit: Bandit, joint: Joint, actions: Array | None) -> tuple[Array, Array, Array, Array]:
    """Backward induction from the horizon."""
    rounds, discount = bandit.horizon or 1, joint.chains[0].discount
    shape = len(bandit.arms) + 1, bandit.entry_sets, bandit.joint_states

    @jax.checkpoint
    def earlier(values: Array, actions: Array | None) -> tuple[Array, Array]:
        q = _play(joint, values)
        return _values(joint, actions, q), q

    by_round = None if actions is None else jnp.moveaxis(actions.reshape(*shape[:2], rounds, -1), 2, 0)
    _, q = lax.scan(earlier, jnp.zeros(shape, discount.dtype), by_round, rounds, reverse=True)
    scale = lax.stop_gradient(jnp.abs(q).max() + joint.fees.max())
    growth = 4 * epsilon(q) * jnp.minimum(rounds, 1 / (1 - lax.stop_gradient(discount)))
    converged = jnp.isfinite(scale) & (growth > 0) & (growth <= error_limit(q))
    return (
        jnp.moveaxis(q, 0, 2).reshape(-1, shape[1], rounds * shape[2]),
        growth * scale,
        jnp.int32(rounds),
        converged,
    )


@solver()
def _solve(bandit: Bandit, risk: RiskMeasure, policy: Array | None) -> Solution:
    joint, arms = Joint.of(bandit, risk), len(bandit.arms)
    actions = None if policy is None else from_public(bandit, policy)
    q, error, sweeps, converged = (_without_end if bandit.horizon is None else _backwards)(
        bandit, joint, actions
    )
    value = to_public(bandit, _values(joint, actions, q))
    if policy is None:
        # Equal options can differ by twice the error. But what a tie hides may be lost at every step.
        level, unsettled = jnp.abs(q).max(), jnp.minimum(2, 32 * (1 - bandit.discount)) * error
        tie = 4 * epsilon(q) * level + jnp.minimum(unsettled, _WIDEST_TIE * level)
        options = [
            as_batch_of_one(lambda joint, q, last=last: joint.options(list(q), last))(joint, q)
            for last in range(arms + 1)
        ]
        policy = to_public(
            bandit, jnp.stack([best_arm(-jnp.stack(row), last, tie) for last, row in enumerate(options)])
        )
    else:
        converged &= ((policy >= 0) & (policy < arms)).all()
    return Solution(unless_failed(converged, value), policy, q, error, sweeps, converged)
