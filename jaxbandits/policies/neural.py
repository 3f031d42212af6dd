"""A small neural network as an index, to be tuned."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import parameter
from jaxbandits.core.ranges import check_count
from jaxbandits.numerics.folds import peak, total
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step
from jaxbandits.policies.wrapper import PolicyWrapper

_FEATURES = 8


class Neural(PolicyWrapper):
    """Adds network(features) / sqrt(n + 16) to the index of `policy`. Until it is tuned, it adds 0.

    One hidden layer sees the arm's pulls and its standing against break-even and against the most pulled
    arm's count, with the budget, the round and the rounds left.

    Args:
        policy: an index policy.
        hidden: the number of hidden units, which take 9 weights each.
        seed: for the first layer's starting weights.
        inner_weights, outer_weights: [8, hidden] and [hidden], in place of the starting weights.
    """

    inner_weights: Array = parameter(ndim=(2,))
    outer_weights: Array = parameter(ndim=(1,))

    def __init__(
        self,
        policy: IndexPolicy,
        hidden: int = 24,
        seed: int = 0,
        *,
        inner_weights: Any = None,
        outer_weights: Any = None,
    ) -> None:
        shape = _FEATURES, check_count("hidden", hidden, high=4096)
        drawn: Any = np.random.default_rng(check_count("seed", seed, low=0)).normal(0, 0.5, shape)
        self.policy = policy
        self.inner_weights = drawn if inner_weights is None else inner_weights
        self.outer_weights = 0 * drawn[0] if outer_weights is None else outer_weights

    def validate(self) -> None:
        super().validate()
        if self.inner_weights.shape != (_FEATURES, *self.outer_weights.shape):
            shapes = self.inner_weights.shape, self.outer_weights.shape
            raise ValueError(f"the weights must have shapes [{_FEATURES}, hidden] and [hidden], got {shapes}")

    def overview(self, arms: ArmStatistics, step: Step) -> tuple[Array, Array]:
        """The features that all arms share, already through the first layer; and the most pulls."""
        best = peak(_standing(arms, step))
        time = jnp.log1p(step.t) / 3 - 1, jnp.log(step.horizon - step.t) / 3 - 2
        shared: tuple[Any, ...] = 1.0, step.log_budget / 1.5 - 2, *time, best
        return sum(row * x for row, x in zip(self.inner_weights[3:], shared, strict=True)), peak(arms.pulls)  # type: ignore[return-value]

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        shared, most = step.summary[1]
        own = jnp.log1p(arm.pulls) / 2 - 1.5, _standing(arm, step), (arm.pulls + 1) / (most + 1) * 2 - 1
        hidden = shared + sum(row * x for row, x in zip(self.inner_weights[:3], own, strict=True))
        output = total(self.outer_weights * jax.nn.hard_tanh(hidden)) / len(self.outer_weights) ** 0.5
        return super().score(arm, step) + step.terms.scale * output / jnp.sqrt(arm.pulls + 16)


def _standing(arm: ArmStatistics, step: Step) -> Array:
    """Standard errors above break-even, squashed into (-3, 3)."""
    z = 2 * (arm.successes - step.terms.break_even * arm.pulls) / step.terms.scale / jnp.sqrt(arm.pulls + 4)
    return 3 * z / (2 + jnp.abs(z))
