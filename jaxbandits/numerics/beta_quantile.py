"""Upper quantiles of the Beta distribution, with no iteration.

With s^2 = 1/a + 1/b, the quantile's log-odds are ln(a/b) + s g(level, s, b/(a+b)).
The function g is smooth for all a, b >= 1, infinite ones included, so a
polynomial stands in for it. It interpolates SciPy's quantiles at Chebyshev points, on first use.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial.chebyshev import chebpts1
from scipy import special

from jaxbandits.numerics.hints import stored
from jaxbandits.numerics.polynomial import evaluate

_POINTS = 10
_LEVEL_POINTS = 12
_LARGEST_S = 2**0.5
# The level enters as its depth, sqrt(4 + its log-odds), in which normal quantiles are nearly linear.
# It ends at a tail of 1e-10, beyond 1/t at the longest horizon.
_DEPTHS = (2.0, 5.2)


@functools.cache
def _coefficients() -> np.ndarray:
    """Shape [depth, s, skew], in powers of each variable mapped to [-1, 1]."""
    nodes = [chebpts1(count) for count in (_LEVEL_POINTS, _POINTS, _POINTS)]
    depth, s, share = np.meshgrid(*[(x + 1) / 2 for x in nodes], indexing="ij")
    depth, s = np.interp(depth, (0, 1), _DEPTHS), _LARGEST_S * s
    a, b, tail = 1 / (share * s**2), 1 / ((1 - share) * s**2), special.expit(4 - depth**2)
    odds = special.betainccinv(a, b, tail) / special.betaincinv(b, a, tail)
    fits = [np.linalg.inv(np.vander(x, increasing=True)) for x in nodes]
    values = np.log(odds * b / a) / s
    return np.einsum("ai,bj,ck,ijk->abc", *fits, values, optimize=True).astype(np.float32)


def beta_upper_quantile(a: Array, b: Array, tail: Array) -> Array:
    """The x with P(Beta(a, b) > x) = `tail`.

    Args:
        a, b: the shapes, 1 or more. All three arguments broadcast.
        tail: in [1e-10, 0.5]. It takes the tail because float32 cannot hold a level such as 1 - 1e-7.

    Returns:
        An array of their shape; NaN where an argument is out of range.

    >>> print(f"{beta_upper_quantile(1.0, 11.0, 0.01):.4f}")
    0.3421
    """
    low, high = _DEPTHS
    depth = (jnp.sqrt(4 + jnp.log((1 - tail) / tail)) - low) * (2 / (high - low)) - 1
    depth = jnp.where((tail >= 1e-10) & (tail <= 0.5), depth, jnp.nan)
    # Summing out the level first leaves a polynomial in two variables, shared by all arms at that level.
    table = _coefficients().reshape(_LEVEL_POINTS, _POINTS**2, *[1] * depth.ndim)
    powers = [
        math.prod(depth**bit for bit in (1, 2, 4, 8) if exponent & bit) for exponent in range(_LEVEL_POINTS)
    ]
    plane: Any = stored(lambda: sum(row * power for row, power in zip(table, powers, strict=True)))
    rows = [[plane[i * _POINTS + j] for j in range(_POINTS)] for i in range(_POINTS)]

    s = jnp.sqrt((a + b) / (a * b))
    skew = (b - a) / (a + b)
    g = evaluate([evaluate(row, skew) for row in rows], s * (2 / _LARGEST_S) - 1)
    return jnp.where((a >= 1) & (b >= 1), a / (a + b * jnp.exp(-s * g)), jnp.nan)
