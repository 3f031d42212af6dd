"""The exact optimum, and the exact value of any policy, under nested risk."""

import functools
from decimal import Decimal
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandits.core.ranges import Range
from jaxbandits.markov.batching import as_batch_of_one, batch_last
from jaxbandits.markov.chains import Chain, play_within
from jaxbandits.markov.fixed_points import (
    epsilon,
    error_limit,
    implicit,
    iteration_limit,
    iterative_tangent_solve,
    magnitude,
    raise_if_failed,
    unless_failed,
)
from jaxbandits.markov.joint import Joint, Tables
from jaxbandits.markov.model import Bandit, check_risk
from jaxbandits.markov.tables import best_arm, from_public, to_public
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import check_memory

_SWEEPS_BETWEEN_CHECKS = 8
_CHECKS_AT_ROUNDING = 6


class Solution(NamedTuple):
    """Tables of shape `Bandit.table_shape`. `last = K` stands for "before the first play"."""

    value: Array  #: nested risk of the discounted costs
    policy: Array  #: the arm to play
    q: Array  #: [K, entry sets, joint states]: the value of an arm's next move, fees aside
    error: Array  #: a bound on the absolute error of `value`
    sweeps: Array
    converged: Array  #: if not, `value` is NaN. Outside a transformation that raises instead


def solve(bandit: Bandit, risk: RiskMeasure) -> Solution:
    """The least nested risk from every state, and a policy that attains it, staying on a tie."""
    check_problem(bandit, risk)
    return _checked(_solve(bandit, risk, None), "solve")


def evaluate(bandit: Bandit, risk: RiskMeasure, policy: ArrayLike) -> Solution:
    """The nested risk of following `policy`, a table of arms."""
    check_problem(bandit, risk)
    return _checked(_solve(bandit, risk, check_policy(bandit, policy)), "evaluate")


def check_policy(bandit: Bandit, policy: ArrayLike) -> Array:
    table = Range(0, len(bandit.arms) - 1, whole=True, ndim=None).coerce("policy", policy)
    if table.shape != bandit.table_shape:
        raise ValueError(f"policy must have shape {bandit.table_shape}, got {table.shape}")
    return table


def check_problem(bandit: Bandit, risk: RiskMeasure) -> None:
    """Validate, and refuse a bandit whose tables cannot fit in memory."""
    bandit.validate()
    check_risk(risk)
    arms, states = len(bandit.arms), bandit.entry_sets * bandit.joint_states
    # A risk measure looks at every next state of every joint state at once.
    tables = 8 * (arms + 1) + (0 if type(risk) is Expectation else 4 * sum(bandit.sizes))
    count = f"{states:,}" if states < 10**15 else f"{Decimal(states):.1e}"
    job = f"the exact solution for {arms} arms with {count} joint states"
    check_memory(states * tables * bandit.arms[0].costs.dtype.itemsize, job)


def _checked(solution: Solution, solver: str) -> Solution:
    raise_if_failed(solution.converged, solver, solution.value.dtype)
    return solution


class _Progress(NamedTuple):
    q: Tables
    sweeps: Array
    residual: Array
    scale: Array
    at_rounding: Array


def _for_ever(chains: tuple[Chain, ...]) -> list[Array]:
    """Kernel: the value of never leaving each arm. Arms of one size share a loop, which compiles sooner."""
    found: dict[int, Array] = {}
    for size in {len(chain.costs) for chain in chains}:
        alike = {arm: chain for arm, chain in enumerate(chains) if len(chain.costs) == size}
        joined = jax.tree.map(lambda *leaves: jnp.concatenate(leaves, axis=-1), *alike.values())
        values, _ = play_within(joined, jnp.ones(joined.costs.shape[1:], bool))
        found |= zip(alike, jnp.split(values, len(alike), axis=-1), strict=True)
    return [found[arm] for arm in range(len(chains))]


def _iterate(joint: Joint, policy: Array | None) -> tuple[Array, Array, Array, Array]:
    """Kernel: value iteration, from the values of keeping to one arm for ever.

    Good policies end up keeping to one arm, and there that start is already exact. So the error falls
    as fast as policies settle, however near to 1 the discount is. Others converge at the discount's rate.
    """
    discount = joint.chains[0].discount
    cost_scale = functools.reduce(jnp.maximum, [chain.cost_scale() for chain in joint.chains])
    # Rounding is the floor; short of it, stop well inside the error that counts as converged.
    slack = 1 - discount**_SWEEPS_BETWEEN_CHECKS
    target = jnp.maximum(error_limit(discount) / 200 * slack, epsilon(discount))
    limit = iteration_limit(discount)

    def sweep(count: Array, q: Tables) -> Tables:
        return joint.sweep(q, policy, current_backend().keeper(count))

    def unfinished(progress: _Progress) -> Array:
        far = progress.residual > target * progress.scale
        return far & (progress.at_rounding < _CHECKS_AT_ROUNDING) & (progress.sweeps < limit)

    def advance(progress: _Progress) -> _Progress:
        before = progress.q
        q = lax.fori_loop(0, _SWEEPS_BETWEEN_CHECKS, sweep, before)
        residual = magnitude(
            functools.reduce(jnp.maximum, [jnp.abs(a - b) for a, b in zip(q, before, strict=True)])
        )
        scale = cost_scale + magnitude(functools.reduce(jnp.maximum, map(jnp.abs, q)))
        at_rounding = progress.at_rounding + (residual <= 16 * epsilon(scale) * scale)
        sweeps = progress.sweeps + _SWEEPS_BETWEEN_CHECKS * unfinished(progress).astype(jnp.int32)
        return _Progress(q, sweeps, residual, scale, at_rounding)

    start = [joint.as_table(arm, values) for arm, values in enumerate(_for_ever(joint.chains))]
    zero = jnp.zeros(discount.shape, jnp.int32)
    progress = _Progress(start, zero, jnp.full_like(discount, jnp.inf), cost_scale, zero)
    q, sweeps, residual, scale, _ = lax.while_loop(lambda p: unfinished(p).any(), advance, progress)
    error = residual * (1 - slack) / slack + epsilon(scale) * scale / (1 - discount)
    return (
        jnp.stack(q),
        error,
        sweeps,
        (discount < 1) & jnp.isfinite(error) & (error <= error_limit(scale) * scale),
    )


@jax.jit
def _solve(bandit: Bandit, risk: RiskMeasure, policy: Array | None) -> Solution:
    joint, arms = Joint.of(bandit, risk), len(bandit.arms)
    actions = None if policy is None else from_public(bandit, policy)
    numbers = arms * bandit.entry_sets * bandit.joint_states
    q, error, sweeps, converged = batch_last(_iterate, numbers, joint, actions)

    @as_batch_of_one
    def backup(joint: Joint, actions: Array | None, q: Array) -> Array:
        return jnp.stack([joint.play(arm, joint.decide(list(q), arm, actions)) for arm in range(arms)])

    @as_batch_of_one
    def values(joint: Joint, actions: Array | None, q: Array) -> Array:
        return jnp.stack([joint.decide(list(q), last, actions) for last in range(arms + 1)])

    q = implicit(
        lambda q: q - backup(joint, actions, q), q, iterative_tangent_solve(joint.chains[0].discount)
    )
    value = to_public(bandit, values(joint, actions, q))
    if policy is None:
        tie = 4 * epsilon(q) * jnp.abs(q).max()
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
