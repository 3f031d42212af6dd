"""Many problems as one objective: how much each counts, and which of them a step plays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import Range
from jaxbandits.envs import Environment
from jaxbandits.risk import RiskMeasure
from jaxbandits.risk.base import worst_case

Problem = tuple[Environment, int]  # with its horizon

_EVENLY = 0.2  # the share of draws that ignore the weights, so that no problem is forgotten


def problems_of(env: Any, horizon: Any) -> list[Problem]:
    envs = list(env) if isinstance(env, Sequence) else [env]
    horizons = np.atleast_1d(Range(1, whole=True, ndim=(0, 1)).check("horizon", horizon))
    if not envs or (len(envs) != len(horizons) and 1 not in (len(envs), len(horizons))):
        raise ValueError(f"got {len(envs)} environments for {len(horizons)} horizons")
    return [
        (envs[i % len(envs)], int(horizons[i % len(horizons)])) for i in range(max(len(envs), len(horizons)))
    ]


class Family(NamedTuple):
    """Its loss is the mean of the problems' losses, or their risk under `emphasis`."""

    problems: list[Problem]
    emphasis: RiskMeasure | None
    batch: int  # problems in a step

    def weights(self, losses: np.ndarray) -> np.ndarray:
        """Those under which the family's loss is the mean of `losses`; they are also its gradient in them."""
        if self.emphasis is None:
            return np.full(len(losses), 1 / len(losses))
        weights = np.asarray(_worst_case(self.emphasis, np.asarray(losses, np.float32)), float)
        return weights / weights.sum()

    def draw(self, weights: np.ndarray, uniform: float) -> tuple[np.ndarray, np.ndarray]:
        """A step's problems, the longest first, and how often each of them is expected in a step.

        Draws are evenly spaced along the problems in order of size, so steps take similar times.
        """
        order = np.argsort([-horizon * env.num_arms for env, horizon in self.problems], kind="stable")
        if self.batch >= len(order):
            return order, np.ones(len(order))
        expected = self.batch * ((1 - _EVENLY) * weights[order] + _EVENLY / len(order))
        places = np.searchsorted(expected.cumsum()[:-1], np.arange(self.batch) + uniform, side="right")
        return order[places], expected[places]


@eqx.filter_jit
def _worst_case(emphasis: RiskMeasure, losses: Array) -> Array:
    risk = jax.tree.map(lambda field: jnp.asarray(field)[..., None], emphasis)
    return worst_case(risk, losses[:, None], jnp.full_like(losses, 1 / len(losses))[:, None])[1][:, 0]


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
