"""How many episodes run side by side."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr

from jaxbandits.engine.kernel import Block, Kernel
from jaxbandits.engine.setup import Packed

LANES = 16  # widths are multiples of this, so that every episode meets the same vector instructions


class Footprint(NamedTuple):
    """What one episode costs."""

    state_bytes: int
    operations: int  # to score one arm


def block_width(packed: Packed, repetitions: int) -> int:
    """A width from a short ladder, so that a new number of repetitions seldom compiles anything."""
    cost = footprint(packed)
    if packed.unpack().backend == "cpu":
        # Wide enough to hide a round's fixed cost; no wider, or ruin leaves blocks half empty.
        widest = min(256 if cost.operations < 45 else 128, 2**20 // cost.state_bytes)
    else:
        widest = min(2**18, 2**28 // cost.state_bytes)
    width = LANES
    while width < repetitions:
        width *= 4
    return max(LANES, min(width, 1 << widest.bit_length() >> 1))


def footprint(packed: Packed) -> Footprint:
    shapes = tuple(None if a is None else jax.ShapeDtypeStruct(a.shape, a.dtype) for a in packed.arrays)
    return _footprint(shapes, packed.layout)


@functools.lru_cache(maxsize=256)
def _footprint(shapes: tuple[jax.ShapeDtypeStruct | None, ...], layout: Any) -> Footprint:
    def first_proposal(packed: Packed) -> tuple[Block, Any]:
        kernel = Kernel(packed.unpack())
        block = kernel.start(jnp.arange(LANES), jnp.uint32(LANES))
        return block, kernel.propose(block, jnp.int32(0))

    abstract = Packed(list(shapes), layout)  # type: ignore[arg-type]
    program = jax.make_jaxpr(first_proposal)(abstract)
    state_bytes = sum(math.prod(out.shape) * out.dtype.itemsize for out in program.out_avals) // LANES
    per_arm = (abstract.unpack().env.num_arms, LANES)
    return Footprint(state_bytes, _count_operations(program.jaxpr, per_arm))


def _count_operations(program: Jaxpr, shape: tuple[int, int]) -> int:
    count = 0
    for equation in program.eqns:
        inner = [p.jaxpr for p in jax.tree.leaves(equation.params) if isinstance(p, ClosedJaxpr)]
        own = any(getattr(out.aval, "shape", None) == shape for out in equation.outvars)
        count += sum(_count_operations(part, shape) for part in inner) if inner else own
    return count
