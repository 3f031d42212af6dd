"""Normal and Gamma variates by polynomial inversion, with no rejection loop.

The coefficients are fitted to SciPy's quantiles on first use, which takes a few milliseconds.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.polynomial import polyfit
from scipy import special

from jaxbandits.numerics.polynomial import evaluate

_LARGEST_NORMAL = 5.5
_DEGREES_IN_Z = (3, 6, 9, 12, 12)  # for each power of a^-1/2


@functools.cache
def _log_coefficients() -> np.ndarray:
    offset = chebpts1(8) / 2
    return polyfit(offset, np.log(1.5 + offset), len(offset) - 1).astype(np.float32)


def log_of_fraction(x: Array) -> Array:
    """ln x within 1e-6 for x in [1e-7, 1], in a third of the instructions of a general logarithm."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    mantissa = lax.bitcast_convert_type((bits & 0x007FFFFF) | 0x3F800000, jnp.float32)
    exponent = ((bits >> 23) - 127).astype(jnp.float32)
    return exponent * math.log(2) + evaluate(list(_log_coefficients()), mantissa - 1.5)


@functools.cache
def _normal_coefficients() -> np.ndarray:
    offset = chebpts1(12)
    u = np.sqrt(-np.expm1(9 - (4 + offset) ** 2))
    return polyfit(offset, np.sqrt(2) * special.erfinv(u) / u, len(offset) - 1).astype(np.float32)


def normal_from_uniform(u: Array) -> Array:
    """The standard normal with the same rank as `u` in (-1, 1); quicker than `lax.erf_inv`."""
    # The ratio z / u is nearly linear in this offset, which spans [-1, 1] over float32's range of u.
    offset = jnp.sqrt(9 - log_of_fraction((1 - u) * (1 + u))) - 4
    return u * evaluate(list(_normal_coefficients()), offset)


@functools.cache
def _gamma_coefficients() -> list[np.ndarray]:
    z, spread = (x.ravel() for x in np.meshgrid(_LARGEST_NORMAL * chebpts1(60), (chebpts1(16) + 1) / 2))
    shape = spread**-2
    cube_root = np.cbrt(special.gammaincinv(shape, special.ndtr(z)) / shape)
    correction = (cube_root - 1) / spread - z / 3
    terms = [(i, j + 1) for j, degree in enumerate(_DEGREES_IN_Z) for i in range(degree + 1)]
    design = np.stack([(z / _LARGEST_NORMAL) ** i * spread**j for i, j in terms], axis=1)
    # An error moves the CDF in proportion to the density; the floor keeps the far tails in shape.
    weight = np.exp(-0.375 * z**2) + 1e-3
    fitted = np.linalg.lstsq(design * weight[:, None], correction * weight)[0]
    fitted /= [_LARGEST_NORMAL**i for i, _ in terms]
    return np.split(fitted.astype(np.float32), np.cumsum(np.add(_DEGREES_IN_Z, 1))[:-1])


@jax.jit
def gamma_from_normal(shape: Array, z: Array) -> Array:
    """The Gamma(shape) variate with the same rank as the standard normal `z`, for shape >= 1.

    It is shape (1 + w)^3, where w is a polynomial in z and shape^-1/2 that starts as Wilson-Hilferty's.
    """
    spread = jnp.sqrt(1 / shape)
    w = spread * evaluate([z * (1 / 3), *(evaluate(list(row), z) for row in _gamma_coefficients())], spread)
    # Expanded, because 1 + w would round away most of w at large shapes.
    return jnp.maximum(shape + shape * w * (3 + w * (3 + w)), 1e-12)
