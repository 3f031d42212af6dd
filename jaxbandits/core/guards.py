"""Checks on what users' methods return. They run while JAX traces, and cost a run nothing."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def method_name(owner: Any, method: str) -> str:
    return f"{type(owner).__name__}.{method}"


def form(tree: Any) -> Any:
    """Each array as text, such as `float32[3]`."""
    return jax.tree.map(lambda leaf: f"{jnp.result_type(leaf)}{list(np.shape(leaf))}", tree)


def array_from(method: str, value: Any, shape: tuple[int, ...] = ()) -> Array:
    """What `method` returned, which must be an array of this shape."""
    try:
        array = jnp.asarray(value)
        chex.assert_shape(array, shape)
    except (AssertionError, TypeError, ValueError):
        wanted = f"an array of shape {shape}" if shape else "a scalar"
        raise ValueError(f"{method} must return {wanted}, got {form(value)}") from None
    return array


def first_state(tree: Any) -> Any:
    """Python numbers and 64-bit arrays as 32-bit arrays, so that enabling x64 changes no episode."""

    def narrow(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        narrowed = {"float64": jnp.float32, "int64": jnp.int32}.get(array.dtype.name, array.dtype)
        return jnp.asarray(array, narrowed)

    return jax.tree.map(narrow, tree)


def next_state(method: str, new: Any, old: Any) -> Any:
    """The state that `method` returned, in the types of the last one, as a loop requires."""

    def refusal(cause: str) -> ValueError:
        return ValueError(f"{method} turns a state of {form(old)} into {form(new)}: {cause}")

    def convert(leaf: Array, like: Array) -> Array:
        if leaf.dtype != like.dtype and not np.can_cast(leaf.dtype, like.dtype, "same_kind"):
            raise refusal(
                f"it starts as {like.dtype} and then takes {leaf.dtype} values, which would be cut short. "
                "Start a float at 0.0 and not at 0"
            )
        return leaf if leaf is like else jnp.asarray(leaf, like.dtype)

    arrays = jax.tree.map(lambda leaf: leaf if isinstance(leaf, Array) else jnp.asarray(leaf), new)
    try:
        chex.assert_trees_all_equal_shapes(arrays, old)
    except AssertionError:
        raise refusal("a state must keep the structure and the shapes that it starts with") from None
    return jax.tree.map(convert, arrays, old)
