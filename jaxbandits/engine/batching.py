"""Unbatched functions lifted over a block of episodes, which lie along the last axis of every array."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.numerics import Random
from jaxbandits.policies import Step

_RANDOM_AXES = Random(words=None, repetition=-1, round=None, first_word=-1, counter=-1)  # type: ignore[arg-type]
_STEP_AXES = Step(None, None, None, -1, _RANDOM_AXES, -1, -1, -1, None)  # type: ignore[arg-type]


def over_episodes(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` for each episode. The round stays unbatched, so work on it alone is done once."""
    axes = [{Step: _STEP_AXES, Random: _RANDOM_AXES}.get(type(argument), -1) for argument in arguments]
    return jax.vmap(function, in_axes=axes, out_axes=-1)(*arguments)


def same_types(new: Any, old: Any) -> Any:
    """`new` in the dtypes of `old`, as a loop's state requires."""

    def convert(leaf: Any, like: Array) -> Array:
        dtype = jnp.result_type(leaf)
        if dtype != like.dtype and not np.can_cast(dtype, like.dtype, "same_kind"):
            raise ValueError(
                f"a policy's or environment's state starts as {like.dtype} and then takes {dtype} values, "
                "which would be cut short. Start a float at 0.0 and not at 0; jb.check names the method"
            )
        return jnp.asarray(leaf, like.dtype)

    return jax.tree.map(convert, new, old)


def strong_types(tree: Any) -> Any:
    """Python numbers and 64-bit arrays as 32-bit arrays."""

    def narrow(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        narrowed = {"float64": jnp.float32, "int64": jnp.int32}.get(array.dtype.name, array.dtype)
        return jnp.asarray(array, narrowed)

    return jax.tree.map(narrow, tree)
