"""Any policy, hearing of its rewards late."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.fields import check_depth, parameter, size
from jaxbandits.core.guards import first_state, method_name, next_state
from jaxbandits.core.ranges import MAX_COUNT
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.policies.step import Step


def _where(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


class _Late(Policy):
    """Its state starts with the one that `policy` acts on. `policy` is told only of rounds it has heard."""

    policy: Policy

    def validate(self) -> None:
        if not isinstance(self.policy, Policy):
            raise ValueError(f"{type(self).__name__} wraps a policy, got {self.policy!r}")
        check_depth(self, "policy")
        super().validate()

    @property
    def needs_means(self) -> bool:  # type: ignore[override]
        return self.policy.needs_means

    def prepare(self, env: Environment, horizon: int) -> Policy:
        return self.having(policy=self.policy.prepare(env, horizon))

    @abc.abstractmethod
    def _heard(self, step: Step) -> Step: ...

    def _learn(self, state: Any, arm: Array, reward: Array, step: Step) -> Any:
        return next_state(
            method_name(self.policy, "update"), self.policy.update(state, arm, reward, step), state
        )

    def select(self, state: Any, step: Step) -> Array:
        return self.policy.select(state[0], self._heard(step))

    def chances(self, state: Any, step: Step) -> Array | None:
        return self.policy.chances(state[0], self._heard(step))


class Delayed(_Late):
    """Follows `policy`, which learns each reward `delay` rounds late. The budget is paid at once.

    Args:
        policy: any policy. It learns a reward as if it had just been paid, with the observation of its pull.
        delay: rounds, 0 or more. Each value is compiled anew.
    """

    delay: int = size(low=0)

    def _heard(self, step: Step) -> Step:
        return step._replace(round=jnp.maximum(step.round - self.delay, 0))

    def init(self, step: Step) -> Any:
        pull = first_state((0, 0.0, step.observation))
        return self.policy.init(step), jax.tree.map(lambda x: jnp.stack([x]).repeat(self.delay + 1, 0), pull)

    def update(self, state: Any, arm: Array, reward: Array, step: Step) -> Any:
        known, waiting = state
        now, due = step.round % (self.delay + 1), (step.round + 1) % (self.delay + 1)
        waiting = jax.tree.map(
            lambda ring, x: ring.at[now].set(x), waiting, first_state((arm, reward, step.observation))
        )
        arm, reward, observation = jax.tree.map(lambda ring: ring[due], waiting)
        learnt = self._learn(known, arm, reward, self._heard(step)._replace(observation=observation))
        return _where(step.round >= self.delay, learnt, known), waiting


class Batched(_Late):
    """Follows `policy`, which learns the rewards of `batch` rounds together, when the last of them is over.

    Args:
        policy: any policy. It learns each reward as if it had just been paid.
        batch: rounds, 1 or more.
    """

    batch: Array = parameter(low=1, high=MAX_COUNT, whole=True)

    def _heard(self, step: Step) -> Step:
        return step._replace(round=step.round - step.round % self.batch)

    def init(self, step: Step) -> Any:
        return (self.policy.init(step),) * 2

    def update(self, state: Any, arm: Array, reward: Array, step: Step) -> Any:
        learnt = self._learn(state[1], arm, reward, step)
        return _where((step.round + 1) % self.batch == 0, learnt, state[0]), learnt
