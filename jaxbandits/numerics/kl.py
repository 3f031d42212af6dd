"""Inversion of the Kullback-Leibler divergence between Bernoulli distributions."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.numerics.random import BELOW_ONE


def kl_upper_bound(mean: Array, level: Array) -> Array:
    """The largest q with kl(mean, q) <= level.

    In y = ln((1 - mean) / (1 - q)) the divergence is convex and nearly linear far out. A guess that is
    right at both ends then needs one Halley step to reach float32 accuracy.

    Args:
        mean: in [0, 1], of any shape.
        level: 0 or more, in nats. It broadcasts against `mean`.

    Returns:
        An array of that shape, from `mean` to 1.

    >>> print(f"{kl_upper_bound(0.0, jnp.log(100) / 10):.5f}")
    0.36904
    """
    p = jnp.clip(mean, 1e-12, BELOW_ONE)
    rest = 1 - p
    linear = jnp.maximum(level, 1e-14) / rest
    root = jnp.sqrt(2 * p * linear)
    # The guess matches y's expansion in sqrt(level) to second order. The 0.4 is fitted, for large levels.
    both = p + root
    excess = root * p * both / (both * (p + root * (1 + p) * (1 / 6)) + 0.4 * (p * root) ** 2)

    gain = -rest * jnp.expm1(-(linear + excess))
    q = p + gain
    residual = rest * excess - p * jnp.log1p(gain / p)
    step = residual * q * gain / (gain * gain - 0.5 * residual * p * (rest - gain))
    bound = q - (rest - gain) * step * (1 + step * (0.5 + step * (1 / 6)))
    return jnp.clip(bound, mean, 1)
