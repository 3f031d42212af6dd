"""Value iteration on a whole bandit, to a proved bound on its error."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.markov.anderson import Step, extrapolate
from jaxbandits.markov.chains import Chain, alike
from jaxbandits.markov.fixed_points import epsilon, error_limit, iteration_limit, magnitude
from jaxbandits.markov.joint import Joint, Tables
from jaxbandits.markov.stopping import play_within
from jaxbandits.runtime.backend import current_backend

_SWEEPS_BETWEEN_CHECKS = 3
_LINEAR_SWEEPS = 8, 32  # the fewest and the most; risks of more outcomes are dearer, and get more
_CHECKS_AT_ROUNDING = 16
_MOST_SETBACKS = 12


class _Progress(NamedTuple):
    sweeps: Array
    residual: Array  # the change over the last few sweeps
    slack: Array  # one less the discount over those sweeps
    scale: Array
    at_rounding: Array  # checks
    promised: Array  # the residual that plain sweeps would not have exceeded
    setbacks: Array  # checks at which it was exceeded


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


def _minus(first: Tables, second: Tables) -> list[Array]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _largest(tables: Tables) -> Array:
    return magnitude(functools.reduce(jnp.maximum, map(jnp.abs, tables)))


def iterate(joint: Joint, policy: Array | None) -> tuple[Array, Array, Array, Array]:
    """Kernel: Q, a bound on its error, the sweeps taken, and whether the bound is within the limit.

    It starts from the values of keeping to one arm for ever. Good policies end up keeping to one arm, and
    there that start is already exact. So the error falls as fast as policies settle, however near to 1 the
    discount is.

    Two things speed it up, and only the plain sweeps after them bound the error. It extrapolates, until that
    has done harm too often. And where the risk measure is dear, its worst-case distributions are held fixed
    for several cheap sweeps, which is modified policy iteration for the adversary.
    """
    discount, dear = joint.chains[0].discount, any(chain.is_dear for chain in joint.chains)
    cost_scale = functools.reduce(jnp.maximum, [chain.cost_scale() for chain in joint.chains])
    linear_sweeps = int(np.clip(max(c.num_moves // c.size for c in joint.chains) // 2, *_LINEAR_SWEEPS))
    limit = 2 * iteration_limit(discount)

    def unfinished(progress: _Progress) -> Array:
        # Rounding is the floor; short of it, stop well inside the error that counts as converged.
        target = jnp.maximum(error_limit(discount) / 200 * progress.slack, epsilon(discount))
        far = progress.residual > target * progress.scale
        return far & (progress.at_rounding < _CHECKS_AT_ROUNDING) & (progress.sweeps < limit)

    def advance(carry: tuple) -> tuple:
        checks, start, earlier, before = carry
        if dear:
            count, (q, weights) = jnp.int32(1), joint.weigh(start, policy)
        else:
            # One sweep is enough where the start is already the answer.
            count = jnp.where(checks == 0, jnp.int32(1), _SWEEPS_BETWEEN_CHECKS)
            sweep = lambda i, q: joint.sweep(q, policy, current_backend().keeper(i))  # noqa: E731
            q = lax.fori_loop(jnp.int32(0), count, sweep, start)
        residual, scale = _largest(_minus(q, start)), cost_scale + _largest(q)
        promised = before.promised * discount**count
        after = _Progress(
            sweeps=before.sweeps + count * unfinished(before),
            residual=residual,
            slack=1 - discount**count,
            scale=scale,
            at_rounding=before.at_rounding + (residual <= 16 * epsilon(scale) * scale),
            promised=jnp.where(checks == 0, jnp.inf, jnp.fmin(promised, residual)),
            setbacks=before.setbacks + (residual > promised),
        )
        going_on = unfinished(after)
        if dear:
            count = jnp.where(going_on.any(), linear_sweeps, 0)
            q = lax.fori_loop(0, count, lambda _, q: joint.sweep_under(weights, q, policy), q)
        step, bold = Step(q, _minus(q, start)), going_on & (after.setbacks < _MOST_SETBACKS)
        q = extrapolate(step, earlier, (bold & (checks > 1), bold & (checks > 2)), residual)
        return checks + 1, q, (step, earlier[0]), after

    start = [joint.as_table(arm, values) for arm, values in enumerate(_for_ever(joint.chains))]
    zero, unknown = jnp.zeros(discount.shape, jnp.int32), jnp.full_like(discount, jnp.inf)
    first = _Progress(zero, unknown, 1 - discount, cost_scale, zero, unknown, zero)
    _, q, _, (sweeps, residual, slack, scale, *_) = lax.while_loop(
        lambda carry: unfinished(carry[-1]).any(),
        advance,
        (jnp.int32(0), start, (Step(start, start),) * 2, first),
    )
    error = residual * (1 - slack) / slack + epsilon(scale) * scale / (1 - discount)
    converged = (discount < 1) & jnp.isfinite(error) & (error <= error_limit(scale) * scale)
    return jnp.stack(q), error, sweeps, converged
