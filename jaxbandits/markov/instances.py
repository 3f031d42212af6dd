"""The random problems of the talk's study."""

from typing import NamedTuple

import numpy as np
from scipy import special

from jaxbandits.markov.arm import Arm
from jaxbandits.markov.model import Bandit


class Instances(NamedTuple):
    """Problems along the first axis. Under `vmap`, `bandit` builds each one."""

    transitions: np.ndarray  # [instances, K, n, n]
    costs: np.ndarray  # [instances, K, n, n or 1]
    switching_costs: np.ndarray  # [instances, K]

    def bandit(self, discount: float) -> Bandit:
        costs = self.costs[..., 0] if self.costs.shape[-1] == 1 else self.costs
        arms = [Arm(*arm) for arm in zip(self.transitions, costs, strict=True)]
        return Bandit(arms, discount, self.switching_costs)


def random_instances(
    count: int,
    *,
    arms: int = 3,
    states: int = 4,
    sigma: float = 1.0,
    switching_cost: float = 2.0,
    costs_by_state: bool = False,
    seed: int = 0,
) -> Instances:
    """Uniform rows, normalised; costs N(U(-6, -5), sigma) truncated above at 0; fees N(s, s / 10) below.

    Instance i uses the same random numbers whatever `count`, `sigma` and `switching_cost` are.
    """
    draws = np.random.default_rng(seed).uniform(1e-16, 1, (count, arms, 3 * states**2 + 1))
    rows, means, noise = np.moveaxis(draws[..., 1:].reshape(count, arms, 3, states, states), 2, 0)
    means = means - 6
    costs = means + sigma * special.ndtri(noise * special.ndtr(-means / max(sigma, 1e-9)))
    fees = switching_cost * (1 - 0.1 * special.ndtri(draws[..., 0] * special.ndtr(10)))
    return Instances(
        rows / rows.sum(axis=-1, keepdims=True), costs[..., :1] if costs_by_state else costs, fees
    )
