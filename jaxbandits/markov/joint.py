"""The Bellman operator of a whole bandit. It touches one arm's matrix at a time, never a joint one.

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
from jaxbandits.markov.retirement import delay_factor
from jaxbandits.risk import Expectation, RiskMeasure
from jaxbandits.risk.base import along_first_axis
from jaxbandits.runtime.backend import Keep

Tables = Sequence[Array]


class Joint(NamedTuple):
    """A bandit under a risk measure. Its methods are kernels: every field has a last axis of instances."""

    chains: tuple[Chain, ...]
    fees: Array  # [K, entry sets], for entering
    waits: Array  # [K], the discount over the delay
    leaving: Array  # [K]

    @classmethod
    def of(cls, bandit: Bandit, risk: RiskMeasure) -> "Joint":
        fees = bandit.switching_costs[:, None]
        if bandit.setup_costs is not None:
            entered = np.arange(bandit.entry_sets) >> np.arange(len(bandit.arms))[:, None] & 1
            fees = jnp.where(entered, fees, bandit.setup_costs[:, None])
        chains = tuple(Chain.of(arm, bandit.discount, risk) for arm in bandit.arms)
        joint = cls(chains, fees, delay_factor(bandit.discount, bandit.delays), bandit.leaving_costs)
        return in_dtype(joint, chains[0].costs.dtype)

    def around(self, arm: int) -> tuple[int, int, int]:
        """A table's shape, less its last axis, with the arm's state in the middle."""
        sizes = [len(chain.costs) for chain in self.chains]
        return self.fees.shape[1] * math.prod(sizes[:arm]), sizes[arm], math.prod(sizes[arm + 1 :])

    def as_table(self, arm: int, values: Array) -> Array:
        """Values that depend only on one arm's state."""
        spread = jnp.broadcast_to(values[None, :, None], (*self.around(arm), values.shape[-1]))
        return spread.reshape(self.fees.shape[1], -1, values.shape[-1])

    def play(self, arm: int, values: Array, keep: Keep = lambda compute, like: compute()) -> Array:
        """Q: the risk of one move of `arm`, followed by `values`."""
        chain, batch = self.chains[arm], values.shape[-1]
        following = chain.discount[None, None, None] * values.reshape(*self.around(arm), batch)

        def move() -> Array:
            if type(chain.risk) is Expectation and len(chain.costs) > 8:
                # A mean is linear, so for a large arm it is a matrix product.
                mean = jnp.einsum("yxi,ayzi->axzi", chain.transitions, following, precision="highest")
                return mean + (chain.transitions * chain.costs).sum(axis=0)[None, :, None]
            outcomes = chain.costs[:, None, :, None] + jnp.moveaxis(following, 1, 0)[:, :, None]
            return along_first_axis(chain.risk, outcomes, chain.transitions[:, None, :, None])

        return keep(move, following).reshape(values.shape)

    def options(self, q: Tables, last: int) -> list[Array]:
        """The value of playing each arm after `last`, which is K before the first play."""
        leaving = self.leaving[last][None] if last < len(q) else 0
        options = [
            table
            if arm == last
            else (self.fees[arm] + leaving)[:, None] + self.waits[arm][None, None] * table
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
