"""The Bellman operator of a whole bandit. It touches one arm's moves at a time, never a joint matrix.

A table here has shape [entry sets, joint states, instances], and there is one for each arm.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.markov.chains import Chain
from jaxbandits.markov.model import Bandit, in_dtype
from jaxbandits.markov.stopping import delay_factor
from jaxbandits.risk import RiskMeasure
from jaxbandits.runtime.backend import Keep, fused

Tables = Sequence[Array]
Weights = list[list[Array]]  # for each arm and group of its moves, a distribution for every joint state


class Joint(NamedTuple):
    """A bandit under a risk measure. Its methods are kernels: every field has a last axis of instances."""

    chains: tuple[Chain, ...]
    fees: Array  # [K + 1, K, entry sets], for leaving the arm last played and entering another
    waits: Array  # [K], the discount over the delay

    @classmethod
    def of(cls, bandit: Bandit, risk: RiskMeasure) -> "Joint":
        fees = bandit.entry_costs[:, :, None]
        if bandit.setup_costs is not None:
            entered = np.arange(bandit.entry_sets) >> np.arange(len(bandit.arms))[:, None] & 1
            fees = jnp.where(entered[None], fees, bandit.setup_costs[None, :, None])
        fees = fees + jnp.append(bandit.leaving_costs, 0)[:, None, None]
        chains = tuple(Chain.of(arm, bandit.discount, risk) for arm in bandit.arms)
        joint = cls(chains, fees, delay_factor(chains[0].discount, bandit.delays))
        return in_dtype(joint, chains[0].discount.dtype)

    def around(self, arm: int, table: Array) -> Array:
        """`table` with the arm's state on an axis of its own, the second of four."""
        after = math.prod(chain.size for chain in self.chains[arm + 1 :])
        return table.reshape(-1, self.chains[arm].size, after, table.shape[-1])

    def as_table(self, arm: int, values: Array) -> Array:
        """Values that depend only on one arm's state."""
        shape = self.fees.shape[2], math.prod(chain.size for chain in self.chains), values.shape[-1]
        return (self.around(arm, jnp.zeros(shape, values.dtype)) + values[None, :, None]).reshape(shape)

    def play(self, arm: int, values: Array, keep: Keep = fused) -> Array:
        """Q: the risk of one move of `arm`, followed by `values`."""
        chain = self.chains[arm]
        following = chain.discount[None, None, None] * self.around(arm, values)  # once, not for each move
        move = lambda: chain._replace(discount=jnp.ones_like(chain.discount)).backup(following, 1)  # noqa: E731
        return keep(move, following).reshape(values.shape)

    def options(self, q: Tables, last: int) -> list[Array]:
        """The value of playing each arm after `last`, which is K before the first play."""
        options = [
            table if arm == last else self.fees[last, arm][:, None] + self.waits[arm][None, None] * table
            for arm, table in enumerate(q)
        ]
        return [self._having_entered(last, option) for option in options]

    def _having_entered(self, arm: int, table: Array) -> Array:
        """`table`, where each set without `arm` takes the entry of the same set with it."""
        return (
            table if len(table) == 1 or arm == len(self.chains) else table[np.arange(len(table)) | 1 << arm]
        )

    def decide(self, q: Tables, last: int, policy: Array | None) -> Array:
        """V: the best option, or the one that `policy[last]` takes."""
        options = self.options(q, last)
        if policy is None:
            return functools.reduce(lambda a, b: jnp.where(a <= b, a, b), options)
        arms, chosen = self._having_entered(last, policy[last]), options[0]
        for arm in range(1, len(q)):
            chosen = jnp.where(arms == arm, options[arm], chosen)
        return chosen

    def sweep(self, q: Tables, policy: Array | None, keep: Keep) -> list[Array]:
        """Update each arm's Q in turn, using those already updated."""
        q = list(q)
        for arm in range(len(q)):
            q[arm] = self.play(arm, self.decide(q, arm, policy), keep)
        return q

    def weigh(self, q: Tables, policy: Array | None) -> tuple[list[Array], Weights]:
        """`sweep`, and the worst-case distributions that it met."""
        q, weights = list(q), []
        for arm, chain in enumerate(self.chains):
            backed_up, each = chain.weigh(self.around(arm, self.decide(q, arm, policy)), 1)
            q[arm] = backed_up.reshape(q[arm].shape)
            weights.append(each)
        return q, weights

    def sweep_under(self, weights: Weights, q: Tables, policy: Array | None) -> list[Array]:
        """`sweep`, with means under fixed distributions in place of risks."""
        q = list(q)
        for arm, chain in enumerate(self.chains):
            following = self.around(arm, self.decide(q, arm, policy))
            q[arm] = chain.backup_under(weights[arm], following, 1).reshape(q[arm].shape)
        return q
