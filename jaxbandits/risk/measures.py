"""Measures given by a formula: the expectation, the semideviation, and averages over tails."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.fields import parameter
from jaxbandits.core.tracing import is_traced
from jaxbandits.numerics.folds import pairwise, peak, total
from jaxbandits.risk.base import RiskMeasure

MOST_COMPARED = 16  # outcomes ranked by comparing all pairs; more are bisected. XLA sorts slower than either


class Expectation(RiskMeasure):
    """E Z: no aversion to risk.

    It takes no arguments.
    """

    broadcasts = True

    def measure(self, costs: Array, probabilities: Array) -> Array:
        return total(probabilities * costs)


class MeanSemideviation(RiskMeasure):
    """E Z + kappa E (Z - E Z)+.

    Args:
        kappa: the aversion, from 0 (the mean) to 1.
    """

    kappa: Array = parameter(1.0, low=0, high=1)

    broadcasts = True

    def measure(self, costs: Array, probabilities: Array) -> Array:
        mean = total(probabilities * costs)
        excess = costs - mean[None]
        return mean + _spread(self.kappa, mean) * total(probabilities * jnp.where(excess > 0, excess, 0))


class MeanAVaR(RiskMeasure):
    """lam E Z + (1 - lam) AVaR(Z), where AVaR is the mean of the worst 1 - alpha of the mass.

    Args:
        lam: the weight of the mean, from 0 to 1.
        alpha: the level, from 0 (the mean) up to 1 (the worst case), which is left out.
    """

    lam: Array = parameter(0.0, low=0, high=1)
    alpha: Array = parameter(0.95, low=0, high=1, open_high=True)

    broadcasts = True

    def measure(self, costs: Array, probabilities: Array) -> Array:
        mean = total(probabilities * costs)
        lam, tail = _spread(self.lam, mean), 1 - _spread(self.alpha, mean)
        return lam * mean + (1 - lam) * _tail_mean(costs, probabilities, tail)


class Spectral(RiskMeasure):
    """A mean of the cost's quantiles that weighs worse ones more: the sum of weights[j] AVaR at alphas[j].

    The weight on the quantile at u, or spectrum, is the sum of weights[j] / (1 - alphas[j]) over the
    alphas up to u. Every rising step function has this form.

    Args:
        alphas: [m] levels, from 0 (the mean) up to 1, which is left out.
        weights: [m] shares. They are divided by their sum.

    >>> print(f"{Spectral([0, 0.8], [0.5, 0.5])([10, 0], [0.1, 0.9]):.2f}")
    3.00
    """

    alphas: Array = parameter(low=0, high=1, open_high=True, ndim=(1,))
    weights: Array = parameter(low=0, ndim=(1,))

    broadcasts = True

    def validate(self) -> None:
        super().validate()
        if len(self.alphas) != len(self.weights):
            raise ValueError(f"weights has {len(self.weights)} entries for {len(self.alphas)} alphas")
        if not is_traced(self.weights) and not np.any(self.weights):
            raise ValueError("weights must not all be 0")

    def measure(self, costs: Array, probabilities: Array) -> Array:
        mean = total(probabilities * costs)

        def weighted(alpha: Array, share: Array) -> Array:
            return _spread(share, mean) * _tail_mean(costs, probabilities, 1 - _spread(alpha, mean))

        return total(jax.vmap(weighted)(self.alphas, self.weights / self.weights.sum(axis=0, keepdims=True)))


def _tail_mean(costs: Array, probabilities: Array, tail: Array) -> Array:
    return (_by_ranks if len(costs) <= MOST_COMPARED else _by_bisection)(costs, probabilities, tail)


def _by_ranks(costs: Array, probabilities: Array, tail: Array) -> Array:
    """The mean of the worst `tail` of the mass, with an atom split where the tail ends."""
    z, p = ([rows[i] for i in range(len(costs))] for rows in (costs, probabilities))
    terms = []
    for i in range(len(z)):
        room = tail
        for j in range(len(z)):
            if j != i:
                room = room - (
                    jnp.where(z[j] >= z[i], p[j], 0) if j < i else jnp.where(z[i] >= z[j], 0, p[j])
                )
        terms.append(z[i] * jnp.where(room <= 0, 0, jnp.where(room <= p[i], room, p[i])))
    return pairwise(jnp.add, terms) / tail


def _by_bisection(costs: Array, probabilities: Array, tail: Array) -> Array:
    """The same, by halving a bracket around the value at risk and drawing its ends in to outcomes."""
    z, p, mass = lax.stop_gradient((costs, probabilities, tail))

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        worse = z > middle[None]
        enough = total(jnp.where(worse, p, 0)) >= mass
        sign = jnp.where(enough, -1, 1)
        nearest = sign * peak(jnp.where((worse == enough[None]) & (p > 0), sign[None] * z, -jnp.inf))
        nearest = jnp.clip(nearest, low, high)
        return jnp.where(enough, nearest, low), jnp.where(enough, high, nearest)

    low, high = (sign * peak(jnp.where(p > 0, sign * z, -jnp.inf)) for sign in (-1, 1))
    # XLA may compute the costs twice and round them differently, so nearly equal ones share an atom.
    blur = 4 * jnp.finfo(z.dtype).eps * jnp.maximum(-low, high)
    low, high = lax.while_loop(lambda bracket: (bracket[1] - bracket[0] > blur).any(), halve, (low, high))
    above = jnp.where(z > (high + blur)[None], probabilities, 0)
    edge = jnp.where((z >= (low - blur)[None]) & (z <= (high + blur)[None]), probabilities, 0)
    excess = costs - high[None]
    return high + (total(above * excess) + (tail - total(above)) * total(edge * excess) / total(edge)) / tail


def _spread(field: Array, like: Array) -> Array:
    return jnp.broadcast_to(field, like.shape)
