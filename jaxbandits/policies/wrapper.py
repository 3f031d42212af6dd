"""The base of index policies that change one thing about another."""

from typing import Any

import equinox as eqx
from jax import Array

from jaxbandits.envs import Environment
from jaxbandits.policies.base import ArmStatistics, BasePolicy, IndexPolicy, Step


class PolicyWrapper(IndexPolicy):
    """Behaves as `policy` wherever a subclass does not say otherwise.

    Its summary is a pair: that of `policy`, and its own, from `overview`.
    """

    policy: IndexPolicy

    unpulled_first = False  # left to `policy`

    def validate(self) -> None:
        if not isinstance(self.policy, IndexPolicy):
            raise ValueError(f"{type(self).__name__} wraps an index policy, got {self.policy!r}")
        super().validate()

    @property
    def softmax(self) -> bool:  # type: ignore[override]
        return self.policy.softmax

    def prepare(self, env: Environment, horizon: int) -> BasePolicy:
        super().prepare(env, horizon)
        return eqx.tree_at(lambda wrapper: wrapper.policy, self, self.policy.prepare(env, horizon))

    def overview(self, arms: ArmStatistics, step: Step) -> Any:
        return ()

    def summarize(self, arms: ArmStatistics, step: Step) -> Any:
        return self.policy.summarize(arms, step), self.overview(arms, step)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        return self.policy.index(arm, _inner(step))

    def exploration(self, step: Step) -> Array | None:
        return self.policy.exploration(_inner(step))

    def init_extra(self) -> Any:
        return self.policy.init_extra()

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        return self.policy.update_extra(arm, reward, _inner(step))

    def init_memory(self) -> Any:
        return self.policy.init_memory()

    def update_memory(self, arm: ArmStatistics, reward: Array, step: Step) -> Any:
        return self.policy.update_memory(arm, reward, _inner(step))


def _inner(step: Step) -> Step:
    return step._replace(summary=step.summary[0])
