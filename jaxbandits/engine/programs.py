"""The compiled programs that the host driver calls."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.curves import MAX_MARKS, block_moments
from jaxbandits.engine.kernel import PLAYING, Block, Finals, Kernel
from jaxbandits.engine.setup import Packed
from jaxbandits.numerics.blocks import map_blocks
from jaxbandits.runtime.backend import Backend


def start(packed: Packed, repetition: Array, total: Array) -> Block:
    return Kernel(packed.unpack()).start(repetition, total)


def advance(
    packed: Packed, marks: Array, tray: Block, span: Array, width: int
) -> tuple[Block, Finals, Array]:
    """Play from round `span[0]` up to `span[1]`, a block at a time.

    The last result holds `block_moments` of budget and regret, shape [marks, 4, 2, blocks].
    """
    kernel = Kernel(packed.unpack())
    return map_blocks(lambda block: _advance_block(kernel, marks, block, span), tray, width)


def start_stack(stack: Packed, repetition: Array, totals: Array) -> Block:
    """A block for each of several runs, whose numbers lie along the first axis of `stack`."""
    return _over_runs(lambda packed, total, _: start(packed, repetition, total), stack, totals)


def advance_stack(stack: Packed, marks: Array, blocks: Block, span: Array) -> tuple[Block, Finals, Array]:
    """`advance` for the blocks of `start_stack`. Every result has a first axis of runs."""
    return _over_runs(
        lambda packed, block, axes: _advance_block(Kernel(packed.unpack()), marks, block, span, axes),
        stack,
        blocks,
    )


def _over_runs(function: Callable[[Packed, Any, tuple[str, ...]], Any], stack: Packed, values: Any) -> Any:
    """In turn on a CPU, whose core one block fills; side by side, under a named axis, elsewhere."""
    if not stack.unpack().backend.is_wide:
        return lax.map(lambda run: function(run[0], run[1], ()), (stack, values))
    return jax.vmap(lambda packed, value: function(packed, value, ("runs",)), axis_name="runs")(stack, values)


def _advance_block(
    kernel: Kernel, marks: Array, block: Block, span: Array, axes: tuple[str, ...] = ()
) -> tuple[Block, Finals, Array]:
    first, stop = span

    def unfinished(carry: tuple[Block, Array, Array, Array]) -> Array:
        block, round_, _, _ = carry
        playing = (block.stop == PLAYING).any()
        # Runs side by side stop together, which keeps the round, and so both loops, unbatched.
        return (round_ < stop) & (lax.pmax(playing.astype(jnp.int32), axes) > 0 if axes else playing)

    def to_next_mark(carry: tuple[Block, Array, Array, Array]) -> tuple[Block, Array, Array, Array]:
        block, round_, mark, moments = carry
        end = jnp.minimum(marks[mark], stop)
        block = lax.fori_loop(round_, end, lambda t, block: kernel.play_round(block, t)[0], block)
        finals = kernel.finals(block)
        values = jnp.stack([finals.budget.astype(jnp.float32), finals.regret])
        here = block_moments(values, (finals.status == PLAYING) & (end == marks[mark]))
        return block, end, mark + 1, lax.dynamic_update_index_in_dim(moments, here, mark, 0)

    carry = block, first, (marks <= first).sum(dtype=jnp.int32), jnp.zeros((MAX_MARKS, 4, 2), jnp.float32)
    block, _, _, moments = lax.while_loop(unfinished, to_next_mark, carry)
    return block, kernel.finals(block), moments[..., None]


class Programs(NamedTuple):
    start: Callable[..., Block]
    advance: Callable[..., tuple[Block, Finals, Array]]
    start_stack: Callable[..., Block]
    advance_stack: Callable[..., tuple[Block, Finals, Array]]


@functools.cache
def compiled_for(backend: Backend) -> Programs:
    options = backend.compiler_options
    return Programs(
        jax.jit(start),
        jax.jit(advance, static_argnums=4, compiler_options=options),
        jax.jit(start_stack),
        jax.jit(advance_stack, compiler_options=options),
    )
