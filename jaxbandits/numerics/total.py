"""Running sums that do not stall in 32 bits."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Total(NamedTuple):
    """An exact int32 count, or a float32 sum with Kahan's compensation."""

    value: Array
    lost: Array | None

    @classmethod
    def starting_at(cls, value: Array) -> "Total":
        return cls(value, None if jnp.issubdtype(value.dtype, jnp.integer) else jnp.zeros_like(value))

    def add(self, amount: Array, *, where: Array | bool) -> "Total":
        if self.lost is None:
            return Total(self.value + jnp.where(where, amount, 0), None)
        owed = amount + self.lost
        value = self.value + owed
        lost = owed - (value - self.value)
        return Total(jnp.where(where, value, self.value), jnp.where(where, lost, self.lost))
