"""The Gittins policy for Beta priors, from a table that does not grow with the horizon."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.fields import derived
from jaxbandits.core.precision import float64
from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import holds_users_code, is_traced
from jaxbandits.envs import Environment
from jaxbandits.markov.bernoulli import indices_to_depth
from jaxbandits.markov.fixed_points import raise_if_failed
from jaxbandits.markov.model import check_risk
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step
from jaxbandits.risk import Expectation, RiskMeasure

# The table's counts are the floats from 16 on that have 4 bits of mantissa, less 16: 0 to 16, 18, 20, ...
_BITS, _DOUBLINGS = 4, 12
_STEPS, _DROPPED = 2**_BITS, 23 - _BITS
_CELLS = np.arange(_STEPS * _DOUBLINGS + 1)
_COUNTS = (_STEPS + _CELLS % _STEPS) * 2.0 ** (_CELLS // _STEPS) - _STEPS

# The counts to solve for, and how many multiples of 1 / (1 - discount) pulls ahead learning is followed.
# Aversion needs more of both: it bends the index, and its worst case drifts.
_NEUTRAL_EFFORT = np.concatenate([_COUNTS[:24], _COUNTS[24:48:3], _COUNTS[48:80:8], _COUNTS[80::16]]), 3
_AVERSE_EFFORT = np.concatenate([_COUNTS[:48], _COUNTS[48:96:3], _COUNTS[96::16]]), 5


def _fixed(name: str, default: float, **limits: Any) -> Any:
    """A number that the table is solved for, on the host, so that it cannot be traced."""
    return eqx.field(default=default, static=True, converter=lambda x: float(Range(**limits).check(name, x)))


def _known_worth(risk: RiskMeasure, chance: Array) -> Array:
    """The index of an arm whose chance of a win is known."""
    return -risk.measure(jnp.array([-1, 0], chance.dtype), jnp.stack([chance, 1 - chance]))


def _scaled_bonuses(risk: RiskMeasure, discount: float, prior: tuple[float, float], fee: float) -> np.ndarray:
    """(index - its limit once all is learnt) (a + b), at `_COUNTS` of wins and losses.

    It varies slowly, so a spline fills it in.
    """
    from scipy.interpolate import RectBivariateSpline  # slow to import, and needed only here

    counts, lifetimes = _NEUTRAL_EFFORT if type(risk) is Expectation else _AVERSE_EFFORT
    a, b = (x.ravel() for x in np.meshgrid(prior[0] + counts, prior[1] + counts, indexing="ij"))
    depth = 16 * math.ceil(lifetimes / (1 - discount) / 16)  # so that nearby discounts share a program
    with float64():
        indices, converged = indices_to_depth(a, b, np.float64(discount), risk, np.float64(fee), depth)
        raise_if_failed(converged, "the Gittins table", indices.dtype)
        limits = jax.vmap(functools.partial(_known_worth, risk))(jnp.asarray(a / (a + b)))
    bonuses = (np.asarray(indices) - np.asarray(limits) + fee * (1 - discount)) * (a + b)
    solved, wanted = np.log1p(counts), np.log1p(_COUNTS)
    return RectBivariateSpline(solved, solved, bonuses.reshape(len(counts), -1))(wanted, wanted)


@functools.lru_cache(maxsize=32)
def _remembered_bonuses(structure: Any, numbers: tuple, *problem: Any) -> np.ndarray:
    return _scaled_bonuses(jax.tree.unflatten(structure, map(np.array, numbers)), *problem)


def _bonuses(risk: RiskMeasure, *problem: Any) -> np.ndarray:
    if holds_users_code(risk):  # it may have been edited since the last run
        return _scaled_bonuses(jax.tree.map(np.array, risk), *problem)
    leaves, structure = jax.tree.flatten(risk)
    numbers = (np.asarray(leaf).tolist() for leaf in leaves)
    return _remembered_bonuses(structure, tuple(tuple(x) if np.ndim(x) else x for x in numbers), *problem)


def _locate(count: Array) -> tuple[Array, Array]:
    """The table's cell for a count, and how far into it the count lies."""
    bits = lax.bitcast_convert_type(count + _STEPS, jnp.int32) - int(np.float32(_STEPS).view(np.int32))
    cell = jnp.minimum(bits >> _DROPPED, len(_COUNTS) - 2)
    return cell, (bits - (cell << _DROPPED)).astype(jnp.float32) * 2.0**-_DROPPED


