"""The two kinds of policy, run for a block of B episodes on K arms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbandits.engine.batching import over_episodes, same_types, strong_types
from jaxbandits.envs import Environment
from jaxbandits.numerics.choice import choose, largest, padded
from jaxbandits.numerics.folds import peak, total
from jaxbandits.numerics.random import BELOW_ONE
from jaxbandits.numerics.total import Total
from jaxbandits.policies import ArmStatistics, BasePolicy, IndexPolicy, Policy, Step
from jaxbandits.policies.base import Oracle
from jaxbandits.runtime.backend import Keep


class GeneralPlayer(NamedTuple):
    policy: Policy
    env: Environment

    def init(self, step: Step, means: Array | None) -> Any:
        if not isinstance(self.policy, Oracle):
            return strong_types(over_episodes(lambda step: self.policy.init(step), step))
        if means is None:
            raise ValueError(f"ranking arms needs their means, and {type(self.env).__name__} gives none")
        return strong_types(over_episodes(self.policy.choose, means))

    def propose(self, state: Any, pulls: Array, step: Step, keep: Keep) -> Array:
        def one_episode(state: Any, step: Step) -> Array:
            arm = jnp.asarray(self.policy.select(state, step))
            if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
                name = type(self.policy).__name__
                raise ValueError(f"{name}.select must return one integer, got {arm.dtype}{list(arm.shape)}")
            return arm.astype(jnp.int32)

        return over_episodes(one_episode, state, step)

    def select(self, proposal: Array, uniform: Array, keep: Keep) -> Array:
        return proposal

    def update(self, state: Any, pulls: Array, arm: Array, pulled: Array, reward: Array, step: Step) -> Any:
        new = over_episodes(self.policy.update, state, arm, reward.astype(jnp.float32), step)
        return same_types(new, state)


class Records(NamedTuple):
    """An index policy's state. What it keeps for each arm has shape [K, ..., B]."""

    successes: Total
    extra: Any
    memory: Any  # [..., B]


class Proposal(NamedTuple):
    scores: Array  # [K, B]
    exploration: Array | None  # [B]


