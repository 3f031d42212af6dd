"""The retirement index: the sure reward rate at which playing an arm ties with retiring.

Every index of an arm is a root of one function, W(x; rate) = risk(c + rate + discount min(W(y; rate), 0)).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import as_batch_of_one, batch_last, lane_count, map_problems
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.fixed_points import (
    SMALL,
    dense_tangent_solve,
    epsilon,
    error_limit,
    implicit,
    iterative_tangent_solve,
    magnitude,
)
from jaxbandits.markov.gittins import gittins, nested_totals
from jaxbandits.markov.linear import can_factorise, sweep_budget
from jaxbandits.markov.stopping import Entry, Stopping, jacobian, search
from jaxbandits.risk import Expectation

_SAMPLES = 64  # rates at which W is found first, for all the roots to start from
_ROUGH = 1e-5  # their tolerance
_LEAST_SWEEPS = 40  # before Newton's method takes over
_MOST_LINEAR_SWEEPS, _SETTLED = 16, 1e-3  # under fixed distributions, between true sweeps


def retirement_rates(chain: Chain, entries: Entry) -> tuple[Array, Array]:
    """Each state's index under each way of entering, shape [entries, n], and whether all converged."""
    size = chain.size
    if type(chain.risk) is Expectation and size > SMALL and can_factorise(chain):
        return _by_nested_sets(chain, entries)
    count = len(entries.fee) * size
    if size > SMALL:
        rates, converged = _by_restarts(chain, entries)
    else:
        one = lambda root: _small_root(chain, *_root(entries, size, root))  # noqa: E731
        rates, converged = map_problems(one, count, chain.num_moves)
    return rates.reshape(-1, size), converged.all()


def neutral_form(chain: Chain) -> tuple[Array, Array, Array]:
    """The dense transitions, mean rewards and discount that `gittins` takes."""
    return chain.matrix(), -as_batch_of_one(Chain.mean_costs)(chain), chain.discount


def _by_nested_sets(chain: Chain, entries: Entry) -> tuple[Array, Array]:
    """Without risk the best sets are nested, and one factorisation serves them all."""
    neutral = neutral_form(chain)
    reward, time = (total[None] for total in nested_totals(*neutral, gittins(*neutral)))
    fee, weight, wait = (x[:, None, None] for x in entries)
    rates = ((weight * reward - fee) / (weight * time + wait)).max(axis=2)
    error = epsilon(rates) / (1 - chain.discount)
    return rates, jnp.isfinite(rates).all() & (error > 0) & (error <= error_limit(rates))


