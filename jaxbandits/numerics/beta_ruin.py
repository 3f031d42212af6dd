"""Chances that an arm wins, and that a gambler survives on it, under a Beta posterior.

In the log-odds x of p, Beta(a, b) has a density in proportion to exp(lead x / 2) sech(x / 2)^size,
with lead = a - b and size = a + b. Both chances are ratios of G(lead), its integral over x > 0, since
the chance of ruin is exp(-budget x). For lead <= 0, G is a scale times a smooth function of two bounded
variables, for which a polynomial stands in. The integral over all x is a Beta function.
"""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyfit
from scipy import special

from jaxbandits.numerics.polynomial import evaluate

_POINTS = 5, 10
_WIDTH = 3.0  # makes the function of the lead's share flattest


@functools.cache
def _tail_coefficients() -> np.ndarray:
    """Shape [2 / size, the lead's share of the scale], in powers of each variable mapped to [-1, 1]."""
    nodes = [chebpts1(count) for count in _POINTS]
    inverse, share = np.meshgrid(*[(x + 1) / 2 for x in nodes], indexing="ij")
    size = 2 / inverse[..., None]
    scale = _WIDTH * np.sqrt(size) / (1 - share[..., None])
    points, weights = np.polynomial.legendre.leggauss(200)
    y = 40 * (points + 1)
    integrals = 40 * np.exp(-share[..., None] * y - size * np.log(np.cosh(y / scale))) @ weights
    first, second = (np.linalg.inv(np.vander(x, increasing=True)) for x in nodes)
    return (first @ (1 / integrals) @ second.T).astype(np.float32)


@functools.cache
def _stirling_coefficients() -> np.ndarray:
    x = 2 / (chebpts1(7) + 1)
    remainder = special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * np.log(2 * np.pi)
    return polyfit(1 / x, remainder, len(x) - 1).astype(np.float32)


def _losing_side(lead: Array, size: Array) -> Array:
    """G(-|lead|)."""
    scale = jnp.abs(lead) + _WIDTH * jnp.sqrt(size)
    columns = [evaluate(list(column), 4 / size - 1) for column in _tail_coefficients().T]
    return 2 / (scale * evaluate(columns, 2 * jnp.abs(lead) / scale - 1))


def _log_whole(a: Array, b: Array) -> Array:
    """ln(2^size B(a, b)) by Stirling's series, in a form whose large terms do not cancel."""
    size, lead, product = a + b, jnp.abs(a - b), a * b
    log_balance = -jnp.log1p(lead * lead / (4 * product))  # ln(4 a b / size^2)
    divergence = size * log_balance + lead * jnp.log1p(lead / jnp.minimum(a, b))
    remainders = _remainder(a) + _remainder(b) - _remainder(size)
    return 0.5 * (divergence + jnp.log(2 * math.pi * size / product)) + remainders


def _log_whole_ratio(a: Array, b: Array, shift: Array) -> Array:
    """ln(B(a - shift, b + shift) / B(a, b)) for a >= b. A difference of `_log_whole` would cancel."""
    low, high = a - shift, b + shift
    powers = (high - 0.5) * jnp.log1p(shift / b) - (low - 0.5) * jnp.log1p(shift / low)
    remainders = _remainder(low) - _remainder(a) + _remainder(high) - _remainder(b)
    return powers - shift * jnp.log1p(jnp.abs(a - b) / b) + remainders


def _remainder(x: Array) -> Array:
    return evaluate(list(_stirling_coefficients()), 1 / x)


def beta_above_half(a: Array, b: Array) -> Array:
    """P(Beta(a, b) > 1/2), for a, b >= 1.

    >>> print(f"{beta_above_half(2.0, 1.0):.4f}")
    0.7500
    """
    smaller = _losing_side(a - b, a + b) * jnp.exp(-_log_whole(a, b))
    return jnp.where(a > b, 1 - smaller, smaller)


def beta_survival_log_odds(a: Array, b: Array, budget: Array) -> Array:
    """The log-odds of the mean of Eq. 1 over p ~ Beta(a, b), for a, b >= 1 and a budget of at least 1.

    As log-odds, chances near 0 or 1 stay apart in float32.
    """
    size, lead, after = a + b, a - b, a - b - 2 * budget
    near, far = _losing_side(lead, size), _losing_side(after, size)
    # Logarithms of shares of the whole integral.
    log_whole = _log_whole(a, b)
    smaller, beyond = jnp.log(near) - log_whole, jnp.log(far) - log_whole
    larger = jnp.log1p(-jnp.exp(smaller))
    moved = _log_whole_ratio(a, b, jnp.where(after > 0, budget, 0))
    ruined = jnp.where(after > 0, moved + jnp.log1p(-jnp.exp(jnp.minimum(beyond - moved, -0.5))), beyond)
    above, below = jnp.where(lead > 0, larger, smaller), jnp.where(lead > 0, smaller, larger)
    spared = jnp.where(lead > 0, -jnp.expm1(ruined - above), 1 - far / near)
    return above + jnp.log(jnp.maximum(spared, 1e-7)) - jnp.logaddexp(below, ruined)