class IndexPlayer(NamedTuple):
    policy: IndexPolicy
    env: Environment

    def init(self, step: Step, means: Array | None) -> Records:
        def for_episodes(leaf: Array) -> Array:
            return jnp.broadcast_to(leaf[..., None], (*leaf.shape, len(step.budget)))

        def for_arms(leaf: Array) -> Array:
            return for_episodes(jnp.broadcast_to(leaf, (self.env.num_arms, *leaf.shape)))

        return Records(
            Total.starting_at(for_arms(jnp.zeros((), jnp.int32 if self.env.binary else jnp.float32))),
            jax.tree.map(for_arms, strong_types(self.policy.init_extra())),
            jax.tree.map(for_episodes, strong_types(self.policy.init_memory())),
        )

    def _informed(self, records: Records, arms: ArmStatistics, step: Step) -> Step:
        step = step._replace(memory=records.memory)
        summary = over_episodes(lambda arms, step: self.policy.summarize(_numbered(arms), step), arms, step)
        return step._replace(summary=summary)

    def propose(self, records: Records, pulls: Array, step: Step, keep: Keep) -> Proposal:
        def one_arm(arm: ArmStatistics, step: Step) -> Array:
            return self.policy.index(arm, step._replace(random=step.random.child(arm.position)))

        arms = _statistics(records, pulls)
        step = self._informed(records, arms, step)
        if jax.tree.leaves(summary := step.summary):
            # Stored, or it would be worked out again for every arm.
            step = step._replace(summary=keep(lambda: self._informed(records, arms, step).summary, summary))
        return Proposal(_over_arms(one_arm, arms, step), over_episodes(self.policy.exploration, step))

    def _weights(self, scores: Array, best: Array) -> Array:
        """Each arm's relative chance. Infinite scores share it among themselves."""
        tied = (scores == best[None]).astype(jnp.float32)
        if not self.policy.softmax:
            return tied
        return jnp.where(
            jnp.isinf(best)[None], tied, jnp.exp(jnp.where(jnp.isinf(best)[None], 0, scores - best[None]))
        )

    def log_probability(self, proposal: Proposal, arm: Array, keep: Keep) -> Array:
        """The log of the chance that `select` gives `arm`."""
        scores, epsilon = proposal
        scores = keep(lambda: scores, scores)
        weights = keep(lambda: self._weights(scores, peak(lax.stop_gradient(scores))), scores)
        chance = _of_arm(weights, jnp.arange(len(scores))[:, None] == arm[None]) / total(weights)
        return jnp.log(chance if epsilon is None else epsilon / len(scores) + (1 - epsilon) * chance)

    def select(self, proposal: Proposal, uniform: Array, keep: Keep) -> Array:
        scores, epsilon = proposal
        rows = padded(scores, keep)
        best = largest(rows, keep)

        def greedy(uniform: Array) -> Array:
            if self.policy.softmax:
                weights = keep(lambda: self._weights(scores, best), scores)
                return choose(weights, lambda weight: jnp.maximum(weight, 0), uniform, keep)
            return choose(rows, lambda score: (score == best).astype(jnp.int32), uniform, keep)

        if epsilon is None:
            return greedy(uniform)
        # The draw that decides whether to explore leaves a fresh uniform in either case.
        explore = uniform < epsilon
        rest = jnp.where(explore, uniform, uniform - epsilon) / jnp.where(explore, epsilon, 1 - epsilon)
        rest = jnp.minimum(rest.astype(jnp.float32), BELOW_ONE)
        return jnp.where(explore, (rest * len(scores)).astype(jnp.int32), greedy(rest))

    def update(
        self, records: Records, pulls: Array, arm: Array, pulled: Array, reward: Array, step: Step
    ) -> Records:
        arms, seen = _statistics(records, pulls), reward.astype(jnp.float32)
        step = self._informed(records, arms, step)
        extra = same_types(_over_arms(self.policy.update_extra, arms, seen, step), records.extra)
        extra = jax.tree.map(lambda new, old: jnp.where(_like(pulled, old), new, old), extra, records.extra)
        record = jax.tree.map(lambda leaf: _of_arm(leaf, pulled), arms)._replace(position=arm)
        memory = same_types(over_episodes(self.policy.update_memory, record, seen, step), records.memory)
        return Records(records.successes.add(reward[None], where=pulled), extra, memory)


def player_for(policy: BasePolicy, env: Environment) -> GeneralPlayer | IndexPlayer:
    if isinstance(policy, IndexPolicy):
        return IndexPlayer(policy, env)
    assert isinstance(policy, Policy)
    return GeneralPlayer(policy, env)


def _statistics(records: Records, pulls: Array) -> ArmStatistics:
    """Shape [K, B], with `position` still to be filled in."""
    successes = records.successes.value
    counts = (x.astype(jnp.float32) for x in (pulls, successes, pulls - successes))
    return ArmStatistics(*counts, position=None, extra=records.extra)  # type: ignore[arg-type,misc]


def _like(pulled: Array, leaf: Array) -> Array:
    return jnp.expand_dims(pulled, range(1, leaf.ndim - 1))


def _of_arm(leaf: Array, pulled: Array) -> Array:
    return total(jnp.where(_like(pulled, leaf), leaf, jnp.zeros((), leaf.dtype)))


def _numbered(arms: ArmStatistics) -> ArmStatistics:
    return arms._replace(position=jnp.arange(len(arms.pulls), dtype=jnp.int32))


def _over_arms(function: Callable[..., Any], arms: ArmStatistics, *shared: Any) -> Any:
    """Arms outside, episodes inside: this nesting keeps the episodes on the last, vectorised axis."""

    def one_arm(arm: ArmStatistics) -> Any:
        return over_episodes(
            lambda record, *shared: function(record._replace(position=arm.position), *shared),
            arm._replace(position=None),  # type: ignore[arg-type]
            *shared,
        )

    return jax.vmap(one_arm)(_numbered(arms))
