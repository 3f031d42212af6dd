"""Policies for Markov arms whose model is known."""

import abc
from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jaxbandits import markov
from jaxbandits.envs import Environment
from jaxbandits.envs.markov import Markov, stack_padded
from jaxbandits.envs.wrapper import EnvironmentWrapper
from jaxbandits.markov.assessment import check_indices, index_tie
from jaxbandits.markov.exact import check_policy
from jaxbandits.markov.indices import Method
from jaxbandits.markov.tables import best_arm
from jaxbandits.policies.base import Policy, Recipe, Step
from jaxbandits.risk import Expectation, RiskMeasure


class _ByIndex(Policy):
    tables: Array  # [K, stay or switch or first, n]
    tie: Array

    def select(self, state: tuple, step: Step) -> Array:
        states, last, entered = step.observation
        arms = jnp.arange(len(states))
        kind = jnp.where(arms == last, 0, jnp.where(entered, 1, 2))
        return best_arm(self.tables[arms, kind, states], last, self.tie)


class _ByTable(Policy):
    table: Array
    tracks_entries: bool = eqx.field(static=True)

    def select(self, state: tuple, step: Step) -> Array:
        states, last, entered = step.observation
        entry_set = [(entered << jnp.arange(len(states))).sum()] if self.tracks_entries else []
        return self.table[(*entry_set, last, *states)]


class _ForMarkovArms(Recipe):
    def prepare(self, env: Environment, horizon: int) -> Policy:
        while isinstance(env, EnvironmentWrapper):
            env = env.env
        if not isinstance(env, Markov):
            raise ValueError(f"{type(self).__name__} needs Markov arms, and got {type(env).__name__}")
        return self.for_bandit(env.bandit)

    @abc.abstractmethod
    def for_bandit(self, bandit: markov.Bandit) -> Policy: ...


class FollowIndices(_ForMarkovArms):
    """Plays the largest of the given indices, one `markov.Indices` for each arm, staying on a tie."""

    indices: Sequence[markov.Indices]

    def for_bandit(self, bandit: markov.Bandit) -> Policy:
        check_indices(bandit, self.indices)
        tables = [stack_padded([each[kind] for each in self.indices], 0) for kind in range(3)]
        return _ByIndex(jnp.stack(tables, axis=1), index_tie(self.indices))


class FollowTable(_ForMarkovArms):
    """Plays the arm that a policy table gives, as in `markov.evaluate`."""

    table: Array

    def for_bandit(self, bandit: markov.Bandit) -> Policy:
        return _ByTable(check_policy(bandit, self.table), bandit.setup_costs is not None)


class MarkovIndex(_ForMarkovArms):
    """Computes each arm's indices under `risk`, and plays the largest. It needs no joint table."""

    risk: RiskMeasure = eqx.field(default_factory=Expectation)
    method: Method = eqx.field(default="retirement", static=True)

    def for_bandit(self, bandit: markov.Bandit) -> Policy:
        return FollowIndices(markov.bandit_indices(bandit, self.risk, self.method)).for_bandit(bandit)


class MarkovOptimal(_ForMarkovArms):
    """Plays the exact optimum under `risk`."""

    risk: RiskMeasure = eqx.field(default_factory=Expectation)

    def for_bandit(self, bandit: markov.Bandit) -> Policy:
        return FollowTable(markov.solve(bandit, self.risk).policy).for_bandit(bandit)
