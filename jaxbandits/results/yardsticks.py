"""What always playing the best arm achieves: the denominators of Eq. 2 and Eq. 3."""

from typing import NamedTuple

import numpy as np

from jaxbandits.engine.packing import Facts
from jaxbandits.engine.scheduling import Played
from jaxbandits.envs import Environment
from jaxbandits.results.intervals import moments
from jaxbandits.results.ruin import expected_budget, survival_probability


class Yardstick(NamedTuple):
    """One quantity under the best arm."""

    mean: np.ndarray  # [marks]
    variance: np.ndarray  # [marks], between episodes; 0 where the mean is exact
    final: np.ndarray  # [R] where simulated, else one number


class BestArmResults(NamedTuple):
    survival: Yardstick
    budget: Yardstick


def needs_simulation(env: Environment, facts: Facts) -> bool:
    """Whether `from_formulas` cannot serve."""
    return facts.means_move or (
        facts.has_means and env.initial_budget is not None and not _is_gamblers_ruin(env)
    )


def from_formulas(budget: float | None, best_mean: np.ndarray, marks: np.ndarray) -> BestArmResults:
    best = best_mean.astype(np.float64)
    if budget is None or np.isnan(best[0]):
        total = Yardstick(marks * best.mean(), marks.astype(float) ** 2 * best.var(), marks[-1] * best)
        return BestArmResults(_exact(np.where(np.isnan(total.mean), np.nan, 1.0)), total)
    arguments = (best[0] + 1) / 2, budget, marks
    return BestArmResults(_exact(survival_probability(*arguments)), _exact(expected_budget(*arguments)))


def from_simulation(best_arm: Played) -> BestArmResults:
    episodes, (alive, total, squares) = best_arm.episodes, best_arm.curves.budget.T
    count = len(episodes.ruined)
    return BestArmResults(
        Yardstick(*moments(alive, alive, count), ~episodes.ruined),
        Yardstick(*moments(total, squares, count), episodes.final_budget),
    )


def _is_gamblers_ruin(env: Environment) -> bool:
    whole = float(np.asarray(env.initial_budget)).is_integer()
    return env.binary and env.reward_range == (-1, 1) and env.means is not None and whole


def _exact(curve: np.ndarray) -> Yardstick:
    return Yardstick(curve, np.zeros_like(curve), np.asarray(curve[-1]))
