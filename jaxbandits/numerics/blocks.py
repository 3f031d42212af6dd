"""Work on a long last axis, a block at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def map_blocks(function: Callable[[Any], Any], arrays: Any, width: int) -> Any:
    """Apply `function` to `width` entries at a time. The last axes of its results are joined end to end."""

    def split(array: Array) -> Array:
        return jnp.moveaxis(array.reshape(*array.shape[:-1], -1, width), -2, 0)

    def join(array: Array) -> Array:
        return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], -1)

    return jax.tree.map(join, lax.map(function, jax.tree.map(split, arrays)))
