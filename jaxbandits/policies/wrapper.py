"""The base of index policies that change one thing about another."""

from typing import Any

from jax import Array

from jaxbandits.core.fields import check_depth
from jaxbandits.envs import Environment
from jaxbandits.policies.base import Policy
from jaxbandits.policies.index import ArmStatistics, IndexPolicy, is_plain
from jaxbandits.policies.step import Step


class PolicyWrapper(IndexPolicy):
    """Behaves as `policy` wherever a subclass does not say otherwise.

    Its summary is a pair: that of `policy`, and its own, from `overview`.
    """

    policy: IndexPolicy

    unpulled_first = False  # left to `policy`

    def validate(self) -> None:
        if not is_plain(self.policy):
            raise ValueError(f"{type(self).__name__} wraps an index policy, got {self.policy!r}")
        check_depth(self, "policy")
        super().validate()

    @property
    def softmax(self) -> bool:  # type: ignore[override]
        return self.policy.softmax

    @property
    def needs_means(self) -> bool:  # type: ignore[override]
        return self.policy.needs_means

    def prepare(self, env: Environment, horizon: int) -> Policy:
        super().prepare(env, horizon)
        return self.having(policy=self.policy.prepare(env, horizon))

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
