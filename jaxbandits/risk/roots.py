"""Measures given by the root of an equation: the expectile and the entropic value-at-risk.

Each finds its root without derivatives, then takes one more step that JAX differentiates.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.folds import peak, total
from jaxbandits.risk.base import RiskMeasure

_MOST_STEPS = 200  # they take a handful; bisection alone would reach rounding in 60


class Expectile(RiskMeasure):
    """The e at which tau E (Z - e)+ equals (1 - tau) E (e - Z)+.

    Args:
        tau: the level, from 0.5 (the mean) up to 1 (the worst case), which is left out.

    >>> print(f"{Expectile(0.9)([10, 0], [0.1, 0.9]):.2f}")
    5.00
    """

    tau: Array = parameter(0.9, low=0.5, high=1, open_high=True)

    broadcasts = True

    def measure(self, costs: Array, probabilities: Array) -> Array:
        z, p, tau = lax.stop_gradient((costs, probabilities, self.tau))

        def improve(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            root = carry[0]
            return jnp.maximum(root, _reweighted_mean(z, p, tau, root)), root

        # From the mean, Newton's method rises past at least one outcome a step, and lands on the root.
        mean = total(p * z)
        root, _ = lax.while_loop(
            lambda c: (c[0] > c[1]).any(), improve, (mean, jnp.full_like(mean, -jnp.inf))
        )
        return _reweighted_mean(costs, probabilities, self.tau, root)


def _reweighted_mean(costs: Array, probabilities: Array, tau: Array, root: Array) -> Array:
    tau = jnp.broadcast_to(tau, root.shape).astype(root.dtype)[None]
    weights = probabilities * jnp.where(costs > root[None], tau, 1 - tau)
    return total(weights * costs) / total(weights)


class EntropicVaR(RiskMeasure):
    """The entropic value-at-risk: the least t ln(E exp(Z / t) / (1 - alpha)) over t > 0.

    It lies between AVaR at the same level and the worst case. It is the worst case when the worst outcome
    has a probability of at least 1 - alpha.

    Args:
        alpha: the level, between 0 (the mean) and 1 (the worst case), which are both left out.

    >>> print(f"{EntropicVaR(0.5)([10, 0], [0.1, 0.9]):.2f}")
    5.77
    """

    alpha: Array = parameter(0.95, low=0, high=1, open_low=True, open_high=True)

    broadcasts = True

    def measure(self, costs: Array, probabilities: Array) -> Array:
        z, p = lax.stop_gradient((costs, probabilities))
        top, bottom = (sign * peak(jnp.where(p > 0, sign * z, -jnp.inf)) for sign in (1, -1))
        span = jnp.where(top > bottom, top - bottom, 1)
        scaled = (costs - top[None]) / span[None]  # from -1 to 0
        radius = -jnp.log1p(-jnp.broadcast_to(self.alpha, top.shape).astype(top.dtype))

        # XLA may compute the costs twice and round them differently, so nearly equal ones share an atom.
        blur = 4 * jnp.finfo(z.dtype).eps * jnp.maximum(-bottom, top)
        worst = jnp.where(z >= (top - blur)[None], probabilities, 0)
        saturated = -jnp.log(total(worst)) <= radius

        tilt = _find_tilt(*lax.stop_gradient((scaled, p, radius)), saturated)
        # The value is stationary in the tilt, so only second derivatives need this step.
        _, excess, slope = _tilted(scaled, probabilities, radius, tilt)
        steep = slope > jnp.finfo(z.dtype).eps ** 0.5
        tilt *= 1 - (excess - lax.stop_gradient(excess)) / jnp.where(steep, slope, 1) * steep
        chernoff = top + span * (_tilted(scaled, probabilities, radius, tilt)[0] + radius) / tilt
        return jnp.where(saturated, total(worst * costs) / total(worst), chernoff)


def _tilted(z: Array, p: Array, radius: Array, tilt: Array) -> tuple[Array, Array, Array]:
    """ln E exp(tilt z); by how much the tilted divergence exceeds `radius`; the slope of that in ln tilt."""
    exponents = jnp.clip(tilt[None] * z, -1e4, 30)  # only an impossible outcome lies above 0
    weights = p * jnp.exp(exponents)
    mass = total(weights)
    mean = total(weights * exponents) / mass
    return jnp.log(mass), mean - jnp.log(mass) - radius, total(weights * (exponents - mean[None]) ** 2) / mass


def _find_tilt(z: Array, p: Array, radius: Array, saturated: Array) -> Array:
    """The tilt whose divergence is `radius`, by Newton's method on its logarithm, inside a bracket."""
    rounding = float(jnp.finfo(z.dtype).eps)

    def improve(carry: tuple) -> tuple:
        count, point, low, high, done = carry
        _, excess, slope = _tilted(z, p, radius, jnp.exp(point))
        low, high = jnp.where(excess <= 0, point, low), jnp.where(excess >= 0, point, high)
        newton = point - jnp.clip(excess / slope, -3, 3)
        close = jnp.abs(newton - point) <= rounding**0.5 / 4  # the step squares the error
        inside = close | ((low < newton) & (newton < high) & (count < 30))
        point = jnp.where(done, point, jnp.where(inside, newton, (low + high) / 2))
        return count + 1, point, low, high, done | close | ~(high - low > 64 * rounding)

    # By Hoeffding's lemma the divergence is at most tilt^2 / 8.
    low, high = jnp.log(8 * radius) / 2, jnp.full_like(radius, jnp.log(1e3 / rounding))
    start = jnp.int32(0), low, low, high, saturated
    return jnp.exp(lax.while_loop(lambda c: (c[0] < _MOST_STEPS) & ~c[4].all(), improve, start)[1])
