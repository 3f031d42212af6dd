"""Small arrays taken apart, so that each entry is a vector over the lanes.

A round then has no slice, stack or reduction left. It is elementwise throughout, and XLA fuses several
rounds into one GPU kernel. An operation that has no rule here is done on whole arrays, as in `lanes`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxbandits.core.tracing import inner_jaxprs
from jaxbandits.numerics.equations import UPDATES, bind, fold_for, is_elementwise, sets_one_row
from jaxbandits.numerics.lanes import Lanes, OverLanes

_MOST_CELLS, _MOST_TWINS = 64, 32


@jax.tree_util.register_pytree_node_class
class Cells:
    """An array of one lane's shape, whose entries are vectors over the lanes."""

    def __init__(self, entries: Sequence[Any], shape: tuple[int, ...]) -> None:
        self.table = np.fromiter(entries, object, math.prod(shape)).reshape(shape)

    @classmethod
    def of(cls, table: Any) -> "Cells":
        return cls(list(table.flat), table.shape)

    def tree_flatten(self) -> tuple[list[Any], tuple[int, ...]]:
        return list(self.table.flat), self.table.shape

    @classmethod
    def tree_unflatten(cls, shape: tuple[int, ...], entries: Sequence[Any]) -> "Cells":
        return cls(entries, shape)


class _Twin(Cells):
    """A small array that all lanes share, and each works out too, or it would take its own kernel."""

    shared: Array

    def beside(self, shared: Array) -> "_Twin":
        self.shared = shared
        return self


def _is_cells(node: Any) -> bool:
    return isinstance(node, Cells)


class OverCells(OverLanes):
    """Evaluates jaxprs on trees that `split` has taken apart."""

    def __init__(self, width: int) -> None:
        super().__init__(width, for_gpu=True)

    def counter(self, shared: Array, copies: Array) -> Cells:
        """A loop's counter, given also as a copy in each lane."""
        return _Twin([copies], ()).beside(shared)

    def split(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: Cells.of(self._table(Lanes(leaf))) if leaf.size else leaf, tree)

    def join(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda node: self.array(node) if _is_cells(node) else node, tree, is_leaf=_is_cells
        )

    def __call__(self, function: Callable[[Any], Any], tree: Any) -> Any:
        def one_lane(node: Any) -> jax.ShapeDtypeStruct:
            if _is_cells(node):
                return jax.ShapeDtypeStruct(node.table.shape, node.table.flat[0].dtype)
            return jax.ShapeDtypeStruct(node.shape[:-1], node.dtype)

        shapes = jax.tree.map(one_lane, tree, is_leaf=_is_cells)
        traced, like = jax.make_jaxpr(lambda one: function(one), return_shape=True)(shapes)
        inputs = [
            node if _is_cells(node) else Lanes(node) for node in jax.tree.leaves(tree, is_leaf=_is_cells)
        ]
        results = [
            Cells.of(self._table(value)) if shape.size else self.array(value)
            for value, shape in zip(self.evaluate(traced, inputs), jax.tree.leaves(like), strict=True)
        ]
        return jax.tree.unflatten(jax.tree.structure(like), results)

    def array(self, value: Any) -> Array:
        if not _is_cells(value):
            return super().array(value)
        return jnp.stack(list(value.table.flat)).reshape(*value.table.shape, self.width)

    def _table(self, value: Any) -> np.ndarray:
        """Any value's entries, each as a vector over the lanes."""
        if _is_cells(value):
            return value.table
        if isinstance(value, Lanes):
            shape, flat = value.array.shape[:-1], value.array.reshape(-1, self.width)
            return Cells([lax.index_in_dim(flat, i, keepdims=False) for i in range(len(flat))], shape).table
        flat = value.reshape(-1)
        return Cells([lax.broadcast(flat[i], (self.width,)) for i in range(len(flat))], value.shape).table

    def apply(self, equation: JaxprEqn, operands: list[Any], within: ClosedJaxpr) -> list[Any]:
        sizes = [math.prod(each.aval.shape) for each in [*equation.invars, *equation.outvars]]  # type: ignore[attr-defined]
        small, kinds = all(0 < size <= _MOST_CELLS for size in sizes), set(map(type, operands))
        rule = _rule_for(equation) if small else None
        if not kinds & {Cells, Lanes}:
            shared = super().apply(equation, [x.shared if type(x) is _Twin else x for x in operands], within)
            if _Twin not in kinds or not rule or max(sizes) > _MOST_TWINS:
                return shared
            tables = rule(equation, *map(self._table, operands))
            return [_Twin(list(x.flat), x.shape).beside(y) for x, y in zip(tables, shared, strict=True)]
        reads_a_table = rule is _dynamic_slice and not _is_cells(operands[0]) and sizes[0] > _MOST_TWINS
        if rule and not reads_a_table:
            return [Cells.of(table) for table in rule(equation, *map(self._table, operands))]
        if small and equation.primitive.name == "cond" and not equation.effects:
            return self._select_branch(equation, operands)
        return super().apply(
            equation, [Lanes(self.array(x)) if _is_cells(x) else x for x in operands], within
        )

    def _select_branch(self, equation: JaxprEqn, operands: list[Any]) -> list[Cells]:
        """Every branch is worked out, since on a GPU the host would have to choose among them."""
        branches = [self.evaluate(branch, operands[1:]) for branch in equation.params["branches"]]
        choice = self._table(operands[0])
        return [
            Cells.of(_each(lax.select_n, choice, *map(self._table, x))) for x in zip(*branches, strict=True)
        ]


