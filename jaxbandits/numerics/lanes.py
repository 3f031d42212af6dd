"""`vmap` that keeps its batch, the lanes, on the last axis of every array.

`jax.vmap` moves the batch to the front wherever shapes differ. That leaves a few arms as the innermost
axis, where a CPU cannot vectorise and a GPU cannot coalesce. Here a function of one lane is traced, and each
operation is repeated over the last axis. One that has no rule below goes through `jax.vmap`.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxbandits.numerics.equations import (
    UPDATES,
    Fold,
    as_function,
    bind,
    fold_for,
    is_elementwise,
    sets_one_row,
)
from jaxbandits.numerics.hints import QUOTIENT, STORED, TRUE_ON_A_GPU
from jaxbandits.runtime.backend import Keep

_MOST_ROWS = 40  # that are spelt out, so that the work on them is elementwise


@dataclasses.dataclass
class Lanes:
    """A value that differs between lanes, which lie along the last axis. Any bare array is shared by all."""

    array: Array


class OverLanes:
    """Evaluates jaxprs on `width` lanes.

    Args:
        keep: how to store a result once, where `hints.stored` asks for it.
        for_gpu: whether to follow the hints for a GPU.
        one_kernel: whether the result goes to `as_one_kernel`, which has cheap loops and no scatter.
    """

    def __init__(
        self, width: int, *, keep: Keep | None = None, for_gpu: bool = False, one_kernel: bool = False
    ) -> None:
        self.width, self.keep, self.for_gpu, self.one_kernel = width, keep, for_gpu, one_kernel

    def split(self, tree: Any) -> Any:
        """Arrays with a last axis of lanes, in the form that a call takes and returns."""
        return tree

    def join(self, tree: Any) -> Any:
        """The reverse of `split`."""
        return tree

    def __call__(self, function: Callable[[Any], Any], tree: Any) -> Any:
        """`function` on each lane of `tree`. What it closes over is shared."""
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), tree)
        traced, like = jax.make_jaxpr(lambda one: function(one), return_shape=True)(shapes)
        results = self.evaluate(traced, [Lanes(leaf) for leaf in jax.tree.leaves(tree)])
        return jax.tree.unflatten(jax.tree.structure(like), map(self.array, results))

    def array(self, value: Any) -> Array:
        """Any value, with a last axis of lanes."""
        if isinstance(value, Lanes):
            return value.array
        return lax.broadcast_in_dim(value, (*np.shape(value), self.width), range(np.ndim(value)))

    def evaluate(self, traced: ClosedJaxpr, inputs: Sequence[Any]) -> list[Any]:
        jaxpr = traced.jaxpr
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *inputs], strict=True))

        def read(variables: Any) -> list[Any]:
            return [
                np.asarray(v.val, v.aval.dtype) if isinstance(v, Literal) else values[v]  # type: ignore[attr-defined]
                for v in variables
            ]

        for equation in jaxpr.eqns:
            operands = read(equation.invars)
            if equation.primitive.name == "jit":
                results = self._call(equation, operands)
            else:
                results = self.apply(equation, operands, traced)
            values.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _call(self, equation: JaxprEqn, operands: list[Any]) -> list[Any]:
        name, inner = equation.params["name"], equation.params["jaxpr"]
        if name == QUOTIENT and self.for_gpu:
            inner = jax.make_jaxpr(_corrected_quotient)(*inner.in_avals)
        if name == TRUE_ON_A_GPU and self.for_gpu:
            return [np.ones(inner.out_avals[0].shape, bool)]
        if name != STORED or self.keep is None:
            return self.evaluate(inner, operands)
        if not any(isinstance(each, Lanes) for each in operands):
            like = [jnp.zeros(each.shape, each.dtype) for each in inner.out_avals]
            return self.keep(lambda: self.evaluate(inner, operands), like)
        like = [jnp.zeros((*each.shape, self.width), each.dtype) for each in inner.out_avals]
        return list(map(Lanes, self.keep(lambda: self._arrays(inner, operands), like)))

    def _arrays(self, traced: ClosedJaxpr, inputs: Sequence[Any]) -> list[Array]:
        return list(map(self.array, self.evaluate(traced, inputs)))

    def apply(self, equation: JaxprEqn, operands: list[Any], within: ClosedJaxpr) -> list[Any]:
        """One equation's results."""
        varying = [isinstance(each, Lanes) for each in operands]
        if (fold := fold_for(equation)) and (varying[0] or self.one_kernel):
            array = operands[0].array if varying[0] else operands[0]
            if (reduced := self._reduce(fold, array, equation.params["axes"])) is not None:
                return [Lanes(reduced) if varying[0] else reduced]
        if not any(varying):
            return as_function(equation, within)(*operands)
        results = self._by_rule(equation, operands)
        if results is None:
            batched = jax.vmap(as_function(equation, within), [-1 if each else None for each in varying], -1)
            results = batched(*(each.array if isinstance(each, Lanes) else each for each in operands))
        return list(map(Lanes, results))

    def _by_rule(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Array] | None:
        name, params = equation.primitive.name, equation.params
        if name == "cond" and not isinstance(operands[0], Lanes):
            branches = [lambda each=each: self._arrays(each, operands[1:]) for each in params["branches"]]
            return None if params.get("branches_platforms") else lax.switch(operands[0], branches)
        if name == "scan" and "num_carry" in params:
            return self._scan(params, operands)
        if not equation.outvars:
            return None
        shape = (*equation.outvars[0].aval.shape, self.width)  # type: ignore[attr-defined]
        if is_elementwise(equation):
            return [bind(equation, *(self._spread(each, shape) for each in operands))]
        if name == "broadcast_in_dim":
            return [
                lax.broadcast_in_dim(
                    operands[0].array, shape, (*params["broadcast_dimensions"], len(shape) - 1)
                )
            ]
        if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
            return [operands[0].array.reshape(shape)]
        if name == "concatenate":
            return [bind(equation, *map(self.array, operands))]
        if name == "stack":
            return [jnp.stack(list(map(self.array, operands)), params["axis"])]
        if sets_one_row(equation) and (self.one_kernel or shape[0] <= _MOST_ROWS):
            return [self._update_row(UPDATES[name], *operands)]
        if name.startswith("scatter") and not params["dimension_numbers"].operand_batching_dims:
            return [self._scatter(equation, *map(self.array, operands))]
        return None

    def _spread(self, value: Any, shape: tuple[int, ...]) -> Array:
        array = value.array if isinstance(value, Lanes) else value
        axes = (
            [*range(np.ndim(array) - 1), len(shape) - 1]
            if isinstance(value, Lanes)
            else range(np.ndim(array))
        )
        return lax.broadcast_in_dim(array, shape, axes)

    def _reduce(self, fold: Fold, array: Array, axes: Sequence[int]) -> Array | None:
        """Row after row, each a vector over the lanes."""
        rows = jnp.moveaxis(array, axes, range(len(axes)))
        count = math.prod(rows.shape[: len(axes)])
        rows = rows.reshape(count, *rows.shape[len(axes) :])
        if 0 < count <= _MOST_ROWS:
            return fold.of(list(rows))
        if not count or not self.one_kernel:
            return None

        def step(i: Array, carry: Any) -> Any:
            return fold.step(
                carry, lax.dynamic_index_in_dim(rows, i, keepdims=False, allow_negative_indices=False), i
            )

        return fold.finish(lax.fori_loop(1, count, step, fold.start(rows[0])))

    def _update_row(self, combine: Callable[..., Array], table: Any, index: Any, updates: Any) -> Array:
        rows, new = self.array(table), self.array(updates)[None]

        def update(rows: Array, row: Array, lane: Any, new: Array) -> Array:
            start = row, *[jnp.zeros_like(row)] * (rows.ndim - 2), jnp.asarray(lane, row.dtype)
            old = lax.dynamic_slice(rows, start, new.shape, allow_negative_indices=False)
            new = jnp.where((row >= 0) & (row < len(rows)), combine(old, new), old)
            return lax.dynamic_update_slice(rows, new, start, allow_negative_indices=False)

        def update_lane(lane: Array, rows: Array) -> Array:
            row, own = (
                lax.dynamic_slice_in_dim(x, lane, 1, -1, allow_negative_indices=False)
                for x in (index.array, new)
            )
            return update(rows, row[0, 0], lane, own)

        if not isinstance(index, Lanes):
            return update(rows, jnp.asarray(index)[0], 0, new)
        if len(rows) > _MOST_ROWS:
            return lax.fori_loop(0, self.width, update_lane, rows)
        here = lax.broadcasted_iota(index.array.dtype, rows.shape, 0) == index.array[0]
        return jnp.where(here, combine(rows, jnp.broadcast_to(new, rows.shape)), rows)

    def _scatter(self, equation: JaxprEqn, operand: Array, indices: Array, updates: Array) -> Array:
        """The lane becomes one more index, so that the operand is updated where it lies."""
        numbers, last = equation.params["dimension_numbers"], operand.ndim - 1
        indices = jnp.moveaxis(indices, -1, -2)
        lane = lax.broadcasted_iota(indices.dtype, (*indices.shape[:-1], 1), indices.ndim - 2)
        numbers = numbers._replace(
            inserted_window_dims=(*numbers.inserted_window_dims, last),
            scatter_dims_to_operand_dims=(*numbers.scatter_dims_to_operand_dims, last),
        )
        indices = jnp.concatenate([indices, lane], axis=-1)
        return bind(equation, operand, indices, updates, dimension_numbers=numbers, indices_are_sorted=False)

    def _scan(self, params: dict[str, Any], operands: list[Any]) -> list[Array]:
        first, stop = params["num_consts"], params["num_consts"] + params["num_carry"]
        rows = operands[stop:]

        def step(carry: list[Array], row: list[Array]) -> tuple[list[Array], list[Array]]:
            given = [Lanes(x) if isinstance(each, Lanes) else x for x, each in zip(row, rows, strict=True)]
            results = self._arrays(params["jaxpr"], [*operands[:first], *map(Lanes, carry), *given])
            return results[: len(carry)], results[len(carry) :]

        carry, outputs = lax.scan(
            step,
            list(map(self.array, operands[first:stop])),
            [each.array if isinstance(each, Lanes) else each for each in rows],
            **{name: params[name] for name in ("length", "reverse", "unroll")},
        )
        return [*carry, *outputs]


def _corrected_quotient(numerator: Array, denominator: Array) -> Array:
    """A GPU's division may be two last bits out. A step on the remainder, by multiply-add, mends it."""
    inverse = 1 / denominator
    guess = numerator * inverse
    return guess + (numerator - guess * denominator) * inverse
