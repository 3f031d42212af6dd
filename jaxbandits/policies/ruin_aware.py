"""Our own policy for gambler bandits."""

import jax.numpy as jnp
from jax import Array

from jaxbandits.policies.base import ArmStatistics, IndexPolicy, Step
from jaxbandits.validation import parameter


class RuinAware(IndexPolicy):
    """Plays the largest posterior mean plus a bonus that shrinks near ruin and near the horizon."""

    strength: Array = parameter(200.0, low=0, open_low=True)

    unpulled_first = False
    needs_budget = needs_bounded_rewards = True

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        count = arm.pulls + self.strength
        return (arm.successes + self.strength / 2) / count + jnp.sqrt(0.1 * step.log_budget / count)
