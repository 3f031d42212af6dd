"""What `lanes` and `cells` need to know about a jaxpr's equations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxpr_as_fun

from jaxbandits.core.tracing import inner_jaxprs

ELEMENTWISE = frozenset(
    """abs add add_any and atan2 ceil clamp clz complex convert_element_type copy cos div eq erf erf_inv erfc
    exp exp2 expm1 floor ge gt imag integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg
    not or population_count pow real rem round rsqrt select_n shift_left shift_right_arithmetic
    shift_right_logical sign sin sqrt square stop_gradient sub tan tanh xor""".split()  # noqa: SIM905
)
UPDATES = {"scatter": lambda old, new: new, "scatter-add": lax.add, "scatter-mul": lax.mul}
_FOLDS = {
    "sum": lax.add,
    "prod": lax.mul,
    "max": lax.max,
    "min": lax.min,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
}


def is_elementwise(equation: JaxprEqn) -> bool:
    if (name := equation.primitive.name) == "bitcast_convert_type":
        return bool(equation.invars[0].aval.shape == equation.outvars[0].aval.shape)  # type: ignore[attr-defined]
    return name in ELEMENTWISE


def bind(equation: JaxprEqn, *operands: Any, **changed: Any) -> Any:
    """The equation's primitive, which holds no jaxpr, on other operands."""
    return equation.primitive.bind(*operands, **equation.params | changed)


def as_function(equation: JaxprEqn, within: ClosedJaxpr) -> Callable[..., list[Any]]:
    if not inner_jaxprs(equation):
        if equation.primitive.multiple_results:
            return lambda *operands: bind(equation, *operands)
        return lambda *operands: [bind(equation, *operands)]
    # JAX knows how to call its own loops and custom derivatives, so this one becomes a jaxpr by itself.
    taken = list(dict.fromkeys(each for each in equation.invars if not isinstance(each, Literal)))
    alone = within.jaxpr.replace(
        constvars=[], invars=taken, outvars=equation.outvars, eqns=[equation], effects=equation.effects
    )
    positions = [next(i for i, each in enumerate(equation.invars) if each is variable) for variable in taken]
    return lambda *operands: jaxpr_as_fun(ClosedJaxpr(alone, []))(*(operands[i] for i in positions))


def sets_one_row(equation: JaxprEqn) -> bool:
    """Whether it is `array.at[i]` with one integer, which does nothing where that is out of range."""
    if equation.primitive.name not in UPDATES:
        return False
    operand, indices, updates = (each.aval.shape for each in equation.invars)  # type: ignore[attr-defined]
    numbers = equation.params["dimension_numbers"]
    leading = numbers.scatter_dims_to_operand_dims == numbers.inserted_window_dims == (0,)
    clipped = equation.params["mode"] == lax.GatherScatterMode.CLIP
    return leading and indices == (1,) and updates == operand[1:] and not clipped


class Fold(NamedTuple):
    """A reduction, as elementwise work on one row after another."""

    step: Callable[[Any, Array, Any], Any]  # from what is carried, a row and its number
    start: Callable[[Array], Any] = lambda row: row
    finish: Callable[[Any], Array] = lambda carried: carried

    def of(self, rows: list[Array]) -> Array:
        carried = self.start(rows[0])
        for number, row in enumerate(rows[1:], 1):
            carried = self.step(carried, row, number)
        return self.finish(carried)


def fold_for(equation: JaxprEqn) -> Fold | None:
    name = equation.primitive.name
    if name.startswith("reduce_") and (combine := _FOLDS.get(name.removeprefix("reduce_"))):
        return Fold(lambda carried, row, number: combine(carried, row))
    if name not in ("argmax", "argmin"):
        return None
    dtype = equation.params["index_dtype"]

    def step(carried: tuple[Array, Array], row: Array, number: Any) -> tuple[Array, Array]:
        best, position = carried
        better = (row > best if name == "argmax" else row < best) | (
            (row != row) & (best == best)
        )  # NaN wins
        return jnp.where(better, row, best), jnp.where(better, jnp.asarray(number, dtype), position)

    return Fold(step, lambda row: (row, jnp.zeros(row.shape, dtype)), lambda carried: carried[1])
