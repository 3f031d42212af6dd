"""Everything that a run holds fixed, as one tree whose numbers are traced."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy, IndexPolicy, Policy
from jaxbandits.runtime.backend import Backend, current_backend

MAX_HORIZON = 10**9  # a budget plus this still fits in int32


class Setup(eqx.Module):
    """A problem, a policy ready for it, a JAX key and a horizon."""

    env: Environment
    policy: BasePolicy
    key: Array
    horizon: Array
    backend: Backend = eqx.field(static=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Packed:
    """A `Setup` that `jax.jit` takes cheaply, even if a policy holds functions or strings."""

    arrays: list[Array | None]
    layout: tuple[Any, tuple[Any, ...]] = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, setup: Setup) -> "Packed":
        leaves, structure = jax.tree.flatten(setup)
        arrays = [_as_32_bits(leaf) for leaf in leaves]
        others = tuple(leaf if array is None else None for leaf, array in zip(leaves, arrays, strict=True))
        return cls(arrays, (structure, others))

    def unpack(self) -> Setup:
        structure, others = self.layout
        return jax.tree.unflatten(
            structure, [o if a is None else a for a, o in zip(self.arrays, others, strict=True)]
        )


def _as_32_bits(leaf: Any) -> Array | None:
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


def pack(env: Environment, policy: BasePolicy, key: Array, horizon: int) -> Packed:
    """Check a run's inputs and put them in the form that the kernel takes."""
    if not isinstance(env, Environment):
        raise TypeError(f"env must be an Environment, such as jb.envs.Gambler(...), got {env!r}")
    if not isinstance(policy, IndexPolicy | Policy):
        raise TypeError(
            f"policy must be an instance of IndexPolicy or Policy, such as UCB1(), got {policy!r}"
        )
    env.validate()
    policy.validate()
    if not is_traced(horizon):
        horizon = check_count("horizon", horizon, high=MAX_HORIZON)
    return Packed.of(Setup(env.prepare(), policy.prepare(env, horizon), key, horizon, current_backend()))  # type: ignore[arg-type]


def key_from_seed(seed: int) -> Array:
    """`jax.random.key(seed)`, but with all 64 bits kept whether or not x64 is enabled."""
    check_count("seed", seed, low=0, high=2**63)
    words = jax.device_put(np.array(divmod(int(seed), 2**32), np.uint32))
    return jax.random.wrap_key_data(words, impl="threefry2x32")
