"""Risk-neutral indices in O(n^3), by eliminating states from the largest index down."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

# Rank-one updates are deferred, and applied together by one matrix product, after Nino-Mora. Each step reads
# those deferred and each product passes over the matrix, so the traffic is least near 1.5 sqrt(n) of them.
_DEFERRED_FOR_ROOT = 1.5
_STAGES, _LEAST_STAGE = 5, 256


class _Remaining(NamedTuple):
    """The chain watched only on the states not yet eliminated."""

    moves: Array  # discounted probabilities
    reward: Array  # until the next visit to a remaining state
    time: Array  # discounted, likewise
    states: Array  # their original numbers


def _eliminate(
    chain: _Remaining, discount: Array, blocks: int, width: int
) -> tuple[_Remaining, Array, Array]:
    """Take out `blocks * width` states. Returns the rest, and those states with their indices."""
    size = len(chain.states)

    def take_block(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        moves, *vectors = carry

        def take_best(carry: tuple, slot: Array) -> tuple[tuple, tuple[Array, Array]]:
            columns, rows, column, row, reward, time, left = carry
            # Stored a step late: written before they are read, the deferred updates need no copy.
            columns = lax.dynamic_update_index_in_dim(columns, column, slot, 0)
            rows = lax.dynamic_update_index_in_dim(rows, row, slot, 0)
            best = jnp.argmax(jnp.where(left, reward / time, -jnp.inf))
            left &= jnp.arange(size) != best
            row = jnp.where(left, moves[best] + jnp.dot(columns[:, best], rows, precision="highest"), 0)
            column = moves[:, best] + jnp.dot(rows[:, best], columns, precision="highest")
            # This is 1 - moves[best, best], without the cancellation.
            column = jnp.where(left, column, 0) / ((1 - discount) * time[best] + row.sum())
            vectors = reward + column * reward[best], time + column * time[best], left
            return (columns, rows, column, row, *vectors), (best, reward[best] / time[best])

        pending = jnp.zeros((width, size), moves.dtype)
        start = pending, pending, pending[0], pending[0], *vectors
        (columns, rows, column, row, *vectors), taken = lax.scan(take_best, start, jnp.arange(width))
        columns, rows = columns.at[0].set(column), rows.at[0].set(row)  # the first step left that slot empty
        return (moves + jnp.dot(columns.T, rows, precision="highest"), *vectors), taken

    start = chain.moves, chain.reward, chain.time, jnp.ones(size, bool)
    (moves, reward, time, left), (taken, indices) = lax.scan(take_block, start, length=blocks)
    (kept,) = jnp.nonzero(left, size=size - blocks * width)
    rest = _Remaining(
        moves.at[kept[:, None], kept[None]].get(mode="promise_in_bounds"),
        reward[kept],
        time[kept],
        chain.states[kept],
    )
    return rest, chain.states[taken.ravel()], indices.ravel()


def _ranked(transitions: Array, rewards: Array, discount: Array) -> tuple[Array, Array]:
    """The states from the largest index down, and those indices."""
    size = len(rewards)
    chain = _Remaining(discount * transitions, rewards, jnp.ones_like(rewards), jnp.arange(size))
    stages = []
    # Shrinking the matrix a few times saves most of the work on states already gone.
    while remaining := len(chain.states):
        width = min(remaining, 16 * max(2, round(_DEFERRED_FOR_ROOT * math.sqrt(remaining) / 16)))
        blocks = min(remaining, max(size // _STAGES, _LEAST_STAGE)) // width
        chain, *stage = _eliminate(chain, discount, blocks, width)
        stages.append(stage)
    order, indices = map(jnp.concatenate, zip(*stages, strict=True))
    return order, indices


def _factor(transitions: Array, rewards: Array, discount: Array, order: Array) -> tuple[Array, Array]:
    """Differentiable elimination in a known order.

    With I - discount P = LU in that order, returns U and L^-1 [rewards, 1]. Leading blocks of these
    solve the problem on each of the nested sets of states.
    """
    system = jnp.eye(len(order), dtype=rewards.dtype) - discount * transitions[order][:, order]
    # The transpose's columns dominate its diagonal, so LAPACK exchanges no rows.
    factors = lax.linalg.lu(system.T)[0].T
    right = jnp.stack([rewards[order], jnp.ones_like(rewards)], axis=1)
    return factors, solve_triangular(factors, right, lower=True)


@jax.custom_jvp
def gittins(transitions: Array, rewards: Array, discount: Array) -> Array:
    """Each state's index, from its mean reward."""
    order, indices = _ranked(transitions, rewards, discount)
    return jnp.zeros_like(indices).at[order].set(indices, unique_indices=True)


@gittins.defjvp
def _gittins_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    indices = gittins(*primals)
    order = jnp.argsort(-lax.stop_gradient(indices))

    def in_fixed_order(transitions: Array, rewards: Array, discount: Array) -> Array:
        reward, time = _factor(transitions, rewards, discount, order)[1].T
        return (reward / time)[jnp.argsort(order)]

    return indices, jax.jvp(in_fixed_order, primals, tangents)[1]


def nested_totals(transitions: Array, rewards: Array, discount: Array, indices: Array) -> tuple[Array, Array]:
    """Discounted reward and time from each state, going on within the k best states; shape [n, n + 1]."""
    order = jnp.argsort(-lax.stop_gradient(indices))
    factors, reduced = _factor(transitions, rewards, discount, order)
    # P U^-1: what the k-th state, once added to the set, contributes from each start.
    reach = solve_triangular(factors, transitions[:, order].T, trans="T", unit_diagonal=True).T
    reward, time = (
        jnp.concatenate([first[:, None], discount * reach * reduced[None, :, i]], axis=1).cumsum(axis=1)
        for i, first in enumerate((rewards, jnp.ones_like(rewards)))
    )
    return reward, time
