"""Regret against the arm that is best by mean-variance or by CVaR, from each episode's pulls."""

import numpy as np

from jaxbandits.envs.distributions import Distributions
from jaxbandits.core.ranges import Range


def mean_variance_regret(arms: Distributions, pulls: np.ndarray, horizon: int, *, rho: float) -> np.ndarray:
    """The summed gaps in rho mean - variance, plus the variance that mixing arms of unequal means adds."""
    means, variances = arms.moments()
    merits = Range(low=0).check("rho", rho) * means - variances
    centred = means - means[merits.argmax()]
    between = pulls @ centred**2 - (pulls @ centred) ** 2 / pulls.sum(axis=1)
    return _summed_gaps(merits, pulls, horizon) + np.maximum(between, 0)


def cvar_regret(arms: Distributions, pulls: np.ndarray, horizon: int, *, tail: float) -> np.ndarray:
    """The summed gaps in the mean of the lowest `tail` of an arm's mass."""
    return _summed_gaps(arms.cvar(float(Range(0, 1, open_low=True).check("tail", tail))), pulls, horizon)


def _summed_gaps(merits: np.ndarray, pulls: np.ndarray, horizon: int) -> np.ndarray:
    # A sure 0 often beats every arm on risk. Charging the worst arm instead keeps ruin from paying.
    after_ruin = merits.max() - min(merits.min(), 0)
    return pulls @ (merits.max() - merits) + (horizon - pulls.sum(axis=1)) * after_ruin
