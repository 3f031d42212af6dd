"""What `lanes` and `cells` need to know about a jaxpr's equations."""

import functools
from collections.abc import Callable
from typing import Any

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


def fold_for(equation: JaxprEqn) -> Callable[[list[Array]], Array] | None:
    """A reduction, as elementwise work on the list of its rows."""
    name = equation.primitive.name
    if name.startswith("reduce_") and (combine := _FOLDS.get(name.removeprefix("reduce_"))):
        return functools.partial(functools.reduce, combine)
    if name not in ("argmax", "argmin"):
        return None

    def position_of_extreme(rows: list[Array]) -> Array:
        best, position = rows[0], jnp.zeros(rows[0].shape, equation.params["index_dtype"])
        for i, row in enumerate(rows[1:], 1):
            better = (row > best if name == "argmax" else row < best) | (
                (row != row) & (best == best)
            )  # NaN wins
            best, position = jnp.where(better, row, best), jnp.where(better, i, position)
        return position

    return position_of_extreme
