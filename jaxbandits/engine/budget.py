"""A budget that reaches 0 when decimal arithmetic says so, though float32 cannot hold 0.1."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.envs import Environment
from jaxbandits.envs.units import is_whole
from jaxbandits.numerics.hints import quotient
from jaxbandits.numerics.total import Total


class Budget(NamedTuple):
    """The rewards so far, added to the first budget if there is one.

    Where a decimal unit is known, it counts whole units exactly. Otherwise `slack` bounds what float32's
    rounding of the rewards may have added up to, and a budget within that of 0 is gone.
    """

    total: Total
    slack: Array | None

    @classmethod
    def of(cls, env: Environment, units: Array) -> "Budget":
        initial = jnp.asarray(0 if env.initial_budget is None else env.initial_budget)
        if env.binary and jnp.issubdtype(initial.dtype, jnp.integer):
            return cls(Total.starting_at(initial.astype(jnp.int32)), None)
        initial = initial.astype(jnp.float32)
        if env.initial_budget is None:
            return cls(Total.starting_at(initial), None)
        scaled = initial * jnp.maximum(units, 1)
        whole = (units > 0) & is_whole(scaled)
        return cls(
            Total.starting_at(jnp.where(whole, jnp.rint(scaled), scaled)), _rounding(initial) * (units == 0)
        )

    def add(self, reward: Array, units: Array, *, where: Array | bool) -> "Budget":
        if self.slack is None:
            return Budget(self.total.add(reward, where=where), None)
        amount = jnp.where(units > 0, jnp.rint(reward * units), reward)
        return Budget(
            self.total.add(amount, where=where), self.slack + jnp.where(where, _rounding(amount), 0)
        )

    def value(self, units: Array) -> Array:
        """In units of reward."""
        return self.total.value if self.slack is None else quotient(self.total.value, jnp.maximum(units, 1))

    @property
    def is_gone(self) -> Array:
        return self.total.value <= (0 if self.slack is None else self.slack)


def _rounding(amount: Array) -> Array:
    """Two last bits, since a reward is often a difference, such as 1.1 - 1. Whole numbers are exact."""
    return jnp.where(amount == jnp.rint(amount), 0, 2**-22 * jnp.abs(amount))
