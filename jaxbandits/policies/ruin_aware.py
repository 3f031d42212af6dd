"""Our own policy for gambler bandits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.numerics.folds import total
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter

# Nine priors that the arms may share: wide, medium and narrow, with a mean at 1/2 or a deviation either side.
_STRENGTHS = np.repeat([6, 35, 300], 3).astype(np.float32)
_OFFSETS = (np.tile([-0.5, 0, 0.5], 3) / np.sqrt(_STRENGTHS)).astype(np.float32)
_WEIGHTS = (np.outer([1, 2, 5], [3, 4, 1]).ravel() / 64).astype(np.float32)


class _Outlook(NamedTuple):
    mean: Array  # of the prior that the data suggest
    strength: Array
    rounds: Array  # over which what is learnt can be expected to pay
    danger: Array  # from 0, where only the horizon limits those rounds, to 1, where only ruin does


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon.

    All arms share a prior of mean mu, deviation d and strength m = 1 / (4 d^2), which is learnt from the
    rewards. With e the best posterior mean's lead over 1/2 in units of d, kept within 3, the index is

        (s + m mu) / (n + m) + (bonus sqrt(ln(1 + H / (n + m))) + daring H / (5 R)) / sqrt(n + m)

    H = 1 / (1/R + 1/T) is the time over which exploring pays. Ruin limits it to R, and the horizon to T:

        R = reach m (2 d b)^budget_power exp(-hope e)        T = patience (h - t - 1) exp(-content e)

    mu and d are means over eight candidate priors, weighted by how well each has predicted the rewards.
    Their strengths are `strength` exp(`doubt` k) for k = -1.5, -0.5, 0.5, 1.5, at first weighted 1:2:2:1,
    and their means lie `lean` +- `sway` of their own deviations above 1/2.
    """

    strength: Array = parameter((14.0, 35.0, 400.0), low=0, open_low=True, ndim=(1,))
    patience: Array = parameter((0.15, 0.2, 0.45), low=0, open_low=True, ndim=(1,))
    lean: Array = parameter((1.5, 0.8, 0.4), ndim=(1,))
    follow: Array = parameter(0.0)
    rush: Array = parameter((0.0, -0.5, 0.0, 1.0), ndim=(1,))
    bonus: Array = parameter(0.5, low=0)
    daring: Array = parameter(-0.8)
    reach: Array = parameter(5.0, low=0, open_low=True)
    budget_power: Array = parameter(1.4)

    unpulled_first = False
    needs_budget = needs_unit_stakes = True

    def init_memory(self) -> np.ndarray:
        return _WEIGHTS

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        chance = (arm.successes + _STRENGTHS * (0.5 + _OFFSETS)) / (arm.pulls + _STRENGTHS)
        weights = step.memory * jnp.where(reward > 0, chance, 1 - chance)
        return weights * (1 / total(weights)) + 1e-30  # so that no prior is ruled out by underflow

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        left = step.horizon - step.t
        hurry = 1 / (1 + (left / 2000) ** 2)
        spreads = [total(step.memory[first : first + 3]) for first in (0, 3, 6)]

        def setting(by_spread: Array, rush: Array) -> Array:
            return sum((chance * by_spread[i] for i, chance in enumerate(spreads)), rush * hurry)

        strength = jnp.exp(setting(jnp.log(self.strength), self.rush[0]))
        deviation = 0.5 / jnp.sqrt(strength)
        mean = 0.5 + 0.5 * deviation * setting(self.lean, self.rush[2])
        mean += (self.follow + self.rush[3] * hurry) * total(step.memory * _OFFSETS)
        cushion = self.budget_power * jnp.log(2 * deviation * jnp.maximum(step.budget, 1))
        to_ruin = self.reach * strength * jnp.exp(jnp.clip(cushion, -30, 30))
        to_end = left * jnp.exp(setting(jnp.log(self.patience), self.rush[1]))
        danger = to_end / (to_end + to_ruin)
        return _Outlook(mean, strength, to_ruin * danger, danger)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook = step.summary
        weight = 1 / (arm.pulls + outlook.strength)
        bonus = self.bonus * jnp.sqrt(jnp.log(1 + outlook.rounds * weight))
        bonus += 0.2 * self.daring * outlook.danger
        return (arm.successes + outlook.strength * outlook.mean) * weight + bonus * jnp.sqrt(weight)
