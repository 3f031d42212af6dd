"""The retirement index: the sure reward rate at which playing an arm ties with retiring."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import as_batch_of_one, batch_last, map_problems
from jaxbandits.markov.chains import NEWTON_STEPS, Chain, settled
from jaxbandits.markov.fixed_points import (
    SMALL,
    dense_tangent_solve,
    epsilon,
    error_limit,
    implicit,
    magnitude,
    solve_chain,
)
from jaxbandits.markov.gittins import gittins, nested_totals
from jaxbandits.risk import Expectation

_HASTY_STEPS = 8


class Entry(NamedTuple):
    """The index is the rate at which `fee + weight * W(x; rate) + wait * rate` is zero."""

    fee: Array
    weight: Array
    wait: Array

    @classmethod
    def of(cls, fees: Array, delays: Array, discount: Array) -> "Entry":
        weight = delay_factor(discount, delays)
        return cls(fees, weight, (1 - weight) / (1 - discount))


def delay_factor(discount: Array, delays: Array) -> Array:
    """discount ** delays, with a finite derivative at a discount of 0."""
    return jnp.where(delays > 0, discount ** jnp.maximum(delays, 1).astype(discount.dtype), 1)


class _Search(NamedTuple):
    steps: Array
    values: Array
    rate: Array
    going_on: Array
    residual: Array
    evaluated: Array
    done: Array


def _find_rate(chain: Chain, start: Array, entry: Entry) -> tuple[Array, Array, Array]:
    """Kernel: W and the rate for the one-hot state `start`, by Newton's method on both.

    It is a game between the player, who picks where to go on, and the worst-case distributions. Moving
    both at once is quick but can cycle, so after a few steps the player waits until the other has settled.
    """
    cost_scale = chain.cost_scale()

    def improve(search: _Search) -> _Search:
        count, values, rate, going_on, previous, evaluated, done = search
        may_move = (count < _HASTY_STEPS) | evaluated
        going_on = jnp.where(may_move[None], values < 0, going_on)
        backed_up, moves = chain.linearize(values, going_on)
        gap = backed_up + rate[None] - values
        residual = magnitude(gap)
        evaluated = (count > 0) & settled(residual, previous, cost_scale + jnp.abs(rate) + magnitude(values))
        done |= evaluated & may_move

        step, time = solve_chain(moves, jnp.stack([gap, jnp.ones_like(gap)]))
        value_here, time_here = (jnp.where(start, x, 0).sum(axis=0) for x in (values + step, time))
        excess = entry.fee + entry.weight * value_here + entry.wait * rate
        change = -excess / (entry.weight * time_here + entry.wait)
        values = jnp.where(done[None], values, values + step + change[None] * time)
        return _Search(
            count + 1, values, jnp.where(done, rate, rate + change), going_on, residual, evaluated, done
        )

    no, zero = jnp.zeros(cost_scale.shape, bool), jnp.zeros_like(cost_scale)
    search = _Search(jnp.int32(0), jnp.zeros_like(chain.costs[0]), zero, start, zero + jnp.inf, no, no)
    limit = NEWTON_STEPS + 10 * len(start)
    search = lax.while_loop(lambda search: (search.steps < limit) & ~search.done.all(), improve, search)
    # A residual is a change in the costs, and moves the index by no more than its own size.
    error = search.residual + epsilon(zero) * magnitude(search.values)
    trusted = jnp.isfinite(error) & (error <= error_limit(zero) * (cost_scale + jnp.abs(search.rate)))
    return search.values, search.rate, search.done & trusted & (chain.discount < 1)


def _rate(chain: Chain, start: Array, entry: Entry) -> tuple[Array, Array]:
    values, rate, converged = batch_last(_find_rate, chain.costs.size, chain, start, entry)
    going_on = values < 0

    def residual(unknowns: Array) -> Array:
        values, rate = unknowns[:-1], unknowns[-1]
        backed_up = as_batch_of_one(Chain.backup)(chain, jnp.where(going_on, values, 0))
        excess = entry.fee + entry.weight * jnp.where(start, values, 0).sum() + entry.wait * rate
        return jnp.append(values - backed_up - rate, excess)

    def jacobian() -> Array:
        moves = as_batch_of_one(Chain.linearize)(chain, values, going_on)[1]
        top = jnp.column_stack([jnp.eye(len(start), dtype=rate.dtype) - moves.T, -jnp.ones_like(values)])
        return jnp.vstack([top, jnp.append(entry.weight * start, entry.wait)])

    return implicit(residual, jnp.append(values, rate), dense_tangent_solve(jacobian))[-1], converged


def retirement_rates(chain: Chain, entries: Entry) -> tuple[Array, Array]:
    """Each state's index under each way of entering, shape [entries, n], and whether all converged."""
    size = len(chain.costs)
    if type(chain.risk) is Expectation and size > SMALL:
        # Without risk the best sets are nested, and one factorisation serves them all.
        neutral = chain.transitions.T, -(chain.transitions * chain.costs).sum(axis=0), chain.discount
        reward, time = (total[None] for total in nested_totals(*neutral, gittins(*neutral)))
        fee, weight, wait = (x[:, None, None] for x in entries)
        rates = ((weight * reward - fee) / (weight * time + wait)).max(axis=2)
        error = epsilon(rates) / (1 - chain.discount)
        return rates, jnp.isfinite(rates).all() & (error > 0) & (error <= error_limit(rates))

    def one(problem: Array) -> tuple[Array, Array]:
        return _rate(chain, jnp.arange(size) == problem % size, Entry(*(x[problem // size] for x in entries)))

    rates, converged = map_problems(one, len(entries.fee) * size, chain.costs.size)
    return rates.reshape(-1, size), converged.all()
