"""Our own policy for any rewards with a budget."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.folds import peak, total
from jaxbandits.policies.index import ArmStatistics
from jaxbandits.policies.step import Step
from jaxbandits.policies.variance import VariancePolicy

_PRIOR_PULLS = 6  # the least weight of the prior mean, which even an arm that never varies must outweigh
_LEAST_CUSHION = 6  # in typical standard deviations: aversion to variance levels off below this budget
_RICH = 1e6  # as good as safe, and its fourth power fits in float32


class _Outlook(NamedTuple):
    """What all arms' scores share. Money is counted from 0, in units of `Terms.scale`."""

    typical_variance: Array
    prior_mean: Array  # also the prior's standard deviation
    danger: Array  # near 1 where ruin limits the rounds to come, and near 0 where the horizon does
    rounds: Array  # over which what is learnt can be expected to pay, divided among the arms
    variance_price: Array


def _gains(arm: ArmStatistics, step: Step) -> Array:
    """The sum of the arm's rewards."""
    return (arm.successes - arm.pulls * step.terms.seen(0)) / step.terms.scale


def _widest_variance(step: Step) -> Array:
    return (step.terms.sigma / step.terms.scale) ** 2


class SurvivalUCB(VariancePolicy):
    """A learner for any rewards with a budget: cautious near ruin, and optimistic once it is rich.

    It plays the largest

        m + bonus sqrt(max(v, S^2 L / 4) L) - D (sqrt(v / N) + aversion v / (b + 6 sd))

    Here m and v estimate the arm's mean and variance, and N counts its pulls and the prior's. The budget is
    b, a typical arm's standard deviation is sd, and S is half the rewards' range, or else their noise. With
    K arms, T rounds left and R = (reach b / sd)^4 / K, the danger is D = T / (T + R), and
    L = ln(1 + R D / (K N)) / N.

    It needs a budget and a horizon. Each field is one number with no unit, so the unit of money changes no
    choice.

    Args:
        bonus: the weight of exploration, 0 or more.
        aversion: the weight of an arm's variance near ruin, 0 or more.
        reach: how soon a growing budget counts as safe, above 0.
        strength: the prior's weight in pulls, for a typical arm while none has gained; above 0.
        spread: a first guess at sd, as a share of S; above 0.
    """

    bonus: Array = parameter(0.55, low=0)
    aversion: Array = parameter(0.06, low=0)
    reach: Array = parameter(0.54, low=0, open_low=True)
    strength: Array = parameter(200.0, low=0, open_low=True)
    spread: Array = parameter(0.13, low=0, open_low=True)

    needs_budget = True
    unpulled_first = False

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        # The shortcut for binary rewards rounds differently, so stakes of 1 and of 2 would part ways.
        step = step._replace(terms=step.terms._replace(binary=False))
        # Rescaled first, since the squares of unbounded rewards could leave float32's range.
        scale = step.terms.scale
        return super().update_extra(arm._replace(successes=arm.successes / scale), reward / scale, step)

    def summarize(self, arms: ArmStatistics, step: Step) -> _Outlook:
        # Each arm counts about once, so that a calm favourite cannot make the others look calm.
        share = 1 / (arms.pulls + 1)
        variances = self.spread**2 * _widest_variance(step) + total(arms.extra.value * share)
        variance = variances / (1 + total(jnp.maximum(arms.pulls - 1, 0) * share))
        best = jnp.maximum(peak(_gains(arms, step) * share), 0)
        prior_mean = jnp.sqrt(best**2 + variance / self.strength)

        budget, sd = jnp.maximum(step.budget, 0) / (step.terms.span * step.terms.scale), jnp.sqrt(variance)
        to_ruin = jnp.minimum(self.reach * budget / sd, _RICH) ** 4 / step.num_arms
        to_end = jnp.maximum(step.horizon - step.t, 1)
        danger = to_end / (to_end + to_ruin)
        price = self.aversion * danger / (budget + _LEAST_CUSHION * sd)
        return _Outlook(variance, prior_mean, danger, to_ruin * danger / step.num_arms, price)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        outlook, pulls = step.summary, arm.pulls
        surplus = _gains(arm, step) - pulls * outlook.prior_mean
        surprise = _PRIOR_PULLS * surplus**2 / (jnp.maximum(pulls, 1) * (pulls + _PRIOR_PULLS))
        variance = (outlook.typical_variance + arm.extra.value + surprise) / (pulls + 1)
        weight = 1 / (pulls + _PRIOR_PULLS + variance / outlook.prior_mean**2)
        level = jnp.maximum(jnp.log(1 + outlook.rounds * weight), 1e-9) * weight  # a root has no slope at 0
        # A run of equal rewards does not rule out a rare large one.
        hoped_variance = jnp.maximum(variance, _widest_variance(step) / 4 * level)
        optimism = self.bonus * jnp.sqrt(hoped_variance * level)
        caution = outlook.danger * jnp.sqrt(variance * weight) + outlook.variance_price * variance
        return outlook.prior_mean + surplus * weight + optimism - caution
