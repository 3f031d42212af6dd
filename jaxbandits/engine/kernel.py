"""The rules over a block of episodes, in the form that suits the backend."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.rules import Rules
from jaxbandits.numerics.cells import OverCells, count_operations
from jaxbandits.numerics.lanes import OverLanes

Round = Callable[[Any, Array], tuple[Any, Any]]  # from one episode's carry and the round, as in a scan


class Kernel:
    """Runs functions of one episode on a block. Its episodes lie along the last axis of every array.

    Where the backend fuses rounds, arrays are taken apart into cells, and a trip of a loop is several rounds.
    """

    def __init__(self, rules: Rules, width: int) -> None:
        self.width, self.backend = width, rules.setup.backend
        self.trip = 0
        if self.backend.fuses(rules.env.num_arms):
            state = jax.eval_shape(rules.start, jax.ShapeDtypeStruct((), jnp.uint32))
            operations = count_operations(jax.make_jaxpr(rules.play)(state, jnp.int32(0)).jaxpr)
            self.trip = self.backend.fused_rounds(
                sum(leaf.size for leaf in jax.tree.leaves(state)), operations
            )

    def form(self, round_: Array | None = None) -> OverLanes:
        """Give the round where it is a loop's counter, so that a CPU can store what the rules ask it to."""
        if self.trip:
            return OverCells(self.width)
        if self.backend.is_wide or round_ is None:
            return OverLanes(self.width, for_gpu=self.backend.is_wide)
        return OverLanes(self.width, keep=self.backend.keeper(round_))

    def read(self, function: Callable[[Any], Any], carry: Any) -> Any:
        """`function` of each episode of a carry that `form().split` made, as plain arrays."""
        return self.form().join(self.form()(function, carry))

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
        form = OverCells(self.width)
        carry, outputs = form(lambda both: rounds(*both), (carry, form.counter(first, copies)))
        return (first + self.trip, copies + self.trip, carry), outputs

    def _loop(self, first: Array, carry: Any) -> tuple[Any, ...]:
        return first, jnp.full(self.width, first) if self.trip else None, carry

    def repeat(self, play: Round, carry: Any, first: Array, stop: Array) -> Any:
        """The rounds from `first` up to `stop`, on a carry that `form().split` made."""

        def trip(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            return self._trip(lambda carry, round_: (play(carry, round_)[0], None), loop, stop)[0]

        return lax.while_loop(lambda loop: loop[0] < stop, trip, self._loop(first, carry))[-1]

    def scan(self, play: Round, carry: Any, horizon: int) -> tuple[Any, Any]:
        """All the rounds, in a loop of known length. Their outputs gain a first axis of rounds."""

        def trip(loop: tuple[Any, ...], _: None) -> tuple[tuple[Any, ...], Any]:
            loop, outputs = self._trip(play, loop, horizon)
            return loop, jax.tree.map(lambda *xs: jnp.stack(xs), *self.form().join(outputs))

        loop, outputs = lax.scan(
            trip, self._loop(jnp.int32(0), carry), length=-(-horizon // max(self.trip, 1))
        )
        return loop[-1], jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:horizon], outputs)


def _changed_if(condition: Array, new: Array, old: Array) -> Array:
    return old if new is old else jnp.where(condition, new, old)
