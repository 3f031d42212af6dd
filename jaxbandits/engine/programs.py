"""The two compiled programs that the host loop calls. Both take a tray: blocks along a first axis.

The blocks of a tray belong to one job, or under `mixed` each to its own, whose numbers lie along a first
axis.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.engine.curves import MAX_MARKS
from jaxbandits.engine.episodes import PLAYING, RUINED, Episodes
from jaxbandits.engine.kernel import Kernel, run_loop
from jaxbandits.engine.rules import Rules, State
from jaxbandits.engine.setup import Packed
from jaxbandits.numerics.lanes import OverLanes
from jaxbandits.runtime.backend import Backend


class Advanced(NamedTuple):
    tray: State
    results: Episodes  # [blocks, width, ...], were the horizon the job's
    status: Array  # [blocks, width]
    moments: Array  # [blocks, marks, 4, V], at the marks passed


class _Marks(NamedTuple):
    """A block on its way from mark to mark."""

    state: State
    round: Array
    mark: Array
    live: Array
    moments: Array  # [marks, 4, V]: a pivot, a count, and summed deviations from it and their squares
    notes: Array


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


def blank_notes(paths: int, width: int) -> np.ndarray:
    """[blocks, marks, 2, episodes], for the first `paths` episodes. Later blocks all write to the last."""
    return np.zeros((-(-paths // width) + 1, MAX_MARKS, 2, min(paths, width)), np.float32)


def advance(
    packed: Packed, marks: Array, tray: State, rounds: Array, notes: Array, mixed: bool
) -> tuple[Advanced, Array]:
    """`rounds` holds the first round, that to stop at, the tray's place in `notes`, and the next mark."""
    backend, places = packed.unpack().backend, rounds[2] + jnp.arange(len(tray.stop), dtype=jnp.int32)
    rules = None if mixed else Rules(packed.unpack())

    def all_blocks(one_kernel: bool, notes: Array) -> tuple[Advanced, Array]:
        def play(notes: Array, block: State, place: Any, own: Packed | None) -> tuple[Array, Advanced]:
            kernel = Kernel(rules or Rules(own.unpack()), len(block.stop), one_kernel)  # type: ignore[union-attr]
            return _advance_block(kernel, marks, block, rounds, notes, place)

        if mixed:
            nowhere = jnp.zeros((1, MAX_MARKS, 2, 1), jnp.float32)
            return backend.map(lambda each: play(nowhere, each[0], 0, each[1])[1], (tray, packed)), notes
        each = tray, jnp.minimum(places, len(notes) - 1), None
        return lax.scan(lambda notes, each: play(notes, *each), notes, each)[::-1]

    return run_loop(backend, all_blocks, notes)


def _advance_block(
    kernel: Kernel, marks: Array, block: State, rounds: Array, notes: Array, place: Any
) -> Any:
    rules, (first, stop, *_) = kernel.rules, rounds

    def standing(state: State, round_: Array) -> tuple[Array, Array]:
        """An episode's part in each curve, and whether it counts there."""
        episode, status = rules.results(state, round_)
        optimal = 0 if episode.optimal_pulls is None else episode.optimal_pulls
        values = [episode.final_budget, episode.regret, optimal, *[episode.regret] * rules.means_move]
        counted = [status == PLAYING] * 3 + [status == RUINED] * rules.means_move
        return jnp.stack([jnp.asarray(value, jnp.float32) for value in values]), jnp.stack(counted)

    def to_next_mark(loop: _Marks) -> _Marks:
        end, zero = jnp.minimum(marks[loop.mark], stop), jnp.int32(0)
        state = kernel.repeat(rules.play, loop.state, loop.round, end)
        values, counted = kernel.read(lambda state: standing(state, end), state)
        # Deviations from a value of the block's own keep float32 sums accurate.
        deviations = jnp.where(counted, values - values[:, :1], 0)
        sums = kernel.total(lambda: jnp.stack([counted.astype(jnp.float32), deviations, deviations**2]), end)
        moments = lax.dynamic_update_index_in_dim(
            loop.moments, jnp.vstack([values[:, 0], sums]), loop.mark, 0
        )
        noted = values[None, None, :2, : notes.shape[-1]]
        noted = lax.dynamic_update_slice(loop.notes, noted, (zero + place, loop.mark, zero, zero))
        return _Marks(state, end, loop.mark + 1, sums[0, 0] + sums[0, -1] > 0, moments, noted)

    def unfinished(loop: _Marks) -> Array:
        # On a GPU, runs side by side must stop together, and so many episodes are seldom all ruined.
        return (loop.round < stop) & (kernel.backend.is_wide or loop.live)

    moments = jnp.zeros((MAX_MARKS, 4, 3 + rules.means_move), jnp.float32)
    live = kernel.total(lambda: rules.is_live(block.stop).astype(jnp.int32), first) > 0
    loop = _Marks(kernel.form().split(block), first, rounds[3], live, moments, notes)
    state, *_, moments, notes = lax.while_loop(unfinished, to_next_mark, loop)
    results = kernel.read(lambda state: rules.results(state, rules.setup.horizon), state)
    episodes, status = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), results)
    return notes, Advanced(kernel.form().join(state), episodes, status, moments)


@functools.cache
def compiled_for(backend: Backend) -> tuple[Callable[..., State], Callable[..., Any]]:
    """`start` and `advance`."""
    options = backend.compiler_options
    return jax.jit(start, static_argnums=3), jax.jit(
        advance, static_argnums=5, donate_argnums=4, compiler_options=options
    )
