"""A policy's tunable numbers, and unbounded coordinates for them."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.ranges import Range
from jaxbandits.policies import Policy

Values = dict[str, Array]  # by field name, such as "alpha" or "policy.alpha"

_FURTHEST = 12.0  # coordinates within this stay strictly inside their range in float32


def leaves_by_name(tree: Any) -> dict[str, Any]:
    return {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def with_values(policy: Policy, values: dict[str, Any]) -> Policy:
    return jax.tree.map_with_path(lambda path, leaf: values.get(_name(path), leaf), policy)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


class Coordinate(NamedTuple):
    """Log-odds within an interval, a logarithm beyond one bound, and arcsinh without any."""

    low: float
    high: float

    def of(self, value: Array) -> Array:
        value = jnp.asarray(value, jnp.float32)
        if self.low == -math.inf:
            return jnp.arcsinh(value) if self.high == math.inf else -jnp.log(self.high - value)
        return jnp.log(value - self.low) - (0 if self.high == math.inf else jnp.log(self.high - value))

    def value(self, free: Array) -> Array:
        if self.low == -math.inf:
            return jnp.sinh(free) if self.high == math.inf else self.high - jnp.exp(-free)
        if self.high == math.inf:
            return self.low + jnp.exp(free)
        return self.low + (self.high - self.low) * jax.nn.sigmoid(free)

    def inside(self, free: Array) -> Array:
        """`free`, kept from rounding onto a bound. A value that is on one moves 5% inside it."""
        free = jnp.where(jnp.isinf(free), 3 * jnp.sign(free), free)
        low = -_FURTHEST if self.low not in (0, -math.inf) else -4 * _FURTHEST
        return jnp.clip(free, low, _FURTHEST if self.high < math.inf else 4 * _FURTHEST)


@dataclasses.dataclass(frozen=True)
class Fields:
    """The fields being tuned."""

    coordinates: tuple[tuple[str, Coordinate], ...]

    @classmethod
    def of(cls, policy: Policy, names: str | Iterable[str] | None = None) -> "Fields":
        """The fields with these names or inside them; by default, all that hold real numbers."""
        real = {
            _name(path): _coordinate(policy, path)
            for path, leaf in jax.tree.leaves_with_path(policy)
            if isinstance(leaf, float) or eqx.is_inexact_array(leaf)
        }
        title = type(policy).__name__
        if not real:
            raise ValueError(f"{title} has no field with a real number to tune")
        chosen: dict[str, Coordinate] = {}
        for name in real if names is None else [names] if isinstance(names, str) else names:
            found = {key: each for key, each in real.items() if f"{key}.".startswith(f"{name}.")}
            if not found:
                raise ValueError(f"{title} has no real-valued field {name!r}; choose from {', '.join(real)}")
            chosen |= found
        if not chosen:
            raise ValueError(f"fields must not be empty; choose from {', '.join(real)}")
        return cls(tuple(chosen.items()))

    def free(self, policy: Policy) -> Values:
        leaves = leaves_by_name(policy)
        return {name: coordinate.of(leaves[name]) for name, coordinate in self.coordinates}

    def values(self, free: Values) -> Values:
        return {name: coordinate.value(free[name]) for name, coordinate in self.coordinates}

    def inside(self, free: Values) -> Values:
        return {name: coordinate.inside(free[name]) for name, coordinate in self.coordinates}

    def put(self, policy: Policy, free: Values) -> Policy:
        return with_values(policy, self.values(free))


def count(values: Values) -> int:
    return sum(value.size for value in values.values())


def shrinkage(values: Values) -> float:
    """A factor on perturbations, which keeps their length moderate among many numbers."""
    return min(1.0, math.sqrt(16 / count(values)))


def _coordinate(node: Any, path: Any) -> Coordinate:
    """The range that `parameter` declared, on the policy or on a module that it holds."""
    allowed = Range()
    for key in path:
        if not isinstance(node, Parameterized):
            break
        allowed, node = dict(node.ranges()).get(key.name, Range()), getattr(node, key.name)
    return Coordinate(allowed.low, allowed.high)
