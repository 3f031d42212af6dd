"""Value iteration on a whole bandit, to a proved bound on its error."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.chains import Chain, alike
from jaxbandits.markov.fixed_points import epsilon, error_limit, iteration_limit, magnitude
from jaxbandits.markov.joint import Joint, Tables
from jaxbandits.markov.stopping import play_within
from jaxbandits.risk import Expectation, MeanSemideviation
from jaxbandits.runtime.backend import current_backend

_SWEEPS_BETWEEN_CHECKS = 4
_LINEAR_SWEEPS = 12
_SWEEPS_AT_ROUNDING = 48
_NARROW = 4  # outcomes whose risk costs little more than their mean, under any measure


class _Progress(NamedTuple):
    q: Tables
    sweeps: Array
    residual: Array  # the change over the last few sweeps
    slack: Array  # one less the discount over those sweeps
    scale: Array
    at_rounding: Array


def _for_ever(chains: tuple[Chain, ...]) -> list[Array]:
    """Kernel: the value of never leaving each arm. Arms alike share a loop, which compiles sooner."""
    found: dict[int, Array] = {}
    for arms in alike(chains):
        joined = jax.tree.map(
            lambda *leaves: jnp.concatenate(leaves, axis=-1), *(chains[arm] for arm in arms)
        )
        values, _ = play_within(joined, jnp.ones((joined.size, len(joined.discount)), bool))
        found |= zip(arms, jnp.split(values, len(arms), axis=-1), strict=True)
    return [found[arm] for arm in range(len(chains))]


def _is_dear(joint: Joint) -> bool:
    """Whether a sweep costs several times more than one under fixed distributions."""
    widest = max(len(moves.probabilities) for chain in joint.chains for moves in chain.groups)
    return widest > _NARROW and type(joint.chains[0].risk) not in (Expectation, MeanSemideviation)


def _largest(tables: Tables) -> Array:
    return magnitude(functools.reduce(jnp.maximum, map(jnp.abs, tables)))


def iterate(joint: Joint, policy: Array | None) -> tuple[Array, Array, Array, Array]:
    """Kernel: Q, a bound on its error, the sweeps taken, and whether the bound is within the limit.

    It starts from the values of keeping to one arm for ever. Good policies end up keeping to one arm, and
    there that start is already exact. So the error falls as fast as policies settle, however near to 1 the
    discount is. Others converge at the discount's rate.

    Where the risk measure is dear, its worst-case distributions are held fixed for several sweeps between
    true ones. That is modified policy iteration for the adversary, and only true sweeps bound the error.
    """
    discount = joint.chains[0].discount
    cost_scale = functools.reduce(jnp.maximum, [chain.cost_scale() for chain in joint.chains])
    limit = iteration_limit(discount)

    def unfinished(progress: _Progress) -> Array:
        # Rounding is the floor; short of it, stop well inside the error that counts as converged.
        target = jnp.maximum(error_limit(discount) / 200 * progress.slack, epsilon(discount))
        far = progress.residual > target * progress.scale
        return far & (progress.at_rounding < _SWEEPS_AT_ROUNDING) & (progress.sweeps < limit)

    def checked(before: _Progress, q: Tables, true_sweeps: Array | int, worth: Array | int) -> _Progress:
        residual = _largest([a - b for a, b in zip(q, before.q, strict=True)])
        scale = cost_scale + _largest(q)
        at_rounding = before.at_rounding + jnp.int32(worth) * (residual <= 16 * epsilon(scale) * scale)
        sweeps = before.sweeps + jnp.int32(true_sweeps) * unfinished(before)
        return _Progress(q, sweeps, residual, 1 - discount**true_sweeps, scale, at_rounding)

    def by_true_sweeps(before: _Progress) -> _Progress:
        # One sweep is enough where the start is already the answer.
        count = jnp.where(before.sweeps.max() == 0, 1, jnp.int32(_SWEEPS_BETWEEN_CHECKS))
        sweep = lambda i, q: joint.sweep(q, policy, current_backend().keeper(i))  # noqa: E731
        return checked(before, lax.fori_loop(jnp.int32(0), count, sweep, before.q), count, count)

    def by_fixed_weights(before: _Progress) -> _Progress:
        q, weights = joint.weigh(before.q, policy)
        after = checked(before, q, 1, _LINEAR_SWEEPS)
        count = jnp.where(unfinished(after).any(), _LINEAR_SWEEPS, 0)
        return after._replace(
            q=lax.fori_loop(0, count, lambda _, q: joint.sweep_under(weights, q, policy), q)
        )

    start = [joint.as_table(arm, values) for arm, values in enumerate(_for_ever(joint.chains))]
    zero, unknown = jnp.zeros(discount.shape, jnp.int32), jnp.full_like(discount, jnp.inf)
    q, sweeps, residual, slack, scale, _ = lax.while_loop(
        lambda progress: unfinished(progress).any(),
        by_fixed_weights if _is_dear(joint) else by_true_sweeps,
        _Progress(start, zero, unknown, 1 - discount, cost_scale, zero),
    )
    error = residual * (1 - slack) / slack + epsilon(scale) * scale / (1 - discount)
    converged = (discount < 1) & jnp.isfinite(error) & (error <= error_limit(scale) * scale)
    return jnp.stack(q), error, sweeps, converged
