"""The exact best policy for known arms with a budget."""

from typing import Any, Literal, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import derived
from jaxbandits.core.ranges import MAX_COUNT, Range
from jaxbandits.envs import Environment
from jaxbandits.envs.markov import Position
from jaxbandits.planning.arms import known_arms
from jaxbandits.planning.joint import Choices, Induction
from jaxbandits.policies.base import Policy
from jaxbandits.policies.optimal import check_objective
from jaxbandits.policies.step import Step


class BudgetOptimal(Policy):
    """Knows the arms, and plays the best one for its budget, the rounds left and the arms' states.

    It takes Markov arms with any fees, and arms with finite `distributions`, shuffled or not. Rewards and
    fees must be multiples of one step, such as 1, 0.25 or 0.01, and are not discounted. It keeps a byte for
    each round, joint state and budget at which ruin matters, and refuses at once what cannot fit.

    Args:
        objective: the mean final "budget", with 0 for a ruined episode, or the "survival" rate.

    >>> from jaxbandits.envs import Budgeted, FiniteSupport
    >>> env = Budgeted(FiniteSupport([[-2, 4], [-1, 1]], [[0.5, 0.5], [0.25, 0.75]]), budget=1)
    >>> BudgetOptimal("survival").value(env, horizon=2), BudgetOptimal("budget").value(env, horizon=2)
    (0.75, 3.0)
    """

    objective: Literal["budget", "survival"] = eqx.field(default="budget", static=True)
    choices: Choices = derived()
    shuffled: bool = derived(static=True)

    needs_budget = True

    def validate(self) -> None:
        super().validate()
        check_objective(self.objective)

    @property
    def needs_means(self) -> bool:  # type: ignore[override]
        return bool(self.shuffled)  # the order comes with them

    def prepare(self, env: Environment, horizon: int) -> Self:
        induction = self._induction(env, horizon, keep_choices=True)
        return self.having(choices=induction.solve([])[1], shuffled=induction.known.shuffled)

    def value(self, env: Environment, horizon: Any) -> Any:
        """The exact value that this policy reaches and none beats. It needs no table of choices.

        Args:
            env: the arms and the budget.
            horizon: rounds in an episode, or a list of such numbers, which takes no longer than its largest.

        Returns:
            The mean final budget in units of reward, or the survival rate: a float, or for a list a float64
            array of its length.
        """
        horizons = Range(1, MAX_COUNT, whole=True, ndim=(0, 1)).check("horizon", horizon)
        induction = self._induction(env, horizons.max(), keep_choices=False)
        values, _ = induction.solve(np.ravel(horizons).tolist())
        return values if horizons.ndim else float(values[0])

    def _induction(self, env: Environment, horizon: Any, *, keep_choices: bool) -> Induction:
        name = type(self).__name__
        return Induction(known_arms(env, horizon, name), self.objective, name, keep_choices=keep_choices)

    def select(self, state: tuple, step: Step) -> Array:
        arms, starts, lows, widths, contexts, strides, unit, offset = map(jnp.asarray, self.choices)
        t = jnp.minimum(step.round, len(starts) - 1)  # a bandit's own horizon may come first
        level = jnp.clip(jnp.rint((step.budget - offset) / unit) - lows[t], 0, widths[t] - 1)
        row: Any = 0
        if isinstance(position := step.observation, Position):
            lasts, sets = contexts.shape
            context = contexts[position.last if lasts > 1 else 0, position.entry_set if sets > 1 else 0]
            row = context * strides[-1] + (position.states * strides[:-1]).sum(dtype=jnp.int32)
        arm = arms[starts[t] + row * widths[t] + level.astype(jnp.int32)].astype(jnp.int32)
        return jnp.argmax(step.order == arm) if self.shuffled else arm
