"""The two kinds of policy, run for a block of B episodes on K arms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.engine.batching import over_episodes, same_types, strong_types
from jaxbandits.envs import Environment
from jaxbandits.numerics.choice import choose, largest, padded
from jaxbandits.numerics.fusion import Keep
from jaxbandits.numerics.random import BELOW_ONE
from jaxbandits.numerics.total import Total
from jaxbandits.policies import ArmStatistics, BasePolicy, IndexPolicy, Policy, Step
from jaxbandits.policies.base import Oracle


class GeneralPlayer(NamedTuple):
    policy: Policy
    env: Environment

    def init(self, step: Step, means: Array | None) -> Any:
        if not isinstance(self.policy, Oracle):
            return strong_types(over_episodes(lambda step: self.policy.init(step), step))
        if means is None:
            raise ValueError(f"ranking arms needs their means, and {type(self.env).__name__} gives none")
        return strong_types(over_episodes(self.policy.choose, means))

    def propose(self, state: Any, pulls: Array, step: Step) -> Array:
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
    """An index policy's state; each array has shape [K, ..., B]."""

    successes: Total
    extra: Any


class Proposal(NamedTuple):
    scores: Array  # [K, B]
    exploration: Array | None  # [B]


class IndexPlayer(NamedTuple):
    policy: IndexPolicy
    env: Environment

    def init(self, step: Step, means: Array | None) -> Records:
        def spread(leaf: Array) -> Array:
            return jnp.broadcast_to(leaf[..., None], (self.env.num_arms, *leaf.shape, len(step.budget)))

        successes = spread(jnp.zeros((), jnp.int32 if self.env.binary else jnp.float32))
        return Records(
            Total.starting_at(successes), jax.tree.map(spread, strong_types(self.policy.init_extra()))
        )

    def propose(self, records: Records, pulls: Array, step: Step) -> Proposal:
        policy, arms = self.policy, _statistics(records, pulls)
        summary = over_episodes(lambda arms, step: policy.summarize(_numbered(arms), step), arms, step)

        def one_arm(arm: ArmStatistics, step: Step) -> Array:
            unpulled = arm.pulls == 0
            if policy.unpulled_first:
                arm = arm._replace(pulls=jnp.maximum(arm.pulls, 1))
            step = step._replace(random=step.random.child(arm.position))
            score = jnp.asarray(policy.score(arm, step), jnp.float32)
            if score.shape:
                raise ValueError(
                    f"{type(policy).__name__}.score must return a scalar, got shape {score.shape}"
                )
            return jnp.where(unpulled, jnp.inf, score) if policy.unpulled_first else score

        scores = _over_arms(one_arm, arms, step._replace(summary=summary))
        return Proposal(scores, over_episodes(policy.exploration, step))

    def select(self, proposal: Proposal, uniform: Array, keep: Keep) -> Array:
        scores, epsilon = proposal
        rows = padded(scores, keep)
        best = largest(rows, keep)

        def greedy(uniform: Array) -> Array:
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
        extra = _over_arms(self.policy.update_extra, _statistics(records, pulls), reward.astype(jnp.float32))

        def where_pulled(new: Array, old: Array) -> Array:
            return jnp.where(jnp.expand_dims(pulled, range(1, old.ndim - 1)), new, old)

        extra = jax.tree.map(where_pulled, same_types(extra, records.extra), records.extra)
        return Records(records.successes.add(reward[None], where=pulled), extra)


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


def _numbered(arms: ArmStatistics) -> ArmStatistics:
    return arms._replace(position=jnp.arange(len(arms.pulls), dtype=jnp.int32))


def _over_arms(function: Callable[..., Any], arms: ArmStatistics, shared: Any) -> Any:
    """Arms outside, episodes inside: this nesting keeps the episodes on the last, vectorised axis."""

    def one_arm(arm: ArmStatistics) -> Any:
        return over_episodes(
            lambda record, shared: function(record._replace(position=arm.position), shared),
            arm._replace(position=None),  # type: ignore[arg-type]
            shared,
        )

    return jax.vmap(one_arm)(_numbered(arms))
