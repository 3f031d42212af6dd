"""Many problems as one objective: how much each counts, and which of them a step plays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import holds_users_code
from jaxbandits.envs import Environment
from jaxbandits.risk import RiskMeasure
from jaxbandits.risk.base import worst_case

Problem = tuple[Environment, int]  # with its horizon

_HEDGE = 0.25  # of its share, added to a problem's weight for the draw
_ARMS_A_ROUND = 8  # a round's fixed work, in arms scored


def problems_of(env: Any, horizon: Any) -> list[Problem]:
    envs = list(env) if isinstance(env, Sequence) else [env]
    horizons = np.atleast_1d(Range(1, whole=True, ndim=(0, 1)).check("horizon", horizon))
    if not envs or (len(envs) != len(horizons) and 1 not in (len(envs), len(horizons))):
        raise ValueError(f"got {len(envs)} environments for {len(horizons)} horizons")
    return [
        (envs[i % len(envs)], int(horizons[i % len(horizons)])) for i in range(max(len(envs), len(horizons)))
    ]


def shares_of(weights: Any, count: int) -> np.ndarray:
    found = (
        np.ones(count) if weights is None else Range(0, open_low=True, ndim=(1,)).check("weights", weights)
    )
    if len(found) != count:
        raise ValueError(f"got {len(found)} weights for {count} problems")
    return found / found.sum(dtype=float)


class Family(NamedTuple):
    """Its loss is the mean of the problems' losses, or their risk under `emphasis`."""

    problems: list[Problem]
    shares: np.ndarray  # [problems], positive, with a sum of 1
    emphasis: RiskMeasure | None
    batch: int  # problems in a step

    def weights(self, losses: np.ndarray) -> np.ndarray:
        """Those under which the family's loss is the mean of `losses`; they are also its gradient in them."""
        if self.emphasis is None:
            return self.shares
        # A compiled program would overlook an edit to users' code.
        find = _worst_case if holds_users_code(self.emphasis) else _compiled_worst_case
        weights = np.array(find(self.emphasis, np.array([losses, self.shares], np.float32)), np.float64)
        return weights / weights.sum()

    def draw(self, weights: np.ndarray, noise: np.ndarray, uniform: float) -> tuple[np.ndarray, np.ndarray]:
        """A step's problems, the longest first, and how often each of them is expected in a step.

        For the least variance in a given time, a problem is drawn in proportion to its weight and the
        `noise` in its gradient, over the root of its cost. Draws are evenly spaced in order of cost, so
        steps take similar times.
        """
        costs = np.array([horizon * (env.num_arms + _ARMS_A_ROUND) for env, horizon in self.problems], float)
        order = np.argsort(-costs, kind="stable")
        if self.batch >= len(order):
            return order, np.ones(len(order))
        # Both are hedged, so that no problem is forgotten.
        needs = (weights + _HEDGE * self.shares) * (noise + noise.mean() + 1e-30) / np.sqrt(costs)
        expected = self.batch * needs[order] / needs.sum()
        places = np.searchsorted(expected.cumsum()[:-1], np.arange(self.batch) + uniform, side="right")
        return order[places], expected[places]


def _worst_case(emphasis: RiskMeasure, losses_and_shares: Any) -> Array:
    risk = jax.tree.map(lambda field: jnp.asarray(field)[..., None], emphasis)
    return worst_case(risk, *jnp.asarray(losses_and_shares)[..., None])[1][:, 0]


_compiled_worst_case = eqx.filter_jit(_worst_case)


class Recent(NamedTuple):
    """Running means of some numbers on each problem, which forget as the policy moves on."""

    sums: np.ndarray  # [problems, numbers]
    counts: np.ndarray  # [problems]

    @property
    def means(self) -> np.ndarray:
        """A problem that is yet to be played counts as an average one."""
        seen = self.counts[:, None] > 0
        means = self.sums / np.where(seen, self.counts[:, None], 1)
        return np.where(seen, means, means.sum(axis=0) / max(seen.sum(), 1))

    def after(self, problems: np.ndarray, values: np.ndarray, memory: float) -> "Recent":
        sums, counts = memory * self.sums, memory * self.counts
        np.add.at(sums, problems, values)
        np.add.at(counts, problems, 1)
        return Recent(sums, counts)
