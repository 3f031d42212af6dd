"""What tuning makes small."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.tracing import holds_users_code, is_traced
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.packing import facts_of, pack
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.envs.probing import has_means
from jaxbandits.policies import BestArm
from jaxbandits.results.intervals import Reach, Sample
from jaxbandits.results.result import Result
from jaxbandits.results.snapshot import Snapshot
from jaxbandits.results.yardsticks import from_formulas, needs_simulation
from jaxbandits.risk import RiskMeasure
from jaxbandits.risk.differences import has_true_gradient
from jaxbandits.runs.simulation import simulate

Named = Literal["regret", "relative_regret", "survival", "budget"]
Goal = Named | RiskMeasure | Callable[[Episodes], Array]

_LABELS = {
    "regret": "classic regret",
    "relative_regret": "relative regret (Eq. 3)",
    "survival": "ruin rate",
    "budget": "minus the final budget",
}
_YARDSTICK_EPISODES = 20_000
_NODES, _STEP = 65, 0.002  # costs at which a wrong gradient is replaced by a difference, and the mass moved


def check_goal(name: str, goal: Any) -> None:
    if not callable(goal) and goal not in get_args(Named):
        raise ValueError(
            f"{name} must be one of {', '.join(_LABELS)}, a risk measure or a function, got {goal!r}"
        )


class Loss(eqx.Module):
    """A number for a set of episodes, and each episode's part in it.

    Attributes:
        goal: the objective as the user gave it.
        best_budget: Eq. 3's denominator.
        code: stands for users' code in the goal, policy and environment, so that an edit compiles anew.
    """

    goal: Any
    best_budget: Array
    code: Hashable = eqx.field(default=None, static=True)

    @classmethod
    def of(cls, goal: Goal, env: Environment, horizon: int) -> "Loss":
        check_goal("objective", goal)
        if goal == "survival" and env.initial_budget is None:
            raise ValueError(f"the objective 'survival' needs ruin, and {type(env).__name__} has no budget")
        best = 1.0
        if goal in ("regret", "relative_regret") and not has_means(env):
            raise ValueError(f"regret needs arms with means, and {type(env).__name__} gives none")
        if goal == "regret" and env.initial_budget is not None and not is_traced(env):
            if env.means is None or np.max(env.means) < 0:
                _defined(goal, _on_best_arm(env, horizon, _YARDSTICK_EPISODES if env.means is None else 2))
        elif goal == "relative_regret":
            best = _best_budget(env, horizon)
        return cls(goal, jnp.float32(best))

    @property
    def label(self) -> str:
        if isinstance(self.goal, RiskMeasure):
            return f"{type(self.goal).__name__} of minus the final budget"
        return _LABELS[self.goal] if isinstance(self.goal, str) else "loss"

    def parts(self, episodes: Episodes) -> Array:
        """Shape [R]: the mean is the loss, and the deviations are each episode's influence on it."""
        budget = jnp.asarray(episodes.final_budget, jnp.float32)
        if isinstance(self.goal, RiskMeasure):
            risk, influence = _with_influence(self.goal, -budget)
            parts = risk + influence - influence.mean()
        elif callable(self.goal):
            parts = jnp.asarray(self.goal(episodes))
            if parts.shape != budget.shape:
                raise ValueError(
                    f"the objective must return a loss for each episode, got shape {parts.shape}"
                )
        else:
            parts = {
                "regret": episodes.regret,
                "relative_regret": 1 - budget / self.best_budget,
                "survival": episodes.ruined,
                "budget": -budget,
            }[self.goal]
        return jnp.where(episodes.failed, jnp.nan, parts.astype(jnp.float32))

    def sample_of(self, result: Result) -> Sample:
        """`parts` of a finished run, with what its interval needs."""
        snapshot = Snapshot(result)
        if self.goal == "survival":
            return Sample(result.ruined)
        if self.goal in ("regret", "relative_regret"):
            return snapshot.sample(self.goal)
        budgets, reach = snapshot.sample("budget")
        if self.goal == "budget":
            return Sample(-budgets.astype(float), reach.taken_from(0))
        kept = {name: getattr(result, name) for name in Episodes._fields if hasattr(result, name)}
        episodes = Episodes(**kept, failed=False)
        if isinstance(self.goal, RiskMeasure):
            parts = np.asarray(self.parts(episodes))
            return Sample(parts, Reach(-reach.high, -reach.low) if np.ptp(parts) == 0 else Reach())
        return Sample(np.asarray(self.goal(episodes)))


class Losses(eqx.Module):
    """Several losses of the same episodes."""

    each: tuple[Loss, ...]

    def parts(self, episodes: Episodes) -> Array:
        """Shape [losses, R]."""
        return jnp.stack([loss.parts(episodes) for loss in self.each])


def _with_influence(risk: RiskMeasure, costs: Array) -> tuple[Array, Array]:
    """The risk of equally likely costs, and its slope in each one's probability."""
    equal = jnp.full(costs.shape, 1 / len(costs), jnp.float32)
    if not holds_users_code(risk) or has_true_gradient(type(risk).measure, risk):
        return jax.value_and_grad(risk.measure, 1)(costs, equal)
    # A difference for every episode would take quadratic time, and the slope depends on the cost alone.
    nodes = jnp.argsort(costs)[np.linspace(0, len(costs) - 1, _NODES).round().astype(int)]
    centred = costs - costs.mean()
    moved = jax.lax.map(lambda i: risk.measure(centred, (equal * (1 - _STEP)).at[i].add(_STEP)), nodes)
    slopes = (moved - risk.measure(centred, equal)) / _STEP
    return risk.measure(costs, equal), jnp.interp(costs, costs[nodes], slopes)


def _best_budget(env: Environment, horizon: int) -> float:
    """Eq. 3's denominator. A formula spares a family of hundreds their simulations."""
    facts = facts_of(pack(env, BestArm(), key_from_seed(0), horizon))
    if env.means is not None and not needs_simulation(env, facts):
        budget = None if env.initial_budget is None else float(env.initial_budget)
        exact = from_formulas(budget, np.max(np.asarray(env.means), keepdims=True), np.array([horizon]))
        if exact.survival.mean[-1] * _YARDSTICK_EPISODES >= 1 and exact.budget.mean[-1] > 0:
            return exact.budget.mean[-1]
    result = _on_best_arm(env, horizon, _YARDSTICK_EPISODES)
    _defined("relative_regret", result)
    return result.best_arm.budget.mean[-1]


def _on_best_arm(env: Environment, horizon: int, repetitions: int) -> Result:
    return simulate(env, BestArm(), horizon=horizon, repetitions=repetitions, progress=False)


def _defined(goal: Any, result: Result) -> None:
    estimate = result.estimate(goal)
    if np.isnan(estimate.value):
        raise ValueError(
            f"the objective {goal!r} is undefined here: {estimate.reason}. Use 'budget' or 'survival'"
            + ", or 'relative_regret' if some problems can be won" * (goal == "regret")
        )
