"""The two compiled programs that the host loop calls. Both take a tray: blocks along a first axis.

The blocks of a tray belong to one job, or under `mixed` each to its own, whose numbers lie along a first
axis.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.curves import MAX_MARKS, block_moments
from jaxbandits.engine.episodes import PLAYING, RUINED, Episodes
from jaxbandits.engine.kernel import Kernel
from jaxbandits.engine.rules import Rules, State
from jaxbandits.engine.setup import Packed
from jaxbandits.numerics.lanes import OverLanes
from jaxbandits.runtime.backend import Backend


class Advanced(NamedTuple):
    tray: State
    results: Episodes  # [blocks, width, ...], were the horizon the job's
    status: Array  # [blocks, width]
    moments: Array  # [blocks, marks, 4, V], at the marks passed
    paths: Array  # [first blocks, marks, 2, first episodes], at the marks passed


def start(packed: Packed, numbers: Array, used: Array, mixed: bool) -> State:
    """Fresh episodes. `numbers` and `used` have shape [blocks, width]."""

    def fresh(packed: Packed, numbers: Array, used: Array) -> State:
        rules, lanes = Rules(packed.unpack()), OverLanes(len(numbers), for_gpu=backend.is_wide)
        return lanes(lambda each: rules.start(*each), (numbers, used))

    backend = packed.unpack().backend
    if mixed:
        return backend.map(lambda block: fresh(*block), (packed, numbers, used))
    episodes = fresh(packed, numbers.ravel(), used.ravel())
    return jax.tree.map(lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], *numbers.shape), -2, 0), episodes)


def advance(packed: Packed, marks: Array, tray: State, rounds: Array, mixed: bool, paths: int) -> Advanced:
    """Play from `rounds[0]` up to `rounds[1]`, and note the first `paths` episodes at each mark."""
    blocks, width = tray.stop.shape
    if mixed:
        nowhere = jnp.zeros((1, MAX_MARKS, 2, 1), jnp.float32)
        advanced = packed.unpack().backend.map(
            lambda own: _advance_block(Rules(own[0].unpack()), marks, own[1], rounds, nowhere, 0)[1],
            (packed, tray),
        )
        return Advanced(*advanced, nowhere)  # type: ignore[call-arg]

    # Later blocks all write to one more place, which nobody reads.
    rules, noted = Rules(packed.unpack()), min(blocks, -(-paths // width))
    notes = jnp.zeros((noted + 1, MAX_MARKS, 2, min(paths, width)), jnp.float32)
    notes, advanced = lax.scan(
        lambda notes, each: _advance_block(rules, marks, each[0], rounds, notes, each[1]),
        notes,
        (tray, jnp.minimum(jnp.arange(blocks, dtype=jnp.int32), noted)),
    )
    return Advanced(*advanced, notes)  # type: ignore[call-arg]


def _advance_block(rules: Rules, marks: Array, block: State, rounds: Array, notes: Array, place: Any) -> Any:
    kernel, (first, stop) = Kernel(rules, len(block.stop)), rounds

    def standing(state: State, round_: Array) -> tuple[Array, Array]:
        """An episode's part in each curve, and whether it counts there."""
        episode, status = rules.results(state, round_)
        optimal = 0 if episode.optimal_pulls is None else episode.optimal_pulls
        values = [episode.final_budget, episode.regret, optimal, *[episode.regret] * rules.means_move]
        counted = [status == PLAYING] * 3 + [status == RUINED] * rules.means_move
        return jnp.stack([jnp.asarray(value, jnp.float32) for value in values]), jnp.stack(counted)

    def unfinished(loop: tuple[Any, ...]) -> Array:
        state, round_, *_ = loop
        if kernel.backend.is_wide:  # so many episodes are never all ruined at once
            return round_ < stop
        return (round_ < stop) & kernel.read(lambda state: rules.is_live(state.stop), state).any()

    def to_next_mark(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        state, round_, mark, moments, notes = loop
        end, zero = jnp.minimum(marks[mark], stop), jnp.int32(0)
        state = kernel.repeat(rules.play, state, round_, end)
        values, counted = kernel.read(lambda state: standing(state, end), state)
        moments = lax.dynamic_update_index_in_dim(moments, block_moments(values, counted), mark, 0)
        notes = lax.dynamic_update_slice(
            notes, values[None, None, :2, : notes.shape[-1]], (zero + place, mark, zero, zero)
        )
        return state, end, mark + 1, moments, notes

    moments = jnp.zeros((MAX_MARKS, 4, 3 + rules.means_move), jnp.float32)
    loop = kernel.form().split(block), first, (marks <= first).sum(dtype=jnp.int32), moments, notes
    state, _, _, moments, notes = lax.while_loop(unfinished, to_next_mark, loop)
    results = kernel.read(lambda state: rules.results(state, rules.setup.horizon), state)
    return notes, (
        kernel.form().join(state),
        *jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results),
        moments,
    )


@functools.cache
def compiled_for(backend: Backend) -> tuple[Callable[..., State], Callable[..., Advanced]]:
    """`start` and `advance`."""
    options = backend.compiler_options
    return jax.jit(start, static_argnums=3), jax.jit(advance, static_argnums=(4, 5), compiler_options=options)
