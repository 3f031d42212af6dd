"""The rules over a block of episodes, in the form that suits the backend."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.rules import Rules
from jaxbandits.numerics.cells import OverCells, count_operations
from jaxbandits.numerics.folds import pairwise
from jaxbandits.numerics.lanes import OverLanes
from jaxbandits.numerics.one_kernel import as_one_kernel
from jaxbandits.runtime.backend import Backend

Round = Callable[[Any, Array], tuple[Any, Any]]  # from one episode's carry and the round, as in a scan
LANES = 16  # widths are multiples of this, so that every episode meets the same vector instructions


def run_loop(backend: Backend, loop: Callable[[bool, Any], Any], carry: Any) -> Any:
    """`loop(one_kernel, carry)`: on a CPU as one kernel, if it can be. That has no derivatives."""
    after = None if backend.is_wide else as_one_kernel(functools.partial(loop, True), carry)
    return loop(False, carry) if after is None else after


class Kernel:
    """Runs functions of one episode on a block. Its episodes lie along the last axis of every array.

    Where the backend fuses rounds, arrays are taken apart into cells, and a trip of a loop is several rounds.
    """

    def __init__(self, rules: Rules, width: int, one_kernel: bool = False) -> None:
        self.rules, self.width, self.backend = rules, width, rules.setup.backend
        self.trip, self._one_kernel = 0, one_kernel
        if self.backend.fuses(rules.env.num_arms):
            state = jax.eval_shape(rules.start, jax.ShapeDtypeStruct((), jnp.uint32))
            operations = count_operations(jax.make_jaxpr(rules.play)(state, jnp.int32(0)).jaxpr)
            self.trip = self.backend.fused_rounds(sum(x.size for x in jax.tree.leaves(state)), operations)

    def form(self, counter: Array | None = None) -> OverLanes:
        """How to call a function of one episode. Inside a loop, give its counter."""
        if self.trip:
            return OverCells(self.width)
        keep = None if counter is None or self.backend.is_wide else self.backend.keeper(counter)
        return OverLanes(self.width, keep=keep, for_gpu=self.backend.is_wide, one_kernel=self._one_kernel)

    def read(self, function: Callable[[Any], Any], carry: Any) -> Any:
        """`function` of each episode of a carry that `form().split` made, as plain arrays."""
        return self.form().join(self.form()(function, carry))

    def total(self, compute: Callable[[], Array], counter: Array) -> Array:
        """The sum of `compute()` over the block's episodes."""
        if self.backend.is_wide:
            return compute().sum(axis=-1)
        strips = lambda: pairwise(jnp.add, jnp.split(compute(), self.width // LANES, axis=-1))  # noqa: E731
        vector = self.backend.keeper(counter)(strips, jax.eval_shape(strips))
        return pairwise(jnp.add, [vector[..., lane] for lane in range(LANES)])

    def repeat(self, play: Round, carry: Any, first: Array, stop: Any) -> Any:
        """The rounds from `first` up to `stop`, on a carry that `form().split` made."""

        def trip(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            return self._trip(lambda *given: (play(*given)[0], None), loop, stop)[0]

        return lax.while_loop(lambda loop: loop[0] < stop, trip, self._loop(first, carry))[-1]

    def scan(self, play: Round, carry: Any, horizon: int) -> tuple[Any, Any]:
        """All the rounds, in a loop of known length. Their outputs gain a first axis of rounds."""

        def trip(loop: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], Any]:
            loop, outputs = self._trip(play, loop, horizon)
            return loop, jax.tree.map(lambda *xs: jnp.stack(xs), *self.form().join(outputs))

        trips = -(-horizon // max(self.trip, 1))
        loop, outputs = lax.scan(trip, self._loop(jnp.int32(0), carry), length=trips)
        return loop[-1], jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:horizon], outputs)

    def _loop(self, first: Array, carry: Any) -> tuple[Any, ...]:
        return first, jnp.full(self.width, first) if self.trip else None, carry

    def _trip(self, play: Round, loop: tuple[Any, ...], stop: Any) -> tuple[tuple[Any, ...], list[Any]]:
        """From the round, its copies and a carry to the next ones. Rounds from `stop` on change nothing."""
        first, copies, carry = loop

        def rounds(carry: Any, first: Array) -> tuple[Any, list[Any]]:
            carry, output = play(carry, first)
            outputs = [output]
            for round_ in (first + i for i in range(1, self.trip)):
                after, output = play(carry, round_)
                carry = jax.tree.map(functools.partial(_changed_if, round_ < stop), after, carry)
                outputs.append(output)
            return carry, outputs

        if not self.trip:
            carry, outputs = self.form(first)(lambda carry: rounds(carry, first), carry)
            return (first + 1, None, carry), outputs
        cells = OverCells(self.width)
        carry, outputs = cells(lambda both: rounds(*both), (carry, cells.counter(first, copies)))
        return (first + self.trip, copies + self.trip, carry), outputs


def _changed_if(condition: Array, new: Array, old: Array) -> Array:
    return old if new is old else jnp.where(condition, new, old)
