"""Everything that a job holds fixed, as one tree whose numbers are traced."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.runtime.backend import Backend

MAX_HORIZON = 10**9  # a budget plus this still fits in int32


class Setup(eqx.Module):
    """A prepared environment and policy, a JAX key and a horizon."""

    env: Environment
    policy: Policy
    key: Array
    horizon: Array
    units: Array  # see `envs.units.units_of`
    backend: Backend = eqx.field(static=True)
    reward_sums: bool = eqx.field(static=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed:
    """A tree, mostly a `Setup`, that `jax.jit` takes cheaply, even if it holds functions or strings."""

    arrays: list[Any]
    layout: tuple[Any, tuple[Any, ...], str] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, setup: Any, narrow: Callable[[Any], Array | None]) -> "Packed":
        leaves, structure = jax.tree.flatten(setup)
        arrays = list(map(narrow, leaves))
        others = tuple(leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
        return cls(arrays, (structure, others, ""))

    def unpack(self) -> Setup:
        structure, others, _ = self.layout
        return jax.tree.unflatten(
            structure, [o if a is None else a for a, o in zip(self.arrays, others, strict=True)]
        )

    def with_digest(self, digest: str) -> "Packed":
        """A digest of users' code makes JAX compile anew when that code has changed."""
        return Packed(self.arrays, (*self.layout[:2], digest))

    @property
    def program(self) -> Hashable:
        """Equal where one compiled program serves."""
        return self.layout, tuple(None if a is None else (a.shape, a.dtype) for a in self.arrays)


def as_32_bits(leaf: Any) -> Array | None:
    """Simulation fixes its own dtypes, so that enabling x64 changes no episode."""
    if not eqx.is_array_like(leaf):
        return None
    dtype = leaf.dtype if eqx.is_array(leaf) else np.result_type(leaf)
    for family, narrow in ((jnp.floating, jnp.float32), (jnp.signedinteger, jnp.int32)):
        if jnp.issubdtype(dtype, family):
            if isinstance(leaf, Array) and dtype == narrow and not leaf.weak_type:
                return leaf
            return leaf.astype(narrow) if is_traced(leaf) else jax.device_put(np.asarray(leaf, narrow))
    return leaf if isinstance(leaf, Array) else jnp.asarray(leaf)


def _is_key(value: Any) -> bool:
    if not eqx.is_array(value):
        return False
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key) or (value.dtype == np.uint32 and value.ndim > 0)


def check_key(key: Any) -> Array:
    if not _is_key(key):
        raise TypeError(f"key must be a JAX key, such as jax.random.key(0), got {key!r}")
    return key


def key_from_seed(seed: int) -> Array:
    """`jax.random.key(seed)`, but with all 64 bits kept whether or not x64 is enabled."""
    if _is_key(seed):
        raise TypeError("seed must be a whole number, such as 0, and not a JAX key; jb.rollout takes keys")
    check_count("seed", seed, low=0, high=2**63)
    words = jax.device_put(np.array(divmod(int(seed), 2**32), np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")
