"""What solvers ask of a risk measure."""

import abc
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.ranges import Range, check_distributions


class RiskMeasure(Parameterized):
    """A coherent measure: convex, monotone, shifted by constants and scaled by positive factors.

    A subclass gives `measure`, and every solver then works with it.

    >>> class WorstCase(RiskMeasure):
    ...     def measure(self, costs, probabilities):
    ...         return jnp.where(probabilities > 0, costs, -jnp.inf).max()
    >>> print(WorstCase()([1, 5, 9], [0.5, 0.5, 0]))
    5.0
    """

    #: Set this if `measure` works along axis 0 and broadcasts over further axes. Solvers then skip `vmap`.
    broadcasts: ClassVar[bool] = False

    @abc.abstractmethod
    def measure(self, costs: Array, probabilities: Array) -> Array:
        """The risk of one distribution, given as two vectors. Solvers differentiate it."""

    def __call__(self, costs: ArrayLike, probabilities: ArrayLike) -> Array:
        """The risk of each distribution along the last axis."""
        costs = Range(ndim=None).coerce("costs", costs)
        probabilities = Range(ndim=None).coerce("probabilities", probabilities)
        if not costs.ndim or costs.shape[-1:] != probabilities.shape[-1:]:
            raise ValueError(f"costs has shape {costs.shape}, but probabilities has {probabilities.shape}")
        check_distributions("probabilities", probabilities)
        return jnp.vectorize(lambda z, p: self.measure(z, p), signature="(n),(n)->()")(costs, probabilities)


def along_first_axis(risk: RiskMeasure, costs: Array, probabilities: Array) -> Array:
    """The risk along axis 0. The last axis runs over instances, in the fields of `risk` too."""
    if risk.broadcasts:
        return risk.measure(costs, probabilities)
    measure = jax.vmap(type(risk).measure, in_axes=-1)
    for _ in range(costs.ndim - 2):
        measure = jax.vmap(measure, in_axes=(None, 1, 1))
    return measure(risk, *jnp.broadcast_arrays(costs, probabilities))


def worst_case(risk: RiskMeasure, costs: Array, probabilities: Array) -> tuple[Array, Array]:
    """The risk along axis 0, and the distribution under which it is the mean: its gradient in the costs."""
    value, pull_back = jax.vjp(lambda costs: along_first_axis(risk, costs, probabilities), costs)
    (weights,) = pull_back(jnp.ones_like(value))
    # A norm has no gradient where all costs are equal; any distribution in its envelope then serves.
    return value, jnp.where(jnp.isfinite(weights.sum(axis=0, keepdims=True)), weights, probabilities)