def count_operations(jaxpr: Jaxpr) -> int:
    """About how many operations on cells a jaxpr becomes."""
    results: list[Any] = [each.outvars[0].aval for each in jaxpr.eqns if is_elementwise(each)]
    own = sum(each.size for each in results)
    return own + sum(count_operations(inner) for e in jaxpr.eqns for inner in inner_jaxprs(e))


def _each(function: Callable[..., Array], *tables: np.ndarray) -> np.ndarray:
    spread = np.broadcast_arrays(*tables)
    return Cells(
        [function(*cells) for cells in zip(*(x.flat for x in spread), strict=True)], spread[0].shape
    ).table


def _along(function: Callable[[list[Array]], Array], table: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`function` of each list of cells along `axes`."""
    moved = np.moveaxis(table, axes, range(-len(axes), 0))
    shape = moved.shape[: table.ndim - len(axes)]
    return Cells([function(list(row)) for row in moved.reshape(math.prod(shape), -1)], shape).table


def _rule_for(equation: JaxprEqn) -> Callable[..., list[np.ndarray]] | None:
    name, params = equation.primitive.name, equation.params
    if is_elementwise(equation):
        return lambda equation, *tables: [_each(functools.partial(bind, equation), *tables)]
    if fold := fold_for(equation):
        return lambda _, table: [_along(fold.of, table, params["axes"])]
    if name in _MOVES and params.get("dimensions" if name == "reshape" else "") is None:
        return lambda equation, *tables: _MOVES[name](equation.outvars[0].aval.shape, params, *tables)
    if name == "dynamic_slice":
        return _dynamic_slice
    if sets_one_row(equation):
        return _update_row
    return None


def _broadcast(shape: tuple[int, ...], params: Any, table: np.ndarray) -> list[np.ndarray]:
    sizes = dict(zip(params["broadcast_dimensions"], table.shape, strict=True))
    return [np.broadcast_to(table.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)]


def _slice(shape: tuple[int, ...], params: Any, table: np.ndarray) -> list[np.ndarray]:
    steps = params["strides"] or [1] * table.ndim
    index: Any = *map(slice, params["start_indices"], params["limit_indices"], steps), ...
    return [table[index]]


_MOVES: dict[str, Any] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "reshape": lambda shape, params, table: [table.reshape(shape)],
    "squeeze": lambda shape, params, table: [table.reshape(shape)],
    "transpose": lambda shape, params, table: [table.transpose(params["permutation"])],
    "concatenate": lambda shape, params, *tables: [np.concatenate(tables, params["dimension"])],
    "stack": lambda shape, params, *tables: [np.stack(tables, params["axis"])],
    "unstack": lambda shape, params, table: [
        part.reshape(shape) for part in np.split(table, table.shape[params["axis"]], params["axis"])
    ],
}


def _dynamic_slice(equation: JaxprEqn, table: np.ndarray, *starts: np.ndarray) -> list[np.ndarray]:
    for axis, (start, size) in enumerate(zip(starts, equation.params["slice_sizes"], strict=True)):
        chosen = table.take(range(size), axis)
        for first in range(1, table.shape[axis] - size + 1):
            reached = functools.partial(lax.select, start.item() >= first)
            chosen = _each(reached, table.take(range(first, first + size), axis), chosen)
        table = chosen
    return [table]


def _update_row(
    equation: JaxprEqn, table: np.ndarray, index: np.ndarray, updates: np.ndarray
) -> list[np.ndarray]:
    here = Cells([index.item() == i for i in range(len(table))], (len(table), *[1] * updates.ndim)).table
    return [_each(lax.select, here, _each(UPDATES[equation.primitive.name], table, updates), table)]
