"""Indices of an arm that wins or loses, under a Beta prior: the clinical trial."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbandits.core.precision import precise
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.markov.batching import as_batch_of_one, batch_last, map_problems
from jaxbandits.markov.entry import solver
from jaxbandits.markov.fixed_points import epsilon, implicit, raise_if_failed, unless_failed
from jaxbandits.markov.model import DISCOUNT, check_risk
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.risk.base import along_first_axis

_NEUTRAL = Expectation()
_TRACED_DEPTH = 512
_MOST_DEPTH = 300_000
_STAGES = 3


def bernoulli_index(
    a: ArrayLike,
    b: ArrayLike,
    discount: ArrayLike,
    risk: RiskMeasure = _NEUTRAL,
    switching_cost: ArrayLike = 0.0,
    *,
    tolerance: float = 1e-6,
    depth: int | None = None,
) -> Array:
    """The retirement index of a Beta(a, b) prior on a reward of 0 or 1; without risk, the Gittins index.

    Args:
        a: the prior's first shape plus the wins so far. `a` and `b` broadcast, so one call gives a table.
        b: its second shape plus the losses.
        discount: from 0 up to 1, which is left out.
        risk: the one-step measure, nested over time.
        switching_cost: paid before the first pull, in wins. With it, the result is the `switch` index.
        tolerance: the most by which cutting off learning may move an index.
        depth: the pulls ahead at which learning is cut off, which moves an index by at most
            discount^depth / (1 - discount). By default it follows from `tolerance`. A traced discount
            cannot set it: it is then 512, and the index is NaN if that is too few.

    Returns:
        Sure rewards a pull, in the shape of `a` and `b` together.

    >>> print(f"{bernoulli_index(1, 1, discount=0.9):.4f}")
    0.7029
    """
    positive = Range(low=0, open_low=True, ndim=None)
    given = precise(positive, "a", a), precise(positive, "b", b)
    xp = array_module(*given)
    alphas, betas = xp.broadcast_arrays(*map(xp.asarray, given))
    factor = precise(DISCOUNT, "discount", discount)
    tolerance = float(Range(0, 1, open_low=True).check("tolerance", tolerance))
    fee = precise(Range(low=0), "switching_cost", switching_cost)
    check_risk(risk)
    if is_traced(factor):
        depth = check_count("depth", depth or _TRACED_DEPTH, high=_MOST_DEPTH)
    else:
        needed = 1 + math.ceil(math.log(tolerance * (1 - float(factor)), max(float(factor), 0.01)))
        # Rounded up, so that nearby discounts share a program.
        depth = depth or needed + -needed % 2 ** max(4, needed.bit_length() - 3)
        depth = check_count(f"depth for discount {float(factor):g}", depth, low=needed, high=_MOST_DEPTH)
    indices, converged = indices_to_depth(alphas.ravel(), betas.ravel(), factor, risk, fee, depth)
    if is_traced(factor):
        indices = unless_failed(factor**depth <= tolerance * (1 - factor), indices)
    raise_if_failed(converged, "bernoulli_index", indices.dtype)
    return indices.reshape(alphas.shape)


@solver("depth")
def indices_to_depth(
    a: Array | np.ndarray,
    b: Array | np.ndarray,
    discount: ArrayLike,
    risk: RiskMeasure,
    fee: ArrayLike,
    depth: int,
) -> tuple[Array, Array]:
    """The index of each Beta(a[i], b[i]) with learning for `depth` pulls, and whether all converged."""

    def one(entry: Array) -> tuple[Array, Array]:
        problem = a[entry], b[entry], discount, risk, fee
        rate, converged = batch_last(functools.partial(_find_rate, depth), depth, problem)
        residual = functools.partial(as_batch_of_one(functools.partial(_worth, depth)), problem)
        return implicit(residual, rate, lambda slope, y: y / slope(jnp.ones_like(rate))), converged

    indices, converged = map_problems(one, len(a), depth)
    converged &= jnp.asarray(discount) < 1
    return unless_failed(converged, indices), converged.all()


def _worth(depth: int, problem: tuple, rate: Array) -> Array:
    """Kernel: the fee plus the cost of playing on against `rate`, by backward induction."""
    a, b, discount, risk, fee = problem

    def backup(pulls: Array, following: Array) -> Array:
        wins = jnp.arange(len(following) - 1, dtype=a.dtype)[:, None]
        chance = jnp.minimum((a[None] + wins) * (1 / (a + b + pulls))[None], 1)
        going_on = discount[None] * jnp.where(following < 0, following, 0)
        outcomes = jnp.stack([going_on[1:] - 1, going_on[:-1]])
        return rate[None] + along_first_axis(risk, outcomes, jnp.stack([chance, 1 - chance]))

    def step(values: Array, pulls: Array) -> tuple[Array, None]:
        return jnp.pad(backup(pulls, values), [(0, 1), (0, 0)]), None

    # At the cut-off the chance of a win stays as it is.
    values = (
        backup(jnp.asarray(depth, a.dtype), jnp.zeros((depth + 2, len(a)), a.dtype)) / (1 - discount)[None]
    )
    for stage in range(_STAGES, 0, -1):  # the lattice narrows towards the prior
        top, bottom = depth * stage // _STAGES, depth * (stage - 1) // _STAGES
        values = lax.scan(step, values[: top + 1], jnp.arange(top - 1, bottom - 1, -1, dtype=a.dtype))[0]
    return fee + values[0]


def _find_rate(depth: int, problem: tuple) -> tuple[Array, Array]:
    """Kernel: the root of `_worth`, by Newton's method inside a shrinking bracket."""
    a, b, *_, fee = problem
    small = 8 * epsilon(a) * (1 + fee)

    def improve(carry: tuple) -> tuple:
        count, rate, low, high, _ = carry
        worth, slope = jax.jvp(functools.partial(_worth, depth, problem), (rate,), (jnp.ones_like(rate),))
        low, high = jnp.where(worth <= 0, rate, low), jnp.where(worth >= 0, rate, high)
        newton = rate - worth / slope
        done = (jnp.abs(newton - rate) <= small) | (high - low <= small)
        inside = (low < newton) & (newton < high) & (count < 20)
        return count + 1, jnp.where(done, rate, jnp.where(inside, newton, (low + high) / 2)), low, high, done

    # The bound on truncation is loose, so a far shallower lattice gives nearly the same root.
    guess = _find_rate(depth // 6, problem)[0] if depth > 600 else a / (a + b)
    start = jnp.int32(0), guess, -fee, jnp.ones_like(a), jnp.zeros(a.shape, bool)
    _, rate, _, _, done = lax.while_loop(lambda carry: (carry[0] < 100) & ~carry[4].all(), improve, start)
    return rate, done
