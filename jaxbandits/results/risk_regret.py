"""Regret against the arm that is best by mean-variance or by CVaR, from each episode's pulls."""

from typing import NamedTuple

import numpy as np

from jaxbandits.core.ranges import Range
from jaxbandits.envs.distributions import Distributions


class Charges(NamedTuple):
    """What one round adds to a regret.

    Attributes:
        gaps: [K], for a pull of each arm.
        after_ruin: for a round that is not played.
        mixing: the most that moving between arms adds.
    """

    gaps: np.ndarray
    after_ruin: float
    mixing: float = 0.0

    @classmethod
    def from_merits(cls, merits: np.ndarray) -> "Charges":
        # A sure 0 often beats every arm on risk. Charging the worst arm instead keeps ruin from paying.
        return cls(merits.max() - merits, merits.max() - min(merits.min(), 0))

    def summed(self, pulls: np.ndarray, horizon: int) -> np.ndarray:
        return pulls @ self.gaps + (horizon - pulls.sum(axis=1)) * self.after_ruin


def mean_variance_regret(
    arms: Distributions, pulls: np.ndarray, horizon: int, *, rho: float
) -> tuple[np.ndarray, Charges]:
    """The summed gaps in rho mean - variance, plus the variance that mixing arms of unequal means adds."""
    means, variances = arms.moments()
    merits = Range(low=0).check("rho", rho) * means - variances
    centred = means - means[merits.argmax()]
    between = pulls @ centred**2 - (pulls @ centred) ** 2 / pulls.sum(axis=1)
    charges = Charges.from_merits(merits)._replace(mixing=np.ptp(means) ** 2 / 4)
    return charges.summed(pulls, horizon) + np.maximum(between, 0), charges


def cvar_regret(
    arms: Distributions, pulls: np.ndarray, horizon: int, *, tail: float
) -> tuple[np.ndarray, Charges]:
    """The summed gaps in the mean of the lowest `tail` of an arm's mass."""
    charges = Charges.from_merits(arms.cvar(float(Range(0, 1, open_low=True).check("tail", tail))))
    return charges.summed(pulls, horizon), charges
