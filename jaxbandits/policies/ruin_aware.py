"""Our own policy for gambler bandits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.numerics.folds import total
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter

# Nine priors that the arms may share: wide, medium and narrow, each centred below, at or above 1/2.
_STRENGTHS = np.repeat([6, 35, 300], 3).astype(np.float32)
_OFFSETS = (np.tile([-0.5, 0, 0.5], 3) / np.sqrt(_STRENGTHS)).astype(np.float32)
_WEIGHTS = (np.outer([1, 2, 5], [3, 4, 1]).ravel() / 64).astype(np.float32)
_SHORT = 2000  # rounds left


class _Outlook(NamedTuple):
    mean: Array  # of the prior that the data suggest
    strength: Array
    rounds: Array  # over which what is learnt can be expected to pay
    danger: Array  # from 0, where only the horizon limits those rounds, to 1, where only ruin does


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon:

        (s + m mu) / (n + m) + (bonus sqrt(ln(1 + H / (n + m))) - caution H / R) / sqrt(n + m)

    Exploring pays for H = 1 / (1/R + 1/T) rounds. Ruin limits them to R = reach m (b / sqrt(m))^budget_power,
    and the horizon to T = patience (h - t).

    The prior, of mean mu and strength m, is learnt. Nine candidates are weighted by how well they have
    predicted the rewards. `strength`, `patience` and `lean` each give a value for wide, medium and narrow
    arms, and those weights blend them, geometrically for the first two. Then m is the strength, and mu is
    1/2 + lean / (4 sqrt(m)), plus `follow` times the candidates' mean offset from 1/2.

    Each `short_` field is added to its namesake, or to the logarithm of a geometric one, with the weight
    1 / (1 + ((h - t) / 2000)^2).
    """

    strength: Array = parameter((8.0, 30.0, 600.0), low=0, open_low=True, ndim=(1,))
    patience: Array = parameter((0.4, 0.7, 0.8), low=0, open_low=True, ndim=(1,))
    lean: Array = parameter((1.0, 0.5, 0.4), ndim=(1,))
    follow: Array = parameter(0.0)
    short_strength: Array = parameter(-0.4)
    short_patience: Array = parameter(-0.6)
    short_lean: Array = parameter(0.2)
    short_follow: Array = parameter(1.0)
    bonus: Array = parameter(0.5, low=0)
    caution: Array = parameter(0.08)
    reach: Array = parameter(7.0, low=0, open_low=True)
    budget_power: Array = parameter(1.2)

    unpulled_first = False
    needs_budget = needs_unit_stakes = True

    def validate(self) -> None:
        super().validate()
        for name in ("strength", "patience", "lean"):
            if (count := len(getattr(self, name))) != 3:
                raise ValueError(f"{name} must have 3 values, for wide, medium and narrow arms; got {count}")

    def init_memory(self) -> np.ndarray:
        return _WEIGHTS

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        chance = (arm.successes + _STRENGTHS * (0.5 + _OFFSETS)) / (arm.pulls + _STRENGTHS)
        weights = step.memory * jnp.where(reward > 0, chance, 1 - chance)
        return weights * (1 / total(weights)) + 1e-30  # so that no prior is ruled out by underflow

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        left = step.horizon - step.t
        hurry = 1 / (1 + (left / _SHORT) ** 2)
        spreads = [total(step.memory[first : first + 3]) for first in (0, 3, 6)]

        def blend(by_spread: Array, when_short: Array) -> Array:
            return sum((chance * by_spread[i] for i, chance in enumerate(spreads)), when_short * hurry)

        strength = jnp.exp(blend(jnp.log(self.strength), self.short_strength))
        scale = 1 / jnp.sqrt(strength)
        mean = 0.5 + blend(self.lean, self.short_lean) * scale / 4
        mean += (self.follow + self.short_follow * hurry) * total(step.memory * _OFFSETS)
        cushion = self.budget_power * jnp.log(scale * jnp.maximum(step.budget, 1))
        to_ruin = self.reach * strength * jnp.exp(jnp.clip(cushion, -30, 30))
        to_end = left * jnp.exp(blend(jnp.log(self.patience), self.short_patience))
        danger = to_end / (to_end + to_ruin)
        return _Outlook(mean, strength, to_ruin * danger, danger)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook = step.summary
        weight = 1 / (arm.pulls + outlook.strength)
        bonus = self.bonus * jnp.sqrt(jnp.log(1 + outlook.rounds * weight)) - self.caution * outlook.danger
        return (arm.successes + outlook.strength * outlook.mean) * weight + bonus * jnp.sqrt(weight)