def _root(entries: Entry, size: int, number: Array) -> tuple[Array, Entry]:
    """The state and the entry of the roots with these numbers."""
    return number % size, Entry(*(field[number // size] for field in entries))


def _finish(chain: Chain, first: Stopping, state: Array, entry: Entry) -> tuple[Array, Array, Array]:
    """Kernel: W and the rate by Newton's method, unless they are done, and whether to trust them."""
    start = jnp.arange(chain.size)[:, None] == state[None]
    found = search(chain, first, jnp.zeros(()), (start, entry)) if can_factorise(chain) else first
    # A residual is a change in the costs, and moves the index by no more than its own size.
    error = found.residual + epsilon(found.rate) * magnitude(found.values)
    trusted = jnp.isfinite(error) & (error <= error_limit(error) * (chain.cost_scale() + jnp.abs(found.rate)))
    return found.values, found.rate, found.done & trusted & (chain.discount < 1)


def _small_root(chain: Chain, state: Array, entry: Entry) -> tuple[Array, Array]:
    """One index of a small arm. Under `vmap`, roots and arms are solved side by side."""
    kernel = lambda chain, *root: _finish(chain, Stopping.unknown(chain), *root)  # noqa: E731
    values, rate, converged = batch_last(kernel, chain.num_moves, chain, state, entry)
    going_on = values < 0

    def residual(unknowns: Array) -> Array:
        values, rate = unknowns[:-1], unknowns[-1]
        backed_up = as_batch_of_one(Chain.backup)(chain, jnp.where(going_on, values, 0))
        return jnp.append(values - backed_up - rate, entry.excess(values[state], rate))

    def bordered() -> Array:
        top = jnp.column_stack([jacobian(chain, values, going_on), -jnp.ones_like(values)])
        return jnp.vstack([top, jnp.append(entry.weight * (jnp.arange(chain.size) == state), entry.wait)])

    return implicit(residual, jnp.append(values, rate), dense_tangent_solve(bordered))[-1], converged


def _unless_retired(values: Array) -> Array:
    return jnp.where(values < 0, values, 0)


def _restart(state: Array, entry: Entry, backed_up: Array) -> tuple[Array, Array]:
    """Kernel: W after a backup, at the rate which then makes `state` tie with retiring.

    Together they shrink the range of W's errors by the discount or more, and a shift common to all states,
    which is what value iteration is slowest to mend, goes at once.
    """
    here = jnp.take_along_axis(backed_up, state[None], axis=0, mode="clip")[0]
    rate = -entry.excess(here, jnp.zeros(())) / (entry.weight + entry.wait)
    return backed_up + rate[None], rate


def _relax(
    chain: Chain, state: Array, entry: Entry, values: Array, tolerance: float, matters: Any = True
) -> Stopping:
    """Kernel: repeat `_restart` until W settles where it `matters`, or Newton's method is cheaper."""
    cost_scale, budget = chain.cost_scale(), sweep_budget(chain, _LEAST_SWEEPS, factorisations=5)

    def change(values: Array, before: Array) -> Array:
        return magnitude(jnp.where(matters, values - before, 0))

    def settle(weights: list[Array], values: Array, residual: Array) -> Array:
        """Cheap sweeps under fixed distributions, while they move W by a fair part of `residual`."""

        def sweep(carry: tuple) -> tuple:
            count, before, _ = carry
            values, _ = _restart(state, entry, chain.backup_under(weights, _unless_retired(before)))
            moving = (residual > 0) & (change(values, before) > _SETTLED * residual)
            return count + 1, values, moving.any() & (count < _MOST_LINEAR_SWEEPS)

        return lax.while_loop(lambda carry: carry[2], sweep, (jnp.int32(1), values, (residual > 0).any()))[1]

    def sweep(carry: tuple[Array, Stopping]) -> tuple[Array, Stopping]:
        count, before = carry
        ahead = _unless_retired(before.values)
        backed_up, weights = chain.weigh(ahead) if chain.is_dear else (chain.backup(ahead), [])
        values, rate = _restart(state, entry, backed_up)
        residual, level = change(values, before.values), cost_scale + jnp.abs(rate)
        done = residual <= tolerance * level + 8 * epsilon(rate) * (level + magnitude(values))
        if chain.is_dear:
            values = settle(weights, values, jnp.where(done, 0, residual))
        return count + 1, Stopping(values, rate, residual, done)

    def unfinished(carry: tuple[Array, Stopping]) -> Array:
        count, found = carry
        return (count < budget) & ~(found.done | jnp.isnan(found.residual)).all()

    return lax.while_loop(unfinished, sweep, (jnp.int32(0), Stopping.unknown(chain)._replace(values=values)))[
        1
    ]


def _by_restarts(chain: Chain, entries: Entry) -> tuple[Array, Array]:
    """All indices of a large arm, a few roots at a time. The backups for each do not grow with n."""
    size, count = chain.size, len(entries.fee) * chain.size
    width = lane_count(chain.num_moves, count)
    lanes = chain.lanes(width)
    fixed, fixed_entries = lax.stop_gradient((lanes, entries))
    guess, reach = _first_guess(fixed, fixed_entries), fixed.reach()

    @jax.checkpoint
    def solve(numbers: Array) -> tuple[Array, Array]:
        root, live = _root(fixed_entries, size, numbers), _root(entries, size, numbers)
        # An index depends only on the states ahead. In an arm that wears, those behind are the slow ones.
        ahead = (reach[:, None] >= reach[root[0]][None]).all(axis=2)
        found = _relax(fixed, *root, guess(*root)[0], error_limit(chain.discount) / 1000, ahead)
        values, rate, converged = _finish(fixed, found, *root)

        def residual(unknowns: Array) -> Array:
            return unknowns - jnp.vstack(_restart(*live, lanes.backup(_unless_retired(unknowns[:-1]))))

        solution = implicit(residual, jnp.vstack([values, rate]), iterative_tangent_solve(chain.discount))
        return solution[-1], converged

    # Neighbouring roots take about as many sweeps, so none waits long for another.
    order = jnp.argsort(guess(*_root(fixed_entries, size, jnp.arange(count)))[1])
    rates, converged = _in_lanes(solve, order, width)
    return rates[jnp.argsort(order)], converged


def _in_lanes(function: Callable[[Array], Any], numbers: Array, width: int) -> Any:
    """`function` of `width` numbers at a time. Its results have them along the first axis."""
    padded = jnp.pad(numbers, (0, -len(numbers) % width), mode="edge").reshape(-1, width)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(numbers)], lax.map(function, padded))


def _first_guess(lanes: Chain, entries: Entry) -> Callable[[Array, Entry], tuple[Array, Array]]:
    """W and the rate for any roots, by interpolation between a sample of roots that are solved roughly."""
    size, unknown = lanes.size, Stopping.unknown(lanes)
    count = len(entries.fee) * size
    if count < 4 * _SAMPLES:
        return lambda state, _: (unknown.values, jnp.zeros(state.shape))

    def sample(numbers: Array) -> tuple[Array, Array]:
        found = _relax(lanes, *_root(entries, size, numbers), unknown.values, _ROUGH)
        return found.values.T, found.rate

    values, rates = _in_lanes(sample, jnp.arange(_SAMPLES) * (count - 1) // (_SAMPLES - 1), len(unknown.rate))
    order = jnp.argsort(rates)
    values, rates = values[order], rates[order]

    def guess(state: Array, entry: Entry) -> tuple[Array, Array]:
        excess = Entry(*(field[None] for field in entry)).excess(values[:, state], rates[:, None])
        above = jnp.clip((excess < 0).sum(axis=0), 1, len(rates) - 1)  # the excess rises with the rate
        low, high = (jnp.take_along_axis(excess, row[None], axis=0)[0] for row in (above - 1, above))
        share = jnp.clip(jnp.where(high > low, low / (low - high), 0), 0, 1)
        between = values[above - 1].T * (1 - share)[None] + values[above].T * share[None]
        return between, rates[above - 1] * (1 - share) + rates[above] * share

    return guess
