"""What always playing the best arm achieves: the denominators of Eq. 2 and Eq. 3."""

from typing import NamedTuple

import jax
import numpy as np

from jaxbandits.results.ruin import expected_budget, survival_probability
from jaxbandits.engine.batch import Batch
from jaxbandits.envs import Environment
from jaxbandits.core.estimate import Estimate
from jaxbandits.results.intervals import moments
from jaxbandits.results.intervals import student
from jaxbandits.numerics import Random


class Yardstick(NamedTuple):
    """One quantity under the best arm."""

    mean: np.ndarray  #: [marks]
    variance: np.ndarray  #: [marks], between episodes; 0 where the mean is exact
    final: np.ndarray  #: [R] where simulated, else one number

    def shortfalls(self, values: np.ndarray) -> np.ndarray:
        """Values for each episode with mean 1 - mean(values) / mean(final), and that ratio's variance."""
        scale = self.final.mean(dtype=np.float64)
        if not scale > 0:
            return np.full(len(values), np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            ratio = values.mean(dtype=np.float64) / scale
            return 1 - ratio - (values - ratio * self.final) / scale

    def shortfall_curve(self, mean: np.ndarray, variance: np.ndarray, count: int) -> Estimate:
        """1 - mean / self.mean. A simulated yardstick's noise is added as if independent, which errs wide."""
        with np.errstate(all="ignore"):
            ratio = mean / self.mean
            return student(1 - ratio, (variance + ratio**2 * self.variance) / self.mean**2, count)


class BestArmResults(NamedTuple):
    survival: Yardstick
    budget: Yardstick


def has_means(env: Environment) -> bool:
    word = np.uint32(0)
    random = Random((word, word), word, np.int32(0))  # type: ignore[arg-type]
    return jax.eval_shape(lambda random: env.episode_means(env.init(random)), random) is not None


def needs_simulation(env: Environment) -> bool:
    """Whether `from_formulas` cannot serve."""
    return env.initial_budget is not None and not _is_gamblers_ruin(env) and has_means(env)


def from_formulas(env: Environment, batch: Batch, marks: np.ndarray) -> BestArmResults:
    best = batch.episodes.best_mean.astype(np.float64)
    if env.initial_budget is None or np.isnan(best[0]):
        budget = Yardstick(marks * best.mean(), marks.astype(float) ** 2 * best.var(), marks[-1] * best)
        return BestArmResults(_exact(np.where(np.isnan(budget.mean), np.nan, 1.0)), budget)
    arguments = (best[0] + 1) / 2, env.initial_budget, marks
    return BestArmResults(_exact(survival_probability(*arguments)), _exact(expected_budget(*arguments)))


def from_simulation(best_arm: Batch) -> BestArmResults:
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
