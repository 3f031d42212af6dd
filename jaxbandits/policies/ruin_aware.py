"""Our own policy for gambler bandits."""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.folds import total
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step

_positive = functools.partial(parameter, low=0, open_low=True)


class _Outlook(NamedTuple):
    strength: Array
    prior_wins: Array
    rounds: Array  # over which what is learnt can be expected to pay
    penalty: Array  # on uncertain arms; it grows as ruin, and not the horizon, comes to limit those rounds


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon:

        (s + m mu) / (n + m) + (bonus sqrt(ln(1 + H / (n + m))) - caution H / R) / sqrt(n + m)

    The prior has m = `strength` and mu = 1/2 + lean / (2 sqrt(m)). Exploring pays for H = 1 / (1/R + 1/T)
    rounds. Ruin limits them to R = reach m (b / sqrt(m))^budget_power, and the horizon to
    T = patience (h - t).

    `strength`, `patience`, `lean` and `caution` are each one number, or one for each scenario. A scenario
    says that the K arms are drawn from a Beta distribution of mean `scenario_mean` and a + b =
    `scenario_strength`. Its odds start at scenario_odds (K / 10)^scenario_tilt and follow Bayes' rule. They
    blend the scenarios' numbers, geometrically for `strength` and `patience`. Then `lean` and `caution` gain
    their `_growth` times ln((h - t + 100) / 2000).

    Args:
        scenario_mean, scenario_strength: [S], the mean and a + b of each scenario's Beta distribution.
        scenario_odds, scenario_tilt: [S], each scenario's prior odds at 10 arms, and their power of K / 10.
        strength: the prior's weight m, in pulls.
        patience: the share of the rounds left over which exploring pays.
        lean: how far the prior's mean lies above 1/2, in its standard deviations.
        caution: the weight of the penalty on uncertain arms near ruin.
        lean_growth, caution_growth: how those two grow with the logarithm of the rounds left.
        bonus: the weight of exploration.
        reach, budget_power: the factor and the power of the budget in R.
    """

    # From experiments/ruin_aware/defaults.toml.
    scenario_mean: Array = parameter(
        (0.15, 0.639, 0.579, 0.207, 0.571, 0.7, 0.305, 0.476),
        low=0,
        high=1,
        open_low=True,
        open_high=True,
        ndim=(1,),
    )
    scenario_strength: Array = _positive((6.68, 8.35, 4, 15.7, 17.4, 30, 300, 151), ndim=(1,))
    scenario_odds: Array = _positive((1, 2.3, 9.57, 0.456, 1, 1, 1, 0.402), ndim=(1,))
    scenario_tilt: Array = parameter((0, -0.411, 0.999, 0, 0.794, -0.412, 0, -1.13), ndim=(1,))
    strength: Array = _positive((2, 2, 2, 20, 8.99, 12.1, 300, 300), ndim=(0, 1))
    patience: Array = _positive((0.02, 0.02, 0.02, 0.0393, 0.0457, 0.1, 2, 2), ndim=(0, 1))
    lean: Array = parameter((-0.576, 1.71, 0.5, 0.5, 0.5, 1.46, 0.5, -0.141), ndim=(0, 1))
    caution: Array = parameter((0.684, 1.32, 0.473, 0.3, 0.3, 0.3, 0.3, -0.34), ndim=(0, 1))
    lean_growth: Array = parameter(0.117)
    caution_growth: Array = parameter(0.0853)
    bonus: Array = parameter(0.3, low=0)
    reach: Array = _positive(1.1)
    budget_power: Array = parameter(2.31)

    unpulled_first = False
    needs_budget = needs_unit_stakes = True

    def validate(self) -> None:
        super().validate()
        count = len(self.scenario_mean)
        for name, _ in self.ranges():
            if (shape := jnp.shape(getattr(self, name))) not in ((), (count,)):
                raise ValueError(f"{name} has {shape[0]} values, and scenario_mean has {count} scenarios")

    def init_memory(self) -> Array:
        """How well each scenario has predicted the rewards, up to a common factor."""
        return jnp.ones(len(self.scenario_mean), jnp.float32)

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        strength = self.scenario_strength
        chance = (arm.successes + strength * self.scenario_mean) / (arm.pulls + strength)
        fits = step.memory * jnp.where(reward > 0, chance, 1 - chance)
        return fits * (1 / total(fits)) + 1e-30  # so that no scenario is ruled out by underflow

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        odds = step.memory * (self.scenario_odds * jnp.exp(self.scenario_tilt * math.log(step.num_arms / 10)))

        def blend(values: Array) -> Array:
            return total(odds * values) / total(odds) if values.ndim else values

        left = step.horizon - step.t
        length = jnp.log((left + 100) / 2000)
        root = jnp.exp(blend(jnp.log(self.strength) / 2))
        strength, lean = root**2, blend(self.lean) + self.lean_growth * length
        cushion = self.budget_power * jnp.log(jnp.maximum(step.budget, 1) / root)
        to_ruin = self.reach * strength * jnp.exp(jnp.clip(cushion, -30, 30))
        to_end = left * jnp.exp(blend(jnp.log(self.patience)))
        danger = to_end / (to_end + to_ruin)
        caution = blend(self.caution) + self.caution_growth * length
        return _Outlook(strength, (strength + lean * root) / 2, to_ruin * danger, caution * danger)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook = step.summary
        weight = 1 / (arm.pulls + outlook.strength)
        worth = jnp.maximum(jnp.log(1 + outlook.rounds * weight), 1e-20)  # a root has no slope at 0
        bonus = self.bonus * jnp.sqrt(worth) - outlook.penalty
        return (arm.successes + outlook.prior_wins) * weight + bonus * jnp.sqrt(weight)
