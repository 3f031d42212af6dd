"""The default optimiser."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

_RATE = 0.15
_NUMBERS, _STEPS = 64, 100  # beyond these the rate shrinks, so that noise takes a descent no further


@functools.lru_cache(maxsize=32)  # the same object each time, so that its update compiles once
def default_optimizer(steps: int, numbers: int) -> optax.GradientTransformation:
    """Adam with a rate that decays to 0, less its random walk."""
    scale = math.sqrt(min(1, _NUMBERS / numbers) * min(1, _STEPS / steps))
    rate = optax.cosine_decay_schedule(_RATE * scale, steps)
    return optax.chain(optax.adam(rate, b1=0.8, b2=0.95, eps=1e-12), _without_drift(rate))


class _Walk(NamedTuple):
    steps: Array
    distance: Any  # the sum of Adam's updates
    variance: Array  # of that sum, if the gradients were pure noise


def _without_drift(rate: optax.Schedule) -> optax.GradientTransformation:
    """Adam moves a coordinate by about `rate` at each step, even if its gradient is only noise.

    So keep none of a distance within that walk's standard deviation, and nearly all of a much larger one.
    """

    def kept(walk: _Walk) -> Any:
        noise = walk.variance
        return jax.tree.map(lambda x: x - x * noise / jnp.maximum(x * x, noise + 1e-30), walk.distance)

    def init(free: Any) -> _Walk:
        return _Walk(jnp.int32(0), jax.tree.map(jnp.zeros_like, free), jnp.float32(0))

    def update(updates: Any, walk: _Walk, free: Any = None) -> tuple[Any, _Walk]:
        distance = jax.tree.map(jnp.add, walk.distance, updates)
        after = _Walk(walk.steps + 1, distance, walk.variance + jnp.float32(rate(walk.steps)) ** 2)
        return jax.tree.map(jnp.subtract, kept(after), kept(walk)), after

    return optax.GradientTransformation(init, update)
