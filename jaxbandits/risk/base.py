"""What solvers ask of a risk measure."""

import abc
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.ranges import Range, check_distributions
from jaxbandits.core.tracing import holds_users_code
from jaxbandits.risk.differences import by_differences, has_true_gradient


class RiskMeasure(Parameterized):
    """A coherent measure: convex, monotone, shifted by constants and scaled by positive factors.

    A subclass gives `measure`, and every solver then works with it. `jb.check(risk)` tests the axioms.
    Where JAX's derivative of `measure` is not that of its values, as after a bisection, solvers take
    central differences instead.

    Attributes:
        broadcasts: set it if `measure` works along axis 0 and broadcasts over further axes. Solvers then
            skip `vmap`.

    >>> class WorstCase(RiskMeasure):
    ...     def measure(self, costs, probabilities):
    ...         return jnp.where(probabilities > 0, costs, -jnp.inf).max()
    >>> print(WorstCase()([1, 5, 9], [0.5, 0.5, 0]))
    5.0
    """

    broadcasts: ClassVar[bool] = False
    _keeps_float64: ClassVar[bool] = True

    @abc.abstractmethod
    def measure(self, costs: Array, probabilities: Array) -> Array:
        """The risk of one distribution. It is written in JAX, and solvers differentiate it.

        Args:
            costs: [n], the cost of each outcome.
            probabilities: [n], summing to 1. Some may be 0, and their costs must then not matter.

        Returns:
            A scalar, in the units of the costs.
        """

    def __call__(self, costs: ArrayLike, probabilities: ArrayLike) -> Array:
        """The risk of each distribution.

        Args:
            costs: [..., n], the cost of each outcome.
            probabilities: [..., n], summing to 1 along the last axis.

        Returns:
            [...], in the units of the costs.
        """
        costs = Range(ndim=None).coerce("costs", costs)
        probabilities = Range(ndim=None).coerce("probabilities", probabilities)
        if not costs.ndim or costs.shape[-1:] != probabilities.shape[-1:]:
            raise ValueError(f"costs has shape {costs.shape}, but probabilities has {probabilities.shape}")
        check_distributions("probabilities", probabilities)
        one = functools.partial(_differentiable_measure, self)
        return jnp.vectorize(one, signature="(n),(n)->()")(costs, probabilities)


def _needs_differences(risk: RiskMeasure) -> bool:
    return holds_users_code(risk) and not has_true_gradient(type(risk).measure, risk)


def _differentiable_measure(risk: RiskMeasure, costs: Array, probabilities: Array) -> Array:
    measure = type(risk).measure
    return (by_differences(measure) if _needs_differences(risk) else measure)(risk, costs, probabilities)


def along_first_axis(risk: RiskMeasure, costs: Array, probabilities: Array) -> Array:
    """The risk along axis 0. The last axis runs over instances, in the fields of `risk` too."""
    if risk.broadcasts and not _needs_differences(jax.tree.map(_of_one_instance, risk)):
        return risk.measure(costs, probabilities)
    costs, probabilities = jnp.broadcast_arrays(costs, probabilities)
    measure = jax.vmap(_differentiable_measure, in_axes=-1)
    for _ in range(costs.ndim - 2):
        measure = jax.vmap(measure, in_axes=(None, 1, 1))
    risk = jax.tree.map(lambda x: jnp.broadcast_to(x, (*x.shape[:-1], costs.shape[-1])), risk)
    return measure(risk, costs, probabilities)


def _of_one_instance(field: Array) -> np.ndarray:
    return np.zeros(jnp.shape(field)[:-1], jnp.result_type(field))


def worst_case(risk: RiskMeasure, costs: Array, probabilities: Array) -> tuple[Array, Array]:
    """The risk along axis 0, and the distribution under which it is the mean: its gradient in the costs."""
    value, pull_back = jax.vjp(lambda costs: along_first_axis(risk, costs, probabilities), costs)
    (weights,) = pull_back(jnp.ones_like(value))
    # A norm has no gradient where all costs are equal; any distribution in its envelope then serves.
    return value, jnp.where(jnp.isfinite(weights.sum(axis=0, keepdims=True)), weights, probabilities)
