"""Published policies that watch the budget. The first five follow Perotto's code (fsperotto/PyRL)."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.numerics.beta_ruin import beta_above_half, beta_survival_log_odds
from jaxbandits.numerics.folds import peak
from jaxbandits.policies.bayesian import BayesUCB
from jaxbandits.policies.greedy import EmpiricalMeans
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step
from jaxbandits.policies.ucb import UCB1
from jaxbandits.policies.wrapper import PolicyWrapper


def _bonus(alpha: Array, arm: ArmStatistics, step: Step) -> Array:
    # Two roots, so that the derivative in alpha is 0 and not NaN at a budget of 1.
    return step.terms.scale * jnp.sqrt(alpha) * jnp.sqrt(step.log_budget / arm.pulls)


class GamblerUCB(IndexPolicy):
    """Plays the largest s/n + sqrt(alpha ln b / n), where b is the budget.

    Args:
        alpha: the weight of exploration, 0 or more. On unbounded rewards the bonus is also scaled by their
            noise.
    """

    alpha: Array = parameter(0.5, low=0)

    needs_budget = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return arm.mean + _bonus(self.alpha, arm, step)


class GamblerBayesUCB(BayesUCB):
    """Plays the largest quantile of Beta(prior_a + s, prior_b + n - s) at level 1 - 1/max(b, 2).

    Args:
        prior_a, prior_b: the prior's successes and failures, 1 or more: one number each, or one for each arm.
    """

    needs_budget = True

    def confidence(self, step: Step) -> Array:
        return step.budget


class PositiveGambler(IndexPolicy):
    """Plays the largest P(p > 1/2) + sqrt(alpha ln b / n), with p ~ Beta(1 + s, 1 + n - s).

    Args:
        alpha: the weight of exploration, 0 or more.
    """

    alpha: Array = parameter(2.0, low=0)

    needs_budget = needs_unit_stakes = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return beta_above_half(1 + arm.successes, 1 + arm.failures) + _bonus(self.alpha, arm, step)


class BanditGambler(IndexPolicy):
    """Plays the largest mean of Eq. 1, max(0, 1 - (1/p - 1)^b), over p ~ Beta(1 + s, 1 + n - s).

    It scores every arm at the present budget b, where PyRL scores again only the arm last pulled.

    It takes no arguments.
    """

    needs_budget = needs_unit_stakes = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return beta_survival_log_odds(1 + arm.successes, 1 + arm.failures, jnp.maximum(step.budget, 1))


class SafetyThreshold(PolicyWrapper):
    """Plays the largest s/n while b <= `threshold` and that arm looks positive; else follows `policy`.

    Args:
        policy: an index policy.
        threshold: a budget, in units of reward.
    """

    threshold: Array = parameter(10.0, low=0)

    needs_budget = True

    def overview(self, arms: ArmStatistics, step: Step) -> tuple[Array, Array]:
        best = peak(jnp.where(arms.pulls > 0, arms.mean, -jnp.inf))
        return best, (step.budget <= self.threshold) & (best > step.terms.break_even)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        best, careful = step.summary[1]
        greedy = jnp.where((arm.pulls > 0) & (arm.mean >= best), jnp.inf, -jnp.inf)
        return jnp.where(careful, greedy, super().score(arm, step))

    def exploration(self, step: Step) -> Array | None:
        epsilon = super().exploration(step)
        return None if epsilon is None else jnp.where(step.summary[1][1], 0, epsilon)


def _within_share(score: Array, arm: ArmStatistics, step: Step) -> Array:
    lost = -(step.terms.low * arm.pulls + step.terms.span * arm.successes)
    if not step.terms.binary:  # so that decimal stakes, which float32 rounds, can lose a share exactly
        lost += 2**-22 * (step.terms.span * jnp.abs(arm.successes) + jnp.abs(step.terms.low) * arm.pulls)
    return jnp.where(lost * step.num_arms < step.terms.initial_budget, score, -jnp.inf)


class Exploit(EmpiricalMeans):
    """Gives each of the K arms 1/K of the first budget, and plays the largest s/n that has not lost it.

    After Riou, Honda and Sugiyama (arXiv 2206.03019).

    Args:
        initial: the mean to assume of an arm not yet pulled, in units of reward. By default those go first.
    """

    needs_budget = True

    def index(self, arm: ArmStatistics, step: Step) -> Array:
        return _within_share(super().index(arm, step), arm, step)


class ExploitUCB(UCB1):
    """`Exploit`, with UCB1's choice among the arms that have not lost their share.

    Args:
        alpha: the weight of exploration, 0 or more. On unbounded rewards the bonus is also scaled by their
            noise.
    """

    needs_budget = True

    def index(self, arm: ArmStatistics, step: Step) -> Array:
        return _within_share(super().index(arm, step), arm, step)
