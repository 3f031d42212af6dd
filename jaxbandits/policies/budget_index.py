"""An index policy for known Markov arms that reads the budget."""

import contextlib
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits import markov
from jaxbandits.core.fields import derived, parameter, size
from jaxbandits.core.tracing import is_staging
from jaxbandits.envs import Environment
from jaxbandits.numerics.choice import largest
from jaxbandits.planning.alone import SurvivalIndices, survival_indices
from jaxbandits.planning.arms import known_arms
from jaxbandits.policies.markov import ByIndex, bandit_of
from jaxbandits.policies.step import Step
from jaxbandits.risk import Expectation

_FOR_NO_DISCOUNT = 0.99


class BudgetIndex(ByIndex):
    """Plays the Markov arm with the best chance of survival, each judged alone. It needs no joint table.

    An arm's index is that chance at its state, the budget after its fee and the rounds left, if it may later
    be left only for another arm's worst state, or for the arms not yet moved, in a fixed order. Time and
    memory grow with the sum of the arms' sizes, and rewards need no lattice. Where ruin is too remote to tell
    arms apart, it plays as `MarkovIndex()`.

    Args:
        tolerance: arms whose chances are within this share of the best count as equally safe, in [0, 1].
        levels: about how many budgets it solves, from ruin up to safety.
        lookahead: the most rounds that it looks ahead.
    """

    tolerance: Array = parameter(1e-6, low=0, high=1)
    levels: int = size(1024, low=16)
    lookahead: int = size(1000)
    survival: SurvivalIndices = derived()

    needs_budget = True

    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        """Risk-neutral ones, which only break ties. They can model neither a horizon nor fees by pair."""
        fees = bandit.entry_costs.max(axis=0) if bandit.has_pair_fees else bandit.switching_costs
        discount = bandit.discount if bandit.discount < 1 else np.asarray(_FOR_NO_DISCOUNT)
        plain = bandit.having(switching_costs=fees, discount=discount, horizon=None)
        return markov.bandit_indices(plain, Expectation())

    def prepare(self, env: Environment, horizon: int) -> Self:
        bandit_of(env, self)
        known = known_arms(env, horizon, name := type(self).__name__)
        # The host needs the ranks' values, under `jit` too.
        with jax.ensure_compile_time_eval() if is_staging() else contextlib.nullcontext():
            neutral = super().prepare(env, horizon)
        on_entering = np.asarray(neutral.ranks)[np.arange(env.num_arms), -1, known.start]
        queue = np.argsort(-on_entering, kind="stable")
        return neutral.having(survival=survival_indices(known, queue, self.levels, self.lookahead, name))

    def scores(self, step: Step) -> Array:
        table, slots, rounds, firsts, start, places, fees, low, unit, offset = map(jnp.asarray, self.survival)
        states, last, entered = step.observation
        slot = slots[jnp.clip(rounds - step.round, 1, len(slots)) - 1]
        paid = jnp.where(entered, fees[last, :, 1], fees[last, :, 0])
        levels = jnp.clip(jnp.rint((step.budget - offset) / unit) - paid - low, 0, table.shape[-1] - 1)
        rest_are_fresh = places >= largest(jnp.where(states == start, 0, places))
        chances = table[slot, firsts + states, rest_are_fresh.astype(jnp.int32), levels.astype(jnp.int32)]
        return jnp.where(chances >= largest(chances) * (1 - self.tolerance), super().scores(step), -1)
