"""The rules over a block of episodes, in the form that suits the backend."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.rules import Rules
from jaxbandits.numerics.cells import OverCells
from jaxbandits.numerics.lanes import OverLanes

Round = Callable[[Any, Array], tuple[Any, Any]]  # from one episode's carry and the round, as in a scan


class Kernel:
    """Runs functions of one episode on a block. Its episodes lie along the last axis of every array.

    Where the backend fuses rounds, arrays are taken apart into cells, and a trip of a loop is several rounds.
    """

    def __init__(self, rules: Rules, width: int) -> None:
        self.width, self.backend = width, rules.setup.backend
        one = jax.eval_shape(rules.start, jax.ShapeDtypeStruct((), jnp.uint32))
        self.trip = self.backend.fused_rounds(
            rules.env.num_arms, sum(leaf.size for leaf in jax.tree.leaves(one))
        )

    def form(self, round_: Array | None = None) -> OverLanes:
        """Give the round where it is a loop's counter, so that a CPU can store what the rules ask it to."""
        if self.trip:
            return OverCells(self.width)
        if self.backend.is_wide or round_ is None:
            return OverLanes(self.width, exact_quotients=self.backend.is_wide)
        return OverLanes(self.width, keep=self.backend.keeper(round_))

    def read(self, function: Callable[[Any], Any], carry: Any) -> Any:
        """`function` of each episode of a carry that `form().split` made, as plain arrays."""
        return self.form().join(self.form()(function, carry))

    def _trip(self, play: Round, carry: Any, first: Array, stop: Any) -> tuple[Any, list[Any]]:
        """Rounds from `stop` on leave the carry as it is."""

        def rounds(carry: Any) -> tuple[Any, list[Any]]:
            carry, output = play(carry, first)
            outputs = [output]
            for round_ in (first + i for i in range(1, self.trip)):
                after, output = play(carry, round_)
                carry = jax.tree.map(
                    lambda new, old, t=round_: old if new is old else jnp.where(t < stop, new, old),
                    after,
                    carry,
                )
                outputs.append(output)
            return carry, outputs

        return self.form(first)(rounds, carry)

    def repeat(self, play: Round, carry: Any, first: Array, stop: Array) -> Any:
        """The rounds from `first` up to `stop`, on a carry that `form().split` made."""

        def trip(loop: tuple[Array, Any]) -> tuple[Array, Any]:
            after = self._trip(lambda carry, round_: (play(carry, round_)[0], None), loop[1], loop[0], stop)[
                0
            ]
            return loop[0] + max(self.trip, 1), after

        return lax.while_loop(lambda loop: loop[0] < stop, trip, (first, carry))[1]

    def scan(self, play: Round, carry: Any, horizon: int) -> tuple[Any, Any]:
        """All the rounds, in a loop of known length. Their outputs gain a first axis of rounds."""
        length = max(self.trip, 1)

        def trip(loop: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], Any]:
            after, outputs = self._trip(play, loop[1], loop[0], horizon)
            return (loop[0] + length, after), jax.tree.map(
                lambda *xs: jnp.stack(xs), *self.form().join(outputs)
            )

        (_, carry), outputs = lax.scan(trip, (jnp.int32(0), carry), length=-(-horizon // length))
        return carry, jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:horizon], outputs)
