"""What the solvers share: tolerances, implicit derivatives and the report of failure."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.tracing import is_traced
from jaxbandits.numerics.folds import peak

SMALL = 16  # states up to which a batch is eliminated side by side, and not matrix by matrix in LAPACK


class ConvergenceError(ArithmeticError, ValueError):
    """A solver could not vouch for its answer."""


def epsilon(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps)


def error_limit(like: Array | np.ndarray) -> float:
    """The largest error, relative to the problem's scale, that counts as converged."""
    return 1e-8 if like.dtype == jnp.float64 else 1e-3


def magnitude(array: Array) -> Array:
    """The largest absolute value for each instance, which lie along the last axis."""
    return peak(jnp.abs(array).reshape(-1, array.shape[-1]))


def unless_failed(converged: Array, values: Any) -> Any:
    """NaN in place of numbers that did not converge."""
    return jax.tree.map(lambda value: jnp.where(converged, value, jnp.nan), values)


def raise_if_failed(converged: Any, solver: str, dtype: Any) -> None:
    if not is_traced(converged) and not np.all(converged):
        advice = (
            "check that the risk measure is coherent, and the discount not too close to 1"
            if dtype == jnp.float64
            else "inside a transformation float32 may be too coarse for this discount: call "
            "jax.config.update('jax_enable_x64', True) first"
        )
        raise ConvergenceError(f"{solver} did not converge; {advice}")


def implicit(residual: Callable[[Any], Any], solution: Any, tangent_solve: Callable[[Any, Any], Any]) -> Any:
    """`solution`, with the derivatives that keep `residual` at zero as what it closes over changes."""
    return lax.custom_root(residual, solution, lambda _, found: found, tangent_solve)


def dense_tangent_solve(matrix: Callable[[], Array]) -> Callable[[Any, Array], Array]:
    """For a residual whose Jacobian is `matrix()`, which is built only if a derivative is taken."""

    def tangent_solve(jacobian: Callable[[Array], Array], right: Array) -> Array:
        dense = lax.stop_gradient(matrix())
        return lax.custom_linear_solve(
            jacobian,
            right,
            lambda _, b: jnp.linalg.solve(dense, b),
            lambda _, b: jnp.linalg.solve(dense.T, b),
        )

    return tangent_solve


def iterative_tangent_solve(discount: Array) -> Callable[[Any, Array], Array]:
    """For a residual x - T(x), where T contracts by `discount`. No matrix is formed."""

    def neumann(apply: Callable[[Array], Array], right: Array) -> Array:
        limit = iteration_limit(lax.stop_gradient(discount))

        def unfinished(carry: tuple) -> Array:
            count, total, term = carry
            return (count < limit) & (jnp.abs(term).sum() > epsilon(right) * jnp.abs(total).max())

        def add_term(carry: tuple) -> tuple:
            count, total, term = carry
            term = term - apply(term)
            return count + 1, total + term, term

        return lax.while_loop(unfinished, add_term, (0, right, right))[1]

    return lambda jacobian, right: lax.custom_linear_solve(jacobian, right, neumann, neumann)


def iteration_limit(discount: Array) -> Array:
    """Steps after which a contraction has shrunk any error below rounding."""
    steps = jnp.log(epsilon(discount) * (1 - discount)) / jnp.log(discount)
    return 50 + jnp.where(discount < 1, jnp.minimum(steps, 1e8), 0).astype(jnp.int32)
