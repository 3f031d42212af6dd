"""The arms' reward distributions, on the host and in float64: what risk-aware regrets are measured by."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special


class Normal(NamedTuple):
    """A normal distribution for each arm.

    Attributes:
        mu, sigma: [K], the means and the standard deviations, in units of reward.
    """

    mu: np.ndarray
    sigma: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's mean and variance."""
        return np.asarray(self.mu, float), np.asarray(self.sigma, float) ** 2

    def cvar(self, tail: float) -> np.ndarray:
        """Each arm's mean over the lowest `tail` of its mass."""
        density = np.exp(-(special.ndtri(tail) ** 2) / 2) / np.sqrt(2 * np.pi)
        return self.mu - np.asarray(self.sigma, float) * density / tail


class Atoms(NamedTuple):
    """Finite distributions, as one list of N atoms: `arm[i]` pays `value[i]` with `probability[i]`.

    Attributes:
        arm: [N], arms' numbers.
        value: [N], in units of reward.
        probability: [N]; those of each arm sum to 1.
    """

    arm: np.ndarray
    value: np.ndarray
    probability: np.ndarray

    @classmethod
    def from_rows(cls, values: Any, probabilities: Any) -> "Atoms":
        """From a row of probabilities for each arm. `values` broadcasts against them."""
        values, rows = np.broadcast_arrays(np.asarray(values, float), np.asarray(probabilities, float))
        arms = np.repeat(np.arange(len(rows)), rows.shape[1])
        return cls(arms, values.ravel(), (rows / rows.sum(axis=1, keepdims=True)).ravel())

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's mean and variance."""
        means = np.bincount(self.arm, self.probability * self.value)
        return means, np.bincount(self.arm, self.probability * (self.value - means[self.arm]) ** 2)

    def cvar(self, tail: float) -> np.ndarray:
        """Each arm's mean over the lowest `tail` of its mass, an atom split where needed."""
        order = np.lexsort((self.value, self.arm))
        arm, value, probability = (field[order] for field in self)
        before = np.cumsum(probability) - probability
        below = before - before[np.searchsorted(arm, arm)]
        return np.bincount(arm, value * np.clip(tail - below, 0, probability)) / tail


Distributions = Normal | Atoms