class Gittins(IndexPolicy):
    """Plays the largest index of Beta(prior_a + wins, prior_b + losses).

    Without risk and fee that is the Gittins index, and Bayes-optimal under `discount`. Indices are those of
    `markov.bernoulli_index`, interpolated in a table: to within 2e-4, but less closely near a kink of a
    measure such as AVaR. The table is solved once for each setting, in time that grows as
    1 / (1 - discount)^2. Settings can be swept, but not traced or tuned.

    Args:
        discount: from 0 to 0.995.
        prior_a: the prior's first shape, as if that many wins had been seen.
        prior_b: its second shape, for losses.
        risk: the one-step measure, nested over time.
        switching_cost: what the policy reckons for entering an arm, where a win is 1 and a loss 0. It
            shapes the choices; the environment charges nothing.
    """

    discount: float = _fixed("discount", 0.99, low=0, high=0.995)
    prior_a: float = _fixed("prior_a", 1.0, low=0, open_low=True)
    prior_b: float = _fixed("prior_b", 1.0, low=0, open_low=True)
    risk: RiskMeasure = eqx.field(default_factory=Expectation)
    switching_cost: float = _fixed("switching_cost", 0.0, low=0)
    bonuses: Array = derived()  # [stay, and switch if there is a fee; wins; losses]

    needs_binary_rewards = True
    unpulled_first = False

    def validate(self) -> None:
        super().validate()
        check_risk(self.risk)

    def prepare(self, env: Environment, horizon: int) -> Self:
        super().prepare(env, horizon)
        if is_traced(self.risk):
            raise ValueError("Gittins solves its table on the host, so its risk cannot be traced or tuned")
        solve = functools.partial(_bonuses, self.risk, self.discount, (self.prior_a, self.prior_b))
        # Another thread is outside any jit of the caller's. `ensure_compile_time_eval` fails in JAX 0.7.
        with ThreadPoolExecutor(1) as thread:
            tables = list(thread.map(solve, sorted({0.0, self.switching_cost})))
        return self.having(bonuses=np.array(tables, np.float32))

    def init_memory(self) -> Any:
        return jnp.int32(-1) if self.switching_cost else ()  # the arm last played

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        return arm.position if self.switching_cost else ()

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        switching = arm.position != step.memory if self.switching_cost else False
        # Beyond the table, the scaled bonus depends on the share of wins alone.
        shrink = jnp.minimum(1, float(_COUNTS[-1]) / jnp.maximum(arm.successes, arm.failures))
        (row, down), (column, across) = (_locate(count * shrink) for count in (arm.successes, arm.failures))
        corner, flat = (switching * len(_COUNTS) + row) * len(_COUNTS) + column, jnp.ravel(self.bonuses)

        def along_row(start: Array) -> Array:
            left, right = (flat.at[start + i].get(mode="clip") for i in range(2))
            return left + across * (right - left)

        upper, lower = along_row(corner), along_row(corner + len(_COUNTS))
        a = self.prior_a + arm.successes
        weight = 1 / (a + self.prior_b + arm.failures)
        limit = jnp.vectorize(functools.partial(_known_worth, self.risk))(jnp.minimum(a * weight, 1))
        fee = switching * self.switching_cost * (1 - self.discount)
        return limit - fee + (upper + down * (lower - upper)) * weight
