"""What tuning makes small."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.engine.episodes import Episodes
from jaxbandits.envs import Environment
from jaxbandits.policies import BestArm
from jaxbandits.results.result import Result
from jaxbandits.results.yardsticks import has_means
from jaxbandits.risk import RiskMeasure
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


class Loss(eqx.Module):
    """A number for a set of episodes, and each episode's part in it."""

    goal: Any
    best_budget: Array  # Eq. 3's denominator

    @classmethod
    def of(cls, goal: Goal, env: Environment, horizon: int) -> "Loss":
        if not callable(goal) and goal not in get_args(Named):
            raise ValueError(
                f"objective must be one of {', '.join(_LABELS)}, a risk measure or a function, got {goal!r}"
            )
        if goal == "survival" and env.initial_budget is None:
            raise ValueError(f"the objective 'survival' needs ruin, and {type(env).__name__} has no budget")
        best = 1.0
        if goal in ("regret", "relative_regret") and not has_means(env):
            raise ValueError(f"regret needs arms with means, and {type(env).__name__} gives none")
        if goal == "relative_regret":
            result = simulate(
                env, BestArm(), horizon=horizon, repetitions=_YARDSTICK_EPISODES, progress=False
            )
            if reason := result.relative_regret().reason:
                raise ValueError(f"relative regret is undefined: {reason}")
            best = result.best_arm.budget.mean[-1]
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
            equal = jnp.full(budget.shape, 1 / len(budget), jnp.float32)
            risk, influence = jax.value_and_grad(self.goal.measure, 1)(-budget, equal)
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

    def parts_of(self, result: Result) -> np.ndarray:
        if self.goal == "relative_regret":
            return result.per_episode("relative_regret")  # it counts the noise of a simulated denominator
        kept = {name: getattr(result, name) for name in Episodes._fields if hasattr(result, name)}
        return np.asarray(self.parts(Episodes(**kept, failed=False)))
