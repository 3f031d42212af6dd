"""How many episodes run side by side."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxbandits.engine.kernel import Kernel
from jaxbandits.engine.setup import Packed

LANES = 16  # widths are multiples of this, so that every episode meets the same vector instructions


def block_width(packed: Packed, repetitions: int) -> int:
    """A width from a short ladder, so that a new number of repetitions seldom compiles anything."""
    width = LANES
    while width < repetitions:
        width *= 4
    return min(width, widest_block(packed))


def widest_block(packed: Packed) -> int:
    """Wide enough to hide a round's fixed cost; no wider, or ruin leaves blocks half empty."""
    backend = packed.unpack().backend
    most, memory = backend.widest_block, backend.block_bytes
    return 2 ** int(math.log2(max(LANES, min(most, memory // state_bytes(packed)))))


def state_bytes(packed: Packed) -> int:
    """The size of one episode's state."""
    shapes = tuple(None if a is None else jax.ShapeDtypeStruct(a.shape, a.dtype) for a in packed.arrays)
    return _state_bytes(shapes, packed.layout)


@functools.lru_cache(maxsize=256)
def _state_bytes(shapes: Any, layout: Any) -> int:
    block = jax.eval_shape(
        lambda packed: Kernel(packed.unpack()).start(jnp.arange(1), jnp.uint32(1)),
        Packed(list(shapes), layout),
    )
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(block))
