"""Policies for Markov arms whose model is known."""

import abc
from collections.abc import Sequence
from typing import Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxbandits import markov
from jaxbandits.core.fields import derived
from jaxbandits.envs import Environment
from jaxbandits.envs.markov import Markov, stack_padded
from jaxbandits.envs.wrapper import EnvironmentWrapper
from jaxbandits.markov.assessment import check_indices, index_tie
from jaxbandits.markov.exact import check_policy
from jaxbandits.markov.indices import Method
from jaxbandits.markov.tables import best_arm
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step
from jaxbandits.risk import Expectation, RiskMeasure


def _bandit_of(env: Environment, policy: Policy) -> markov.Bandit:
    while isinstance(env, EnvironmentWrapper):
        env = env.env
    if not isinstance(env, Markov):
        raise ValueError(f"{type(policy).__name__} needs Markov arms, and got {type(env).__name__}")
    return env.bandit


class _ByIndex(Policy):
    """Plays the largest index, staying on a tie."""

    scores: Array = derived()  # [K, stay or switch or first, n]
    tie: Array = derived()

    @abc.abstractmethod
    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        """The indices of each arm."""

    def prepare(self, env: Environment, horizon: int) -> Self:
        indices = self.indices_for(bandit := _bandit_of(env, self))
        check_indices(bandit, indices)
        scores = [stack_padded([each[kind] for each in indices], 0) for kind in range(3)]
        return self.having(scores=jnp.stack(scores, axis=1), tie=index_tie(indices))

    def select(self, state: tuple, step: Step) -> Array:
        states, last, entered = step.observation
        arms = jnp.arange(len(states))
        kind = jnp.where(arms == last, 0, jnp.where(entered, 1, 2))
        return best_arm(self.scores[arms, kind, states], last, self.tie)


class _ByTable(Policy):
    """Looks its arm up in a table over the joint states."""

    actions: Array = derived()

    @abc.abstractmethod
    def table_for(self, bandit: markov.Bandit) -> Array:
        """The arm to play, of shape `bandit.table_shape`."""

    def prepare(self, env: Environment, horizon: int) -> Self:
        bandit = _bandit_of(env, self)
        return self.having(actions=check_policy(bandit, self.table_for(bandit)))

    def select(self, state: tuple, step: Step) -> Array:
        states, last, entered = step.observation
        tracks_entries = self.actions.ndim > len(states) + 1
        entry_set = [(entered << jnp.arange(len(states))).sum()] if tracks_entries else []
        return self.actions[(*entry_set, last, *states)]


class FollowIndices(_ByIndex):
    """Plays the largest of the given indices, staying on a tie.

    Args:
        indices: one `markov.Indices` for each arm.
    """

    # A saved file gives each back as a plain list.
    indices: Sequence[markov.Indices] = eqx.field(converter=lambda arms: [markov.Indices(*x) for x in arms])

    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        return self.indices


class FollowTable(_ByTable):
    """Plays the arm that a policy table gives, as in `markov.evaluate`.

    Args:
        table: arm numbers, of shape `bandit.table_shape`.
    """

    table: Array

    def table_for(self, bandit: markov.Bandit) -> Array:
        return self.table


class MarkovIndex(_ByIndex):
    """Computes each arm's indices under `risk`, and plays the largest. It needs no joint table.

    Args:
        risk: the one-step measure, nested over time.
        method: "retirement", "rasi" or "rasi_nested", as in `markov.bandit_indices`.
    """

    risk: RiskMeasure = eqx.field(default_factory=Expectation)
    method: Method = eqx.field(default="retirement", static=True)

    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        return markov.bandit_indices(bandit, self.risk, self.method)


class MarkovOptimal(_ByTable):
    """Plays the exact optimum under `risk`, which `markov.solve` must be able to hold in memory.

    Args:
        risk: the one-step measure, nested over time.
    """

    risk: RiskMeasure = eqx.field(default_factory=Expectation)

    def table_for(self, bandit: markov.Bandit) -> Array:
        return markov.solve(bandit, self.risk).policy
