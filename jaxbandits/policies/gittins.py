"""The Gittins policy for Beta priors, from a table that does not grow with the horizon."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.fields import derived
from jaxbandits.core.ranges import Range
from jaxbandits.envs import Environment
from jaxbandits.markov import bernoulli_index
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step

# The table's counts are the floats from 16 on that have 4 bits of mantissa, less 16: 0 to 16, 18, 20, ...
_BITS, _DOUBLINGS = 4, 12
_STEPS, _DROPPED = 2**_BITS, 23 - _BITS
_CELLS = np.arange(_STEPS * _DOUBLINGS + 1)
_COUNTS = (_STEPS + _CELLS % _STEPS) * 2.0 ** (_CELLS // _STEPS) - _STEPS
_SOLVED_COUNTS = np.concatenate([_COUNTS[:24], _COUNTS[24:48:3], _COUNTS[48:80:8], _COUNTS[80::16]])


def _fixed(name: str, default: float, **limits: Any) -> Any:
    """A number that the table is solved for, on the host, so that it cannot be traced."""
    return eqx.field(default=default, static=True, converter=lambda x: float(Range(**limits).check(name, x)))


@functools.lru_cache(maxsize=32)
def _scaled_bonuses(discount: float, prior_a: float, prior_b: float) -> np.ndarray:
    """(index - mean) (a + b) at `_COUNTS` of wins and losses. It varies slowly, so a spline fills it in."""
    from scipy.interpolate import RectBivariateSpline  # slow to import, and needed only here

    a, b = prior_a + _SOLVED_COUNTS[:, None], prior_b + _SOLVED_COUNTS[None]
    # Another thread is outside any jit of the caller's. `ensure_compile_time_eval` fails on scans in JAX 0.7.
    with ThreadPoolExecutor(1) as thread:
        indices = np.asarray(thread.submit(bernoulli_index, a, b, discount, tolerance=1e-4).result(), float)
    solved, wanted = np.log1p(_SOLVED_COUNTS), np.log1p(_COUNTS)
    return RectBivariateSpline(solved, solved, indices * (a + b) - a)(wanted, wanted).astype(np.float32)


def _locate(count: Array) -> tuple[Array, Array]:
    """The table's cell for a count, and how far into it the count lies."""
    bits = lax.bitcast_convert_type(count + _STEPS, jnp.int32) - int(np.float32(_STEPS).view(np.int32))
    cell = jnp.minimum(bits >> _DROPPED, len(_COUNTS) - 2)
    return cell, (bits - (cell << _DROPPED)).astype(jnp.float32) * 2.0**-_DROPPED


class Gittins(IndexPolicy):
    """Plays the largest Gittins index of Beta(prior_a + s, prior_b + n - s): Bayes-optimal under `discount`.

    Indices are those of `markov.bernoulli_index`, solved at 44 x 44 counts and interpolated to within
    2e-4. Solving takes time in proportion to 1 / (1 - discount)^2, once for each discount and prior.
    """

    discount: float = _fixed("discount", 0.99, low=0, high=0.995)
    prior_a: float = _fixed("prior_a", 1.0, low=0, open_low=True)
    prior_b: float = _fixed("prior_b", 1.0, low=0, open_low=True)
    bonuses: Array = derived()

    needs_binary_rewards = True
    unpulled_first = False

    def prepare(self, env: Environment, horizon: int) -> Self:
        super().prepare(env, horizon)
        return self.having(bonuses=_scaled_bonuses(self.discount, self.prior_a, self.prior_b))

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        # Beyond the table, the scaled bonus depends on the share of wins alone.
        shrink = jnp.minimum(1, float(_COUNTS[-1]) / jnp.maximum(arm.successes, arm.failures))
        (row, down), (column, across) = (_locate(count * shrink) for count in (arm.successes, arm.failures))
        corner, flat = row * len(_COUNTS) + column, jnp.ravel(self.bonuses)

        def along_row(start: Array) -> Array:
            left, right = (flat.at[start + i].get(mode="clip") for i in range(2))
            return left + across * (right - left)

        upper, lower = along_row(corner), along_row(corner + len(_COUNTS))
        a = self.prior_a + arm.successes
        return (a + upper + down * (lower - upper)) / (a + self.prior_b + arm.failures)
