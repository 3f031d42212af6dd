"""Index policies as tables, and how far a policy falls short of the optimum."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.markov.batching import as_batch_of_one
from jaxbandits.markov.entry import solver
from jaxbandits.markov.exact import Solution, check_problem, evaluate, solve
from jaxbandits.markov.fixed_points import epsilon
from jaxbandits.markov.indices import Indices
from jaxbandits.markov.joint import Joint
from jaxbandits.markov.model import Bandit
from jaxbandits.markov.tables import best_arm, from_public, to_public
from jaxbandits.risk import Expectation, RiskMeasure


class Assessment(NamedTuple):
    """A policy against the optimum, over the states that can occur."""

    gap: Array  #: the largest (V - V*) / |V*|; infinite where V* is 0 and V is not
    absolute_gap: Array  #: the largest V - V*
    agreement: Array  #: the share of states in which its action is optimal; a tie counts
    converged: Array


def check_indices(bandit: Bandit, indices: Sequence[Indices]) -> None:
    sizes = tuple(len(each.stay) for each in indices)
    if sizes != bandit.sizes:
        raise ValueError(f"indices must cover arms of {bandit.sizes} states, got {sizes}")


def index_tie(indices: Sequence[Indices]) -> Array:
    """Indices this close differ only by rounding."""
    largest = jnp.abs(jnp.concatenate([each.stay for each in indices])).max()
    return 16 * epsilon(largest) * largest


def index_policy(bandit: Bandit, indices: Sequence[Indices]) -> Array:
    """The table that plays the largest index, staying on a tie (the talk's Definition 5)."""
    check_indices(bandit, indices)
    check_problem(bandit, Expectation())
    return _index_policy(bandit, list(indices))


@solver()
def _index_policy(bandit: Bandit, indices: list[Indices]) -> Array:
    last = jnp.arange(len(indices) + 1)[:, None, None]
    entered = jnp.arange(bandit.entry_sets)[None, :, None]
    scores = []
    for arm, (stay, switch, first, _) in enumerate(indices):
        state = jnp.arange(bandit.joint_states) // int(np.prod(bandit.sizes[arm + 1 :])) % len(stay)
        entering = jnp.where(entered >> arm & 1, switch[None, None, state], first[None, None, state])
        scores.append(jnp.where(last == arm, stay[None, None, state], entering))
    return to_public(bandit, best_arm(jnp.stack(scores), last, index_tie(indices)))


def assess(
    bandit: Bandit, risk: RiskMeasure, policy: ArrayLike, optimum: Solution | None = None
) -> Assessment:
    """Gap and agreement of a policy table. Pass `optimum`, from `solve`, to share it between policies."""
    return _assess(
        bandit, risk, evaluate(bandit, risk, policy), solve(bandit, risk) if optimum is None else optimum
    )


@solver()
def _assess(bandit: Bandit, risk: RiskMeasure, ours: Solution, optimum: Solution) -> Assessment:
    @as_batch_of_one
    def one_step(joint: Joint, q: Array, actions: Array) -> Array:
        return jnp.stack([joint.decide(list(q), last, actions) for last in range(len(q) + 1)])

    best, value = from_public(bandit, optimum.value), from_public(bandit, ours.value)
    possible = _possible(bandit)
    optimal = (
        one_step(Joint.of(bandit, risk), optimum.q, from_public(bandit, ours.policy))
        <= best + 2 * optimum.error
    )
    short = possible & (value - best > ours.error + optimum.error)
    excess = jnp.where(short, value - best, 0)
    converged = ours.converged & optimum.converged
    agreement = (optimal & possible).sum() / (possible.sum() * best.shape[-1])
    results = (excess / jnp.where(short, jnp.abs(best), 1)).max(), excess.max(), agreement.astype(best.dtype)
    return Assessment(*(jnp.where(converged, x, jnp.nan) for x in results), converged)  # type: ignore[call-arg]


def _possible(bandit: Bandit) -> np.ndarray:
    """[last, entry sets, 1]: the arm last played has been entered, and before the first play none has."""
    arms = len(bandit.arms)
    if bandit.setup_costs is None:
        return np.ones((arms + 1, 1, 1), bool)
    sets = np.arange(bandit.entry_sets)
    return np.vstack([sets >> np.arange(arms)[:, None] & 1 == 1, sets == 0])[..., None]
