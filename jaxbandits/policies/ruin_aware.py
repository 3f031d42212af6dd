"""Our own policy for gambler bandits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.numerics.folds import peak, total
from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter

# The priors that the arms may share: a strength in pulls, and a mean so many deviations off the centre.
_STRENGTHS, _SIDES = (x.ravel().astype(np.float32) for x in np.meshgrid([6, 30, 150, 750], [-1, 1]))
_DEVIATIONS = 0.5 / np.sqrt(_STRENGTHS)


class _Outlook(NamedTuple):
    mean: Array  # of the prior that the data suggest
    strength: Array
    rounds: Array  # over which what is learnt can be expected to pay
    danger: Array  # from 0, where only the horizon limits those rounds, to 1, where only ruin does


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon."""

    strength: Array = parameter(60.0, low=0, open_low=True)
    doubt: Array = parameter(2.0, low=0, open_low=True)
    lean: Array = parameter(0.0)
    sway: Array = parameter(0.6, low=0)
    bonus: Array = parameter(0.4, low=0)
    patience: Array = parameter(0.3, low=0, open_low=True)
    crowding: Array = parameter(0.2)
    reach: Array = parameter(2.0, low=0, open_low=True)
    budget_power: Array = parameter(1.0)
    safety: Array = parameter(1.0)
    hope: Array = parameter(0.0)
    daring: Array = parameter(0.0)

    unpulled_first = False
    needs_budget = needs_unit_stakes = True

    def _prior_means(self, step: Step) -> Array:
        return jnp.clip(step.terms.break_even + (self.lean + self.sway * _SIDES) * _DEVIATIONS, 0.02, 0.98)

    def init_memory(self) -> Array:
        logs = -0.5 * (jnp.log(_STRENGTHS / self.strength) / self.doubt) ** 2
        return jax.nn.softmax(logs)

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        chance = (arm.successes + _STRENGTHS * self._prior_means(step)) / (arm.pulls + _STRENGTHS)
        weights = step.memory * (reward * chance + (1 - reward) * (1 - chance))
        return weights * (1 / total(weights)) + 1e-30

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        deviation = total(step.memory * _DEVIATIONS)
        mean, strength = total(step.memory * self._prior_means(step)), 0.25 / deviation**2
        edge = peak((arms.successes + strength * mean) / (arms.pulls + strength)) - step.terms.break_even
        cushion = self.budget_power * jnp.log(2 * deviation * jnp.maximum(step.budget, 1))
        cushion += self.safety * jnp.maximum(edge, 0) * step.budget + self.hope * edge / deviation
        to_ruin = self.reach * strength * jnp.exp(jnp.clip(cushion, -30, 30))
        to_end = self.patience * (step.horizon - step.t - 1) * (step.num_arms / 8) ** -self.crowding
        danger = to_end / (to_end + to_ruin)
        return _Outlook(mean, strength, to_ruin * danger, danger)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook = step.summary
        weight = 1 / (arm.pulls + outlook.strength)
        bonus = (
            self.bonus * jnp.sqrt(jnp.log(1 + outlook.rounds * weight)) + 0.2 * self.daring * outlook.danger
        )
        return (arm.successes + outlook.strength * outlook.mean) * weight + bonus * jnp.sqrt(weight)
