"""Whole episodes as one JAX function that skips ruined ones. It has forward derivatives only."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.engine.blocks import block_width
from jaxbandits.engine.episodes import Episodes, summarize
from jaxbandits.engine.kernel import PLAYING, Block, Kernel, Pull
from jaxbandits.engine.setup import Packed
from jaxbandits.numerics.blocks import map_blocks

_REGROUP_AT = np.array([0.005, 0.015, 0.04, 0.1, 0.25, 0.5], np.float32)  # shares of the horizon

#: `Kernel.play_round`, which also gives numbers of shape [..., B] to be summed.
TalliedRound = Callable[[Kernel, Block, Array], tuple[Block, Pull, Any]]


def _plain_round(kernel: Kernel, block: Block, round_: Array) -> tuple[Block, Pull, Any]:
    return *kernel.play_round(block, round_), ()


def play_in_stages(
    packed: Packed,
    repetitions: int,
    play_round: TalliedRound = _plain_round,
    *,
    luck_by_pull: bool = False,
) -> tuple[Episodes, Any]:
    """The episodes of `rollout`, and the sum of `play_round`'s numbers over each one's pulls."""
    kernel, width = Kernel(packed.unpack(), luck_by_pull=luck_by_pull), block_width(packed, repetitions)
    horizon = kernel.setup.horizon
    numbers = jnp.arange(repetitions + -repetitions % width, dtype=jnp.uint32)
    regroups = kernel.env.initial_budget is not None and len(numbers) > width

    def play(round_: Array, state: tuple[Block, Any]) -> tuple[Block, Any]:
        block, sums = state
        after, pull, new = play_round(kernel, block, round_)
        return after, jax.tree.map(lambda old, new: old + jnp.where(pull.arm >= 0, new, 0), sums, new)

    def play_stage(state: tuple[Block, Any], span: Array) -> tuple[tuple[Block, Any], None]:
        def play_block(state: tuple[Block, Any]) -> tuple[Block, Any]:
            stop = jnp.where((state[0].stop == PLAYING).any(), span[1], span[0])
            return lax.fori_loop(span[0], stop, play, state)

        state = map_blocks(play_block, state, width)
        return _sorted(state, state[0].stop != PLAYING) if regroups else state, None

    block = kernel.start(numbers, jnp.uint32(repetitions))
    shapes = jax.eval_shape(lambda block: play_round(kernel, block, jnp.int32(0))[2], block)
    state = block, jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)
    inner = (horizon.astype(jnp.float32) * _REGROUP_AT[: regroups * len(_REGROUP_AT)]).astype(jnp.int32)
    edges = jnp.concatenate([0 * horizon[None], inner, horizon[None]])
    state = lax.scan(play_stage, state, jnp.stack([edges[:-1], edges[1:]], axis=1))[0]
    block, sums = _sorted(state, state[0].repetition) if regroups else state
    finals, sums = jax.tree.map(lambda x: x[..., :repetitions], (kernel.finals(block), sums))
    return summarize(finals, horizon), sums


def _sorted(tree: Any, keys: Array) -> Any:
    order = jnp.argsort(keys)
    return jax.tree.map(lambda leaf: leaf.take(order, axis=-1, mode="clip"), tree)
