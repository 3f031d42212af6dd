"""Errors of the float32 special functions against float64 SciPy. Run this file to print them."""

import jax
import numpy as np
from scipy import special

from jaxbandits.numerics import beta_upper_quantile, kl_upper_bound
from jaxbandits.numerics.variates import gamma_from_normal, normal_from_uniform

COUNTS = np.unique(np.concatenate([np.arange(25), np.rint(np.geomspace(25, 1e6, 40))]))
SUCCESSES, FAILURES = (grid.ravel() for grid in np.meshgrid(COUNTS, COUNTS))


def exact_kl_bound(mean, level):
    low, high = mean, np.ones_like(mean)
    for _ in range(50):
        middle = (low + high) / 2
        inside = special.rel_entr(mean, middle) + special.rel_entr(1 - mean, 1 - middle) <= level
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return low


def kl_error():
    pulls = np.maximum(SUCCESSES + FAILURES, 1)
    mean = SUCCESSES / pulls
    return max(
        np.abs(jax.jit(kl_upper_bound)(mean, level / pulls) - exact_kl_bound(mean, level / pulls)).max()
        for level in (0, 0.01, 0.7, 1.1, 2, 4, 8.5, 14, 21, 40)
    )


def quantile_errors():
    """The largest error; and the largest beyond two ulps, in posterior standard deviations."""
    a, b = 1 + SUCCESSES, 1 + FAILURES
    deviation = np.sqrt(a * b / (a + b + 1)) / (a + b)
    absolute = relative = 0
    for tail in np.concatenate([[0.5, 0.4, 1 / 3], np.geomspace(0.25, 1e-9, 25)]):
        exact = special.betainccinv(a, b, tail)
        error = np.abs(np.asarray(jax.jit(beta_upper_quantile)(a, b, tail), np.float64) - exact)
        coarse = error > 2 * np.spacing(exact.astype(np.float32))
        absolute, relative = max(absolute, error.max()), max(relative, (error / deviation)[coarse].max())
    return absolute, relative


def gamma_cdf_error():
    """Beyond float32's rounding of the variate. A Beta draw's CDF error is at most twice this."""
    u = np.concatenate(
        [np.linspace(-1, 1, 2001)[1:-1], *(s * (1 - np.geomspace(2**-24, 1e-3, 50)) for s in (-1, 1))]
    )
    u = u.astype(np.float32)
    rank, worst = (1 + u.astype(np.float64)) / 2, 0
    for shape in np.concatenate([np.linspace(1, 3, 21), 1 + COUNTS[3:]]).astype(np.float32):
        variate = np.asarray(jax.jit(lambda a, u: gamma_from_normal(a, normal_from_uniform(u)))(shape, u))
        below, above = (
            special.gammainc(float(shape), variate.astype(float) + s * np.spacing(variate))
            for s in (-0.5, 0.5)
        )
        worst = max(worst, (below - rank).max(), (rank - above).max())
    return worst


if __name__ == "__main__":
    print(f"KL bound: {kl_error():.1e}")
    print("Beta quantile: {:.1e}, and {:.2%} of a standard deviation".format(*quantile_errors()))
    print(f"Gamma CDF: {gamma_cdf_error():.1e}")
