"""Policies for Markov arms whose model is known."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits import markov
from jaxbandits.core.fields import derived
from jaxbandits.envs import Environment
from jaxbandits.envs.markov import Markov
from jaxbandits.envs.wrapper import EnvironmentWrapper
from jaxbandits.markov.assessment import check_indices, index_ranks
from jaxbandits.markov.exact import check_policy
from jaxbandits.markov.indices import Method
from jaxbandits.markov.lookahead import Plan, choose, make_plan
from jaxbandits.markov.tables import best_arm
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step
from jaxbandits.risk import Expectation, RiskMeasure


def bandit_of(env: Environment, policy: Policy) -> markov.Bandit:
    while isinstance(env, EnvironmentWrapper):
        env = env.env
    if not isinstance(env, Markov):
        raise ValueError(f"{type(policy).__name__} needs Markov arms, and got {type(env).__name__}")
    return env.bandit


def _as_indices(arms: Any) -> Any:
    """A saved file holds each arm's indices as a plain list."""
    return None if arms is None else [markov.Indices(*each) for each in arms]


class ByIndex(Policy):
    """Plays the largest index, staying on a tie."""

    _: dataclasses.KW_ONLY
    ranks: Array = derived()  # [K, stay or switch or first, n]

    @abc.abstractmethod
    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        """The indices of each arm."""

    def prepare(self, env: Environment, horizon: int) -> Self:
        indices = self.indices_for(bandit := bandit_of(env, self))
        check_indices(bandit, indices)
        return self.having(ranks=index_ranks(list(indices)))

    def scores(self, step: Step) -> Array:
        """[K]: the rank of each arm's index."""
        states, last, entered = step.observation
        arms = jnp.arange(len(states))
        kind = jnp.where(arms == last, 0, jnp.where(entered, 1, 2))
        return jnp.asarray(self.ranks)[arms, kind, states]

    def select(self, state: tuple, step: Step) -> Array:
        return best_arm(self.scores(step), step.observation.last, 0)


class _ByTable(Policy):
    """Looks its arm up in a table over the joint states."""

    _: dataclasses.KW_ONLY
    actions: Array = derived()  # [rounds, entry sets, last, *states]

    @abc.abstractmethod
    def table_for(self, bandit: markov.Bandit) -> Array:
        """The arm to play, of shape `bandit.table_shape`."""

    def prepare(self, env: Environment, horizon: int) -> Self:
        bandit = bandit_of(env, self)
        shape = bandit.horizon or 1, bandit.entry_sets, len(bandit.arms) + 1, *bandit.sizes
        return self.having(actions=check_policy(bandit, self.table_for(bandit)).reshape(shape))

    def select(self, state: tuple, step: Step) -> Array:
        states, last, _ = step.observation
        rounds, sets = self.actions.shape[:2]
        entry_set = step.observation.entry_set if sets > 1 else 0
        return self.actions[(jnp.minimum(step.round, rounds - 1), entry_set, last, *states)]


class FollowIndices(ByIndex):
    """Plays the largest of the given indices, staying on a tie.

    Args:
        indices: one `markov.Indices` for each arm.
    """

    indices: Sequence[markov.Indices] = eqx.field(converter=_as_indices)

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


class MarkovIndex(ByIndex):
    """Computes each arm's indices under `risk`, and plays the largest. It needs no joint table.

    Args:
        risk: the one-step measure, nested over time.
        method: "retirement", "rasi" or "rasi_nested", as in `markov.bandit_indices`.
    """

    risk: RiskMeasure = eqx.field(default_factory=Expectation)
    method: Method = eqx.field(default="retirement", static=True)

    def indices_for(self, bandit: markov.Bandit) -> Sequence[markov.Indices]:
        return markov.bandit_indices(bandit, self.risk, self.method)


class MarkovLookahead(Policy):
    """Follows the retirement indices, but looks ahead before a doubtful switch: the policy to use under fees.

    It plays as `markov.lookahead_policy` does, but needs no joint table.

    Args:
        risk: the one-step measure, nested over time.
        indices: the bandit's retirement indices under `risk`, if they are already known.
    """

    risk: RiskMeasure = eqx.field(default_factory=Expectation)
    indices: Sequence[markov.Indices] | None = eqx.field(default=None, converter=_as_indices)
    plan: Plan = derived()

    def prepare(self, env: Environment, horizon: int) -> Self:
        return self.having(plan=make_plan(bandit_of(env, self), self.risk, self.indices))

    def select(self, state: tuple, step: Step) -> Array:
        return choose(jax.tree.map(jnp.asarray, self.plan), *step.observation)


class MarkovOptimal(_ByTable):
    """Plays the exact optimum under `risk`, which `markov.solve` must be able to hold in memory.

    Args:
        risk: the one-step measure, nested over time.
    """

    risk: RiskMeasure = eqx.field(default_factory=Expectation)

    def table_for(self, bandit: markov.Bandit) -> Array:
        return markov.solve(bandit, self.risk).policy
