"""One arm on its own: playing it within a set of states, or until it is best to stop.

Newton's method here is policy iteration for an adversary who picks the worst-case distributions.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import as_batch_of_one, batch_last
from jaxbandits.markov.chains import Chain
from jaxbandits.markov.fixed_points import dense_tangent_solve, epsilon, error_limit, implicit, magnitude
from jaxbandits.markov.linear import solve_chain
from jaxbandits.numerics.folds import total

NEWTON_STEPS = 100  # they take a handful; this only ends a run that cannot converge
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

    def excess(self, value: Array, rate: Array) -> Array:
        return self.fee + self.weight * value + self.wait * rate


def delay_factor(discount: Array, delays: Array) -> Array:
    """discount ** delays, with a finite derivative at a discount of 0."""
    return jnp.where(delays > 0, discount ** jnp.maximum(delays, 1).astype(discount.dtype), 1)


def _settled(residual: Array, previous: Array, scale: Array) -> Array:
    """Whether a residual is down to rounding: tiny, or small and no longer falling."""
    unit = epsilon(scale) * scale
    return (residual <= 2 * unit) | ((residual <= 64 * unit) & (residual >= previous / 2))


def _is_accurate(residual: Array, scale: Array, discount: Array) -> Array:
    """Whether values with this residual are within the error limit."""
    error = (residual / jnp.where(scale > 0, scale, 1) + epsilon(scale) / 2) / (1 - discount)
    return (error >= 0) & (error <= error_limit(scale))


def play_within(chain: Chain, going_on: Array) -> tuple[Array, Array]:
    """Kernel: W = risk(c + discount W on `going_on`), and whether it converged."""
    cost_scale = chain.cost_scale()

    def improve(carry: tuple) -> tuple:
        count, values, previous, done = carry
        backed_up, worst = chain.linearize(jnp.where(going_on, values, 0))
        residual = magnitude(backed_up - values)
        done |= _settled(residual, previous, cost_scale + magnitude(values))
        step = solve_chain(worst, going_on, jnp.where(done[None], 0, backed_up - values)[None])[0]
        return count + 1, values + step, residual, done

    start = jnp.int32(0), jnp.zeros(going_on.shape, cost_scale.dtype), cost_scale + jnp.inf, cost_scale < 0
    _, values, residual, done = lax.while_loop(lambda c: (c[0] < NEWTON_STEPS) & ~c[3].all(), improve, start)
    return values, done & _is_accurate(residual, cost_scale + magnitude(values), chain.discount)


def value_within(chain: Chain, going_on: Array) -> tuple[Array, Array]:
    """`play_within` for one instance, with implicit derivatives."""
    values, converged = batch_last(play_within, chain.num_moves, chain, going_on)

    def residual(values: Array) -> Array:
        return values - as_batch_of_one(Chain.backup)(chain, jnp.where(going_on, values, 0))

    return implicit(
        residual, values, dense_tangent_solve(lambda: jacobian(chain, values, going_on))
    ), converged


def jacobian(chain: Chain, values: Array, going_on: Array) -> Array:
    """That of W - risk(c + discount W on `going_on`) in W, for one instance."""
    worst = as_batch_of_one(Chain.worst)(chain, jnp.where(going_on, values, 0))
    return jnp.eye(chain.size, dtype=values.dtype) - worst.matrix() * (chain.discount * going_on)[None]


class Stopping(NamedTuple):
    """Values [n, instances] of going on for one move and then stopping at best, at a rate for each."""

    values: Array
    rate: Array
    residual: Array
    done: Array

    @classmethod
    def unknown(cls, chain: Chain) -> "Stopping":
        zero = jnp.zeros_like(chain.discount)
        return cls(jnp.zeros((chain.size, len(zero)), zero.dtype), zero, zero + jnp.inf, zero < 0)


def search(chain: Chain, first: Stopping, retire: Array, root: tuple[Array, Entry] | None = None) -> Stopping:
    """Kernel: W = risk(c + rate + discount min(W, retire)), from a first guess.

    With a `root`, a one-hot state and a way to enter it, the rate is found too, as that state's index.
    It is a game between the player, who picks where to go on, and the worst-case distributions. Moving
    both at once is quick but can cycle, so after a few steps the player waits until the other has settled.
    """
    cost_scale = chain.cost_scale()

    def improve(carry: tuple) -> tuple:
        count, going_on, evaluated, (values, rate, previous, was_done) = carry
        may_move = (count < _HASTY_STEPS) | evaluated
        going_on = jnp.where(may_move[None], values < retire, going_on)
        backed_up, worst = chain.linearize(jnp.where(going_on, values, retire))
        gap = backed_up + rate[None] - values
        residual = jnp.where(was_done, previous, magnitude(gap))
        evaluated = (count > 0) & _settled(residual, previous, cost_scale + jnp.abs(rate) + magnitude(values))
        done = was_done | (evaluated & may_move)

        right = jnp.stack([gap] if root is None else [gap, jnp.ones_like(gap)])
        step, *times = solve_chain(worst, going_on, jnp.where(done[None, None], 0, right))
        if root is not None:
            (start, entry), (time,) = root, times
            value_here, time_here = (total(jnp.where(start, x, 0)) for x in (values + step, time))
            change = jnp.where(
                done, 0, -entry.excess(value_here, rate) / (entry.weight * time_here + entry.wait)
            )
            step, rate = step + change[None] * time, rate + change
        return count + 1, going_on, evaluated, Stopping(values + step, rate, residual, done)

    limit = NEWTON_STEPS + 10 * chain.size

    def unfinished(carry: tuple) -> Array:
        count, *_, found = carry
        return (count < limit) & ~(found.done | jnp.isnan(found.residual)).all()

    start = jnp.int32(0), first.values < retire, jnp.zeros_like(first.done), first
    return lax.while_loop(unfinished, improve, start)[-1]


def stop_against(chain: Chain, retire: Array) -> tuple[Array, Array]:
    """Q = risk(c + discount min(Q, retire)) for each column of `retire`, and whether all converged.

    `chain` is one instance, `retire` is [n or 1, L], and Q is [n, L]. It has no derivatives.
    """
    lanes, retire = lax.stop_gradient((chain.lanes(retire.shape[1]), retire))
    values, _, residual, done = search(lanes, Stopping.unknown(lanes), retire)
    scale = lanes.cost_scale() + magnitude(values)
    return values, (done & _is_accurate(residual, scale, lanes.discount)).all()
