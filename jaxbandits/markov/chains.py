"""One arm on its own: the nested risk of playing it while it stays in a set of states."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.markov.batching import as_batch_of_one, batch_last
from jaxbandits.markov.fixed_points import (
    dense_tangent_solve,
    epsilon,
    error_limit,
    implicit,
    magnitude,
    solve_chain,
)
from jaxbandits.markov.model import Arm, in_dtype
from jaxbandits.risk import RiskMeasure
from jaxbandits.risk.base import along_first_axis, worst_case

NEWTON_STEPS = 100  # they take a handful; this only ends a run that cannot converge


class Chain(NamedTuple):
    """An arm with its matrices as [next state, state]. In a kernel, fields gain an axis of instances."""

    transitions: Array
    costs: Array
    discount: Array
    risk: RiskMeasure

    @classmethod
    def of(cls, arm: Arm, discount: Array, risk: RiskMeasure) -> "Chain":
        return in_dtype(cls(arm.transitions.T, arm.move_costs.T, discount, risk), arm.transitions.dtype)

    def outcomes(self, values: Array) -> Array:
        return self.costs + (self.discount[None] * values)[:, None]

    def backup(self, values: Array) -> Array:
        """The risk of one move followed by `values`."""
        return along_first_axis(self.risk, self.outcomes(values), self.transitions)

    def linearize(self, values: Array, going_on: Array) -> tuple[Array, Array]:
        """The backup of `values` on the states `going_on`, and its derivative as [next state, state]."""
        backed_up, weights = worst_case(
            self.risk, self.outcomes(jnp.where(going_on, values, 0)), self.transitions
        )
        return backed_up, weights * (self.discount[None] * going_on)[:, None]

    def cost_scale(self) -> Array:
        return magnitude(jnp.where(self.transitions > 0, self.costs, 0))


def settled(residual: Array, previous: Array, scale: Array) -> Array:
    """Whether a residual is down to rounding: tiny, or small and no longer falling."""
    unit = epsilon(scale) * scale
    return (residual <= 2 * unit) | ((residual <= 64 * unit) & (residual >= previous / 2))


def play_within(chain: Chain, going_on: Array) -> tuple[Array, Array]:
    """Kernel: W = risk(c + discount W on `going_on`), and a bound on its relative error.

    Newton's method here is policy iteration for an adversary who picks the worst-case distributions.
    """
    cost_scale = chain.cost_scale()

    def improve(carry: tuple) -> tuple:
        count, values, previous, done, _ = carry
        backed_up, moves = chain.linearize(values, going_on)
        residual, scale = magnitude(backed_up - values), cost_scale + magnitude(values)
        done |= settled(residual, previous, scale)
        step = solve_chain(moves, (backed_up - values)[None])[0]
        error = (residual / jnp.where(scale > 0, scale, 1) + epsilon(scale) / 2) / (1 - chain.discount)
        return count + 1, jnp.where(done[None], values, values + step), residual, done, error

    unknown = jnp.full_like(cost_scale, jnp.inf)
    start = jnp.int32(0), jnp.zeros_like(chain.costs[0]), unknown, jnp.zeros(cost_scale.shape, bool), unknown
    _, values, _, done, error = lax.while_loop(lambda c: (c[0] < NEWTON_STEPS) & ~c[3].all(), improve, start)
    return values, done & (error >= 0) & (error <= error_limit(values))


def value_within(chain: Chain, going_on: Array) -> tuple[Array, Array]:
    """`play_within` for one instance, with implicit derivatives."""
    values, converged = batch_last(play_within, chain.costs.size, chain, going_on)

    def jacobian() -> Array:
        moves = as_batch_of_one(Chain.linearize)(chain, values, going_on)[1]
        return jnp.eye(len(values), dtype=values.dtype) - moves.T

    def residual(values: Array) -> Array:
        return values - as_batch_of_one(Chain.backup)(chain, jnp.where(going_on, values, 0))

    return implicit(residual, values, dense_tangent_solve(jacobian)), converged
