"""The exact Bayes-optimal policy for two gambler arms, by backward induction."""

import math
from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from jaxbandits.core.fields import derived, parameter
from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step
from jaxbandits.runtime.machine import check_memory

MAX_HORIZON = 400
_EITHER = 2


def check_objective(objective: Any) -> None:
    if objective not in ("survival", "budget"):
        raise ValueError(f"objective must be 'survival' or 'budget', got {objective!r}")


class BayesOptimal(Policy):
    """The policy with the highest mean `objective` over a prior, for two arms that pay +1 or -1.

    Args:
        objective: "survival", or the final "budget".
        prior_a, prior_b: each arm's p is Beta(prior_a, prior_b), independently.
        problems: in place of that, equally likely pairs of p, such as [[0.6, 0.4], [0.4, 0.6]].

    Time and memory grow as horizon^4 / 24, up to 400 rounds.

    >>> print(f"{BayesOptimal('survival').value(budget=1, horizon=3):.4f}")
    0.4167
    """

    objective: Literal["survival", "budget"] = eqx.field(default="budget", static=True)
    prior_a: Array = parameter(1.0, low=0, open_low=True)
    prior_b: Array = parameter(1.0, low=0, open_low=True)
    problems: Array | None = parameter(None, low=0, high=1, ndim=(2,))
    # The choices, and for each round and count of arm 0's pulls, where their matrix over the wins starts.
    table: Any = derived()

    needs_budget = needs_unit_stakes = True

    def validate(self) -> None:
        super().validate()
        check_objective(self.objective)
        if self.problems is not None and self.problems.shape[1] != 2:
            raise ValueError(f"problems must be pairs of p, got shape {self.problems.shape}")

    def prepare(self, env: Environment, horizon: int) -> Policy:
        super().prepare(env, horizon)
        if env.num_arms != 2:
            raise ValueError(f"BayesOptimal needs 2 arms, got {env.num_arms}")
        if is_traced(self, env.initial_budget, horizon):
            raise ValueError("BayesOptimal is solved on the host, so its prior and budget cannot be traced")
        return self.having(table=self._solve(env.initial_budget, horizon)[1:])  # type: ignore[arg-type]

    def init(self, step: Step) -> tuple[Array, ...]:
        """The pulls and the wins of arm 0, and the wins of arm 1."""
        return (jnp.int32(0),) * 3

    def select(self, state: tuple[Array, ...], step: Step) -> Array:
        (choices, offsets), (pulls, wins, other_wins) = self.table, state
        choice = choices[offsets[step.round, pulls] + wins * (step.round - pulls + 1) + other_wins]
        choice = jnp.where(choice == _EITHER, step.random.uniform() < 0.5, choice).astype(jnp.int32)
        return jnp.where(step.t < step.horizon, choice, -1)

    def update(self, state: tuple[Array, ...], arm: Array, reward: Array, step: Step) -> tuple[Array, ...]:
        pulls, wins, other_wins = state
        return pulls + (arm == 0), wins + (arm == 0) * (reward > 0), other_wins + (arm == 1) * (reward > 0)

    def value(self, budget: int, horizon: int) -> float:
        """The survival rate or mean final budget that no policy beats on average over the prior."""
        return self._solve(budget, horizon)[0]

    def _solve(self, budget: int, horizon: int) -> tuple[float, np.ndarray, np.ndarray]:
        budget = check_count("budget", budget)
        horizon = check_count("BayesOptimal's horizon", horizon, high=MAX_HORIZON)
        states = math.comb(horizon + 3, 4)
        check_memory(2 * states + 4 * horizon**3, f"BayesOptimal with horizon = {horizon}")
        choices, offsets = np.empty(states, np.int8), np.zeros((horizon, horizon), np.int32)
        chances, end = self._chances(), 0

        def budgets(first: int, second: int) -> np.ndarray:
            return budget - first - second + 2.0 * np.add.outer(np.arange(first + 1), np.arange(second + 1))

        # values[n] is a matrix over the two arms' wins, where arm 0 has had n of the pulls.
        values = [np.maximum(budgets(n, horizon - n), 0) for n in range(horizon + 1)]
        if self.objective == "survival":
            values = [np.sign(matrix) for matrix in values]
        for t in reversed(range(horizon)):
            for n in range(t + 1):
                p, q = chances(n, t - n)
                first = p * values[n + 1][1:] + (1 - p) * values[n + 1][:-1]
                second = q * values[n][:, 1:] + (1 - q) * values[n][:, :-1]
                best = np.maximum(first, second)
                choice = np.where(np.abs(first - second) <= 1e-14 * best, _EITHER, second > first)
                offsets[t, n], end = end, end + choice.size
                choices[offsets[t, n] : end] = choice.ravel()
                values[n] = best * (budgets(n, t - n) > 0)
            values.pop()
        return float(values[0][0, 0]), choices, offsets

    def _chances(self) -> Callable[[int, int], tuple[np.ndarray, np.ndarray]]:
        """From the arms' pulls to each one's chance of a win, as matrices over both arms' wins."""
        a, b = float(self.prior_a), float(self.prior_b)

        def under_beta(first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
            p, q = ((a + np.arange(n + 1)) / (a + b + n) for n in (first, second))
            return p[:, None], q[None]

        if self.problems is None:
            return under_beta
        arms = np.asarray(self.problems, np.float64).T

        def likelihoods(p: np.ndarray, pulls: int) -> np.ndarray:
            wins = np.arange(pulls + 1)[:, None]
            logs = np.maximum(special.xlogy(wins, p) + special.xlog1py(pulls - wins, -p), -1e9)
            return np.exp(logs - logs.max(axis=1, keepdims=True))

        def under_problems(first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
            left, right = likelihoods(arms[0], first), likelihoods(arms[1], second).T
            evidence = np.maximum(left @ right, 1e-300)
            return (left * arms[0]) @ right / evidence, (left * arms[1]) @ right / evidence

        return under_problems
