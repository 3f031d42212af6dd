"""What the best arm, or else the best policy, achieves: the denominators of Eq. 2 and Eq. 3."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from jaxbandits.engine.curves import marked_rounds
from jaxbandits.engine.packing import Facts
from jaxbandits.engine.scheduling import Played
from jaxbandits.envs import Environment
from jaxbandits.policies.budget_optimal import BudgetOptimal
from jaxbandits.results.intervals import moments
from jaxbandits.results.ruin import expected_budget, survival_probability

Kind = Literal["best_arm", "optimal"]


class Yardstick(NamedTuple):
    """One quantity under the best arm, or under the policy that is optimal for it."""

    mean: np.ndarray  # [marks]
    variance: np.ndarray  # [marks], between episodes; 0 where the mean is exact
    final: np.ndarray  # [R] where simulated, else one number


class BestArmResults(NamedTuple):
    survival: Yardstick
    budget: Yardstick


def check_kind(yardstick: Any) -> None:
    if not isinstance(yardstick, str) or yardstick not in get_args(Kind):
        raise ValueError(f"yardstick must be 'best_arm' or 'optimal' (BudgetOptimal), got {yardstick!r}")


def is_optimal(settings: dict[str, Any]) -> bool:
    """Whether results with these settings are held against the optimum. Older files name no yardstick."""
    return settings.get("yardstick") == "optimal"


def optimal_curves(env: Environment, horizon: int) -> list[np.ndarray]:
    """The best survival and the best mean budget, with each mark as the horizon."""
    optima = BudgetOptimal("survival"), BudgetOptimal("budget")
    return [each.value(env, marked_rounds(horizon)) for each in optima]


def from_curves(survival: np.ndarray, budget: np.ndarray) -> BestArmResults:
    return BestArmResults(_exact(survival), _exact(budget))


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
    return from_curves(survival_probability(*arguments), expected_budget(*arguments))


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
