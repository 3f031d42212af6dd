"""The linear system of a chain that goes on within a set of states."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.markov.batching import map_in_batches, side_by_side
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.fixed_points import SMALL, epsilon, iteration_limit, magnitude

MOST_FACTORISED = 3000  # states of a sparse arm for which a dense matrix is ever built
_FEWEST_SWEEPS = 100  # where a factorisation costs less than these, it is done at once
_REDUCTION = 1e-4  # of the residual by sweeps; Newton's method, around them, does the rest


def can_factorise(chain: Chain) -> bool:
    return chain.is_dense or chain.size <= MOST_FACTORISED


def sweep_budget(chain: Chain, least: int = 0, *, factorisations: int = 1) -> Array:
    """Sweeps over the moves that cost as much as some factorisations, or all that can be needed."""
    limit = iteration_limit(chain.discount).max()
    return (
        jnp.minimum(limit, least + factorisations * _sweeps_like_lu(chain)) if can_factorise(chain) else limit
    )


def _sweeps_like_lu(chain: Chain) -> int:
    return min(chain.size**3 // (32 * chain.num_moves), 10**8)


def solve_chain(chain: Chain, going_on: Array, right: Array) -> Array:
    """Kernel: the u with u = right + discount P (u on `going_on`); `right` is [R, n, instances].

    For a large sparse arm the answer may be only a step of Newton's method, good to a few digits.
    """
    if chain.size <= SMALL:
        return _eliminate(chain, going_on, right)
    if chain.is_dense or _sweeps_like_lu(chain) < _FEWEST_SWEEPS:
        return _factorise(chain, going_on, right)
    solution, close = _sweep(chain, going_on, right)
    if not can_factorise(chain):
        return solution
    # A loop of at most one trip, since under `vmap` a conditional would take both branches.
    finish = lambda _: (_factorise(chain, going_on, right), jnp.bool_(True))  # noqa: E731
    return lax.while_loop(lambda carry: ~carry[1], finish, (solution, close))[0]


def _for_instances(function: Callable[..., Array], arguments: Any, at_once: int) -> Array:
    """`function` of each instance's arguments, `at_once` at a time. Shared arguments are not copied."""
    count = max(leaf.shape[-1] for leaf in jax.tree.leaves(arguments))

    def one(instance: Array) -> Array:
        return function(*jax.tree.map(lambda x: x[..., instance if x.shape[-1] > 1 else 0], arguments))

    return jnp.moveaxis(map_in_batches(one, jnp.arange(count), at_once), 0, -1)


def _factorise(chain: Chain, going_on: Array, right: Array) -> Array:
    def solve(chain: Chain, going_on: Array, right: Array) -> Array:
        moves = chain.matrix() * (chain.discount * going_on)[None]
        return jnp.linalg.solve(jnp.eye(chain.size, dtype=right.dtype) - moves, right.T).T

    return _for_instances(solve, (chain, going_on, right), side_by_side(chain.size**2))


def _eliminate(chain: Chain, going_on: Array, right: Array) -> Array:
    """Gauss-Jordan elimination, side by side. Discounted rows dominate their diagonal, so none is swapped."""
    size = chain.size
    if chain.is_dense:
        moves = chain.groups[0].probabilities
    else:
        moves = _for_instances(lambda each: each.matrix().T, (chain,), right.shape[-1])
    columns = jnp.eye(size, dtype=right.dtype)[..., None] - moves * (chain.discount[None] * going_on)[:, None]

    for k in range(size):
        pivots, columns = columns[0], columns[1:]
        # Taking 1 from the pivot makes the same subtraction divide row k by it.
        factors = (pivots - (np.arange(size) == k)[:, None]) / pivots[k][None]
        columns, right = (rest - factors[None] * rest[:, k, None] for rest in (columns, right))
    return right


def _sweep(chain: Chain, going_on: Array, right: Array) -> tuple[Array, Array]:
    """The sum of the series, and whether its terms have become small within the budget."""
    budget, small = sweep_budget(chain), jnp.maximum(_REDUCTION, epsilon(right)) * jax.vmap(magnitude)(right)

    def add_terms(carry: tuple) -> tuple:
        count, solution, term, _ = carry
        term = jax.vmap(chain.expected)(jnp.where(going_on[None], term, 0))
        return count + 1, solution + term, term, ~(jax.vmap(magnitude)(term) > small).any()

    start = jnp.int32(0), right, right, jnp.bool_(False)
    _, solution, _, close = lax.while_loop(lambda carry: (carry[0] < budget) & ~carry[3], add_terms, start)
    return solution, close
