"""Random problems: those of the talk's study, and wearing machines."""

from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxbandits.core.ranges import check_count
from jaxbandits.markov.arm import Arm
from jaxbandits.markov.model import Bandit


class Instances(NamedTuple):
    """Problems along the first axis. Under `vmap`, `bandit` builds each one.

    Attributes:
        transitions: [instances, K, n, n].
        costs: [instances, K, n, n], or [instances, K, n, 1] if they depend only on the state left.
        switching_costs: [instances, K].
    """

    transitions: np.ndarray
    costs: np.ndarray
    switching_costs: np.ndarray

    def bandit(self, discount: ArrayLike) -> Bandit:
        """The `Bandit` of one instance, whose fields have lost their first axis, under this discount."""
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

    Args:
        count: the number of instances.
        arms: K, in each.
        states: n, of each arm.
        sigma: the deviation of a cost around its mean.
        switching_cost: s, the mean fee.
        costs_by_state: draw one cost for each state, not for each move.
        seed: of NumPy's generator.

    Returns:
        `Instances`, in float64.
    """
    from scipy import special  # slow to import, and needed only here

    draws = np.random.default_rng(seed).uniform(1e-16, 1, (count, arms, 3 * states**2 + 1))
    rows, means, noise = np.moveaxis(draws[..., 1:].reshape(count, arms, 3, states, states), 2, 0)
    means = means - 6
    costs = means + sigma * special.ndtri(noise * special.ndtr(-means / max(sigma, 1e-9)))
    fees = switching_cost * (1 - 0.1 * special.ndtri(draws[..., 0] * special.ndtr(10)))
    return Instances(
        rows / rows.sum(axis=-1, keepdims=True), costs[..., :1] if costs_by_state else costs, fees
    )


def wearing_machines(count: int, states: int = 10, *, seed: int = 0) -> list[Arm]:
    """Sparse arms that pay less as they wear, and at last break: a hard test for a policy under fees.

    State x of n stays, moves on by 1 or moves on by 2 with chances 0.5 - f, 0.35 and 0.15, and breaks with
    f = 0.005 + 0.04 x / n. The last state is broken: it absorbs and pays 0. A move into it pays -20, and any
    other top (1 - 0.8 x / n) + N(0, 0.3), where top is drawn from U(8, 12) for each machine.

    Args:
        count: the number of machines. The first ones are the same whatever it is.
        states: n, of each; at least 2.
        seed: of NumPy's generator.

    Returns:
        The arms, named "machine 0", "machine 1", ...
    """
    size = check_count("states", states, low=2, high=10**6)
    rng, working = np.random.default_rng(check_count("seed", seed, low=0)), np.arange(size - 1)[:, None]
    ahead = working + np.arange(3)
    chances = np.where(ahead < size - 1, [0.5, 0.35, 0.15] - (0.005 + 0.04 * working / size) * [1, 0, 0], 0)
    chances = np.hstack([chances, 1 - chances.sum(axis=1, keepdims=True)])
    targets, possible = np.hstack([ahead, np.full_like(working, size - 1)]), chances > 0

    def with_broken(column: np.ndarray, last: float) -> np.ndarray:
        return np.append(np.broadcast_to(column, possible.shape)[possible], last)

    moves = with_broken(working, size - 1), with_broken(targets, size - 1), with_broken(chances, 1)
    machines = []
    for number in range(check_count("count", count, high=10**4)):
        pay = rng.uniform(8, 12) * (1 - 0.8 * working / size) + rng.normal(0, 0.3, targets.shape)
        rewards = with_broken(np.where(targets == size - 1, -20, pay), 0)
        machines.append(Arm.from_moves(*moves, rewards=rewards, states=size, name=f"machine {number}"))
    return machines
