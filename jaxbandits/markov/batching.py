"""Solvers whose batch lies along the last axis, whatever `vmap` is wrapped around them.

`vmap` alone would put instances first and leave axes of a few states innermost, where they do not
vectorise. It would also make every instance wait for the slowest.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxbandits.numerics.blocks import map_blocks
from jaxbandits.runtime.backend import current_backend

_CPU_NUMBERS, _ACCELERATOR_NUMBERS = 2**14, 2**24  # in one chunk: a core's cache, or enough to fill a card


def chunk_size(numbers_each: int) -> int:
    """How many instances to take at once."""
    if not current_backend().is_wide:
        # Whole vectors, unless one instance is large enough to vectorise on its own.
        return (
            1 if numbers_each > 4 * _CPU_NUMBERS else max(8, min(256, _CPU_NUMBERS // numbers_each // 8 * 8))
        )
    return max(1, _ACCELERATOR_NUMBERS // numbers_each)


def lane_count(numbers_each: int, count: int) -> int:
    """How many of `count` problems on one arm to take at once. They share its numbers."""
    if current_backend().is_wide:
        return min(count, chunk_size(numbers_each))
    return 8 * max(1, min(4, _CPU_NUMBERS // 4 // numbers_each, count // 8))  # whole vectors, in the cache


def side_by_side(numbers_each: int) -> int:
    """How many large problems to take at once. On a CPU one of them vectorises on its own."""
    return chunk_size(numbers_each) if current_backend().is_wide else 1


def map_in_batches(function: Callable[[Any], Any], values: Any, most: int) -> Any:
    """`vmap` over the first axis, `most` at a time, so that memory stays near theirs."""
    count = len(jax.tree.leaves(values)[0])
    if count <= most:
        return jax.vmap(function)(values)
    # Besides saving memory, this keeps second derivatives right: a bare loop drops implicit rules from them.
    function = jax.checkpoint(function)
    if most == 1:
        return lax.map(function, values)
    filled = np.minimum(np.arange(count + -count % most), count - 1)  # a remainder would compile twice
    results = lax.map(function, jax.tree.map(lambda x: x[filled], values), batch_size=most)
    return jax.tree.map(lambda x: x[:count], results)


def batch_last(kernel: Callable[..., Any], numbers_each: int, *arguments: Any) -> Any:
    """Call `kernel` on one instance, without derivatives. The kernel sees a last axis of instances."""

    @custom_vmap
    def run(arguments: Any) -> Any:
        return _in_chunks(kernel, arguments, chunk_size(numbers_each))

    @run.def_vmap
    def run_merged(size: int, batched: list[Any], arguments: Any) -> tuple[Any, Any]:
        def merge(leaf: Array, is_batched: bool) -> Array:
            leaf = leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1)

        results = run(jax.tree.map(merge, arguments, batched[0]))
        results = jax.tree.map(lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], size, -1), -2, 0), results)
        return results, jax.tree.map(lambda _: True, results)

    return as_batch_of_one(lambda *arguments: run(arguments))(*lax.stop_gradient(arguments))


def as_batch_of_one(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel` as an ordinary, differentiable function of one instance."""

    @functools.wraps(kernel)
    def one(*arguments: Any) -> Any:
        return jax.tree.map(lambda x: x[..., 0], kernel(*jax.tree.map(lambda x: x[..., None], arguments)))

    return one


def _in_chunks(kernel: Callable[..., Any], arguments: Any, most: int) -> Any:
    count = jax.tree.leaves(arguments)[0].shape[-1]
    if count <= most:
        return kernel(*arguments)

    def fill(leaf: Array) -> Array:
        return jnp.pad(leaf, [(0, 0)] * (leaf.ndim - 1) + [(0, -count % most)], mode="edge")

    results = map_blocks(lambda chunk: kernel(*chunk), jax.tree.map(fill, arguments), most)
    return jax.tree.map(lambda leaf: leaf[..., :count], results)


def map_problems(function: Callable[[Array], Any], count: int, numbers_each: int) -> Any:
    """`vmap` over the numbers below `count`, a few at a time, so that memory stays near one problem's."""
    return map_in_batches(function, jnp.arange(count), chunk_size(numbers_each))
