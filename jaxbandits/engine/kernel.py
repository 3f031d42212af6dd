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
from jaxbandits.numerics.one_kernel import as_one_kernel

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

    def form(self) -> OverLanes:
        """How to call a function of one episode outside the loop over rounds."""
        return OverCells(self.width) if self.trip else OverLanes(self.width, for_gpu=self.backend.is_wide)

    def read(self, function: Callable[[Any], Any], carry: Any) -> Any:
        """`function` of each episode of a carry that `form().split` made, as plain arrays."""
        return self.form().join(self.form()(function, carry))

    def _trip(
        self, play: Round, loop: tuple[Any, ...], stop: Any, one_kernel: bool = False
    ) -> tuple[tuple[Any, ...], list[Any]]:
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
            wide = self.backend.is_wide
            keep = None if wide else self.backend.keeper(first)
            lanes = OverLanes(self.width, keep=keep, for_gpu=wide, one_kernel=one_kernel)
            carry, outputs = lanes(lambda carry: rounds(carry, first), carry)
            return (first + 1, None, carry), outputs
        form = OverCells(self.width)
        carry, outputs = form(lambda both: rounds(*both), (carry, form.counter(first, copies)))
        return (first + self.trip, copies + self.trip, carry), outputs

    def _loop(self, first: Array, carry: Any) -> tuple[Any, ...]:
        return first, jnp.full(self.width, first) if self.trip else None, carry

    def repeat(self, play: Round, carry: Any, first: Array, stop: Any, *, derivatives: bool = False) -> Any:
        """The rounds from `first` up to `stop`, on a carry that `form().split` made.

        With `derivatives`, it can be differentiated in forward mode.
        """

        def trips(loop: tuple[Any, ...], one_kernel: bool = False) -> Any:
            def trip(loop: tuple[Any, ...]) -> tuple[Any, ...]:
                return self._trip(lambda *given: (play(*given)[0], None), loop, stop, one_kernel)[0]

            return lax.while_loop(lambda loop: loop[0] < stop, trip, loop)[-1]

        loop, after = self._loop(first, carry), None
        if not self.backend.is_wide and not derivatives:
            after = as_one_kernel(functools.partial(trips, one_kernel=True), loop)
        return trips(loop) if after is None else after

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
