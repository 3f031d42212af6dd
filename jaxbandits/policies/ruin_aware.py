"""Our own policy for gambler bandits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.numerics.folds import peak, total
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter

# Eight priors that the arms may share: four strengths, each with a mean on either side of the centre.
_RANKS, _SIDES = (x.ravel() for x in np.meshgrid(np.float32([-1.5, -0.5, 0.5, 1.5]), np.float32([-1, 1])))
_WEIGHTS = np.where(abs(_RANKS) < 1, 2, 1).astype(np.float32) / 12


class _Outlook(NamedTuple):
    mean: Array  # of the prior that the data suggest
    strength: Array
    rounds: Array  # over which what is learnt can be expected to pay
    danger: Array  # from 0, where only the horizon limits those rounds, to 1, where only ruin does


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon."""

    strength: Array = parameter(70.0, low=0, open_low=True)
    doubt: Array = parameter(1.6, low=0)
    lean: Array = parameter(0.57)
    sway: Array = parameter(0.48, low=0)
    bonus: Array = parameter(0.5, low=0)
    patience: Array = parameter(0.22, low=0, open_low=True)
    reach: Array = parameter(1.46, low=0, open_low=True)
    budget_power: Array = parameter(2.4)
    safety: Array = parameter(0.15)
    hope: Array = parameter(1.15)
    daring: Array = parameter(0.35)

    unpulled_first = False
    needs_budget = needs_unit_stakes = True

    def _priors(self) -> tuple[Array, Array, Array]:
        """Each prior's mean, its strength in pulls, and its standard deviation."""
        strengths = self.strength * jnp.exp(self.doubt * _RANKS)
        deviations = 0.5 / jnp.sqrt(strengths)
        return (
            jnp.clip(0.5 + (self.lean + self.sway * _SIDES) * deviations, 0.02, 0.98),
            strengths,
            deviations,
        )

    def init_memory(self) -> np.ndarray:
        return _WEIGHTS

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        means, strengths, _ = self._priors()
        chance = (arm.successes + strengths * means) / (arm.pulls + strengths)
        weights = step.memory * jnp.where(reward > 0, chance, 1 - chance)
        return weights * (1 / total(weights)) + 1e-30  # so that no prior is ruled out by underflow

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        means, _, deviations = self._priors()
        mean, deviation = total(step.memory * means), total(step.memory * deviations)
        strength = 0.25 / deviation**2
        edge = peak((arms.successes + strength * mean) / (arms.pulls + strength)) - 0.5
        cushion = self.budget_power * (jnp.log(2 * deviation * jnp.maximum(step.budget, 1)))
        cushion += self.safety * jnp.maximum(edge, 0) * step.budget - self.hope * edge / deviation
        to_ruin = self.reach * strength * jnp.exp(jnp.clip(cushion, -30, 30))
        to_end = self.patience * (step.horizon - step.t - 1)
        danger = to_end / (to_end + to_ruin)
        return _Outlook(mean, strength, to_ruin * danger, danger)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook = step.summary
        weight = 1 / (arm.pulls + outlook.strength)
        bonus = self.bonus * jnp.sqrt(jnp.log(1 + outlook.rounds * weight))
        bonus += 0.2 * self.daring * outlook.danger
        return (arm.successes + outlook.strength * outlook.mean) * weight + bonus * jnp.sqrt(weight)
