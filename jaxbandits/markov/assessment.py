"""Index policies as tables, and how far a policy falls short of the optimum."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.markov.batching import as_batch_of_one
from jaxbandits.markov.entry import solver
from jaxbandits.markov.exact import Solution, check_problem, evaluate, solve
from jaxbandits.markov.fixed_points import epsilon, raise_if_failed, unless_failed
from jaxbandits.markov.indices import Indices
from jaxbandits.markov.joint import Joint
from jaxbandits.markov.model import Bandit
from jaxbandits.markov.tables import best_arm, from_public, to_public
from jaxbandits.risk import Expectation, RiskMeasure

_COARSEST = 0.02  # the largest error, as a share of the spread of the values, at which gaps mean anything


class Assessment(eqx.Module):
    """A policy's values V against the optimum V*, over the states that can occur. A gap of 1 is 100%.

    It unpacks as `gap, absolute_gap, agreement, converged`.

    Attributes:
        gap: the gap in the worst state, the largest (V - V*) / |V*|; infinite where V* is 0 and V is not.
        absolute_gap: the largest V - V*, in the units of the costs.
        agreement: the share of states in which the policy's action is optimal; a tie counts.
        converged: false if a solver failed, or if float32 cannot tell the values apart. Gaps and agreement
            are then NaN. Outside a transformation that raises `ConvergenceError` instead.
        start_gap: (V - V*) / |V*| before the first play, from the start states.
        mean_gap: the mean of V - V* over the mean of |V*|, which states worth 0 leave finite.
        error: differences of cost up to this much count as ties.
    """

    gap: Array
    absolute_gap: Array
    agreement: Array
    converged: Array
    start_gap: Array
    mean_gap: Array
    error: Array

    def __iter__(self) -> Iterator[Array]:
        return iter((self.gap, self.absolute_gap, self.agreement, self.converged))

    def __getitem__(self, position: Any) -> Any:
        return tuple(self)[position]


def check_indices(bandit: Bandit, indices: Sequence[Indices]) -> None:
    sizes = tuple(len(each.stay) for each in indices)
    if sizes != bandit.sizes:
        raise ValueError(f"indices must cover arms of {bandit.sizes} states, got {sizes}")


def index_tie(indices: Sequence[Indices]) -> Array:
    """Indices this close differ only by rounding."""
    largest = jnp.abs(jnp.concatenate([each.stay for each in indices])).max()
    return 16 * epsilon(largest) * largest


@solver()
def index_ranks(indices: Sequence[Indices]) -> Array:
    """[K, stay or switch or first, n]: whole numbers in the order of the indices, equal where those tie.

    They keep that order in a simulation, which works in float32.
    """
    table = stack_indices(indices)
    rising = jnp.sort(table.ravel())
    steps = jnp.diff(rising, prepend=rising[0]) > index_tie(indices)
    return steps.cumsum(dtype=jnp.int32)[jnp.searchsorted(rising, table)]


def stack_indices(indices: Sequence[Indices]) -> Array:
    """[K, stay or switch or first, n]. A smaller arm repeats its last state."""
    size = max(len(each.stay) for each in indices)
    return jnp.stack([jnp.pad(jnp.stack(x[:3]), [(0, 0), (0, size - len(x.stay))], "edge") for x in indices])


def index_policy(bandit: Bandit, indices: Sequence[Indices]) -> Array:
    """The table that plays the largest index, staying on a tie (the talk's Definition 5).

    Args:
        bandit: one small enough for `solve`.
        indices: `Indices` for each arm, as from `bandit_indices`.

    Returns:
        Arm numbers of shape `bandit.table_shape`.
    """
    check_problem(bandit, Expectation())
    check_indices(bandit, indices)
    return _index_policy(bandit, list(indices))


@solver()
def _index_policy(bandit: Bandit, indices: list[Indices]) -> Array:
    last = jnp.arange(len(indices) + 1)[:, None, None]
    entered = jnp.arange(bandit.entry_sets)[None, :, None]
    scores = []
    for arm, each in enumerate(indices):
        around = (bandit.horizon or 1) * math.prod(bandit.sizes[:arm]), bandit.sizes[arm]
        shape = *around, math.prod(bandit.sizes[arm + 1 :])
        stay, switch, first = (jnp.broadcast_to(x[None, :, None], shape).reshape(1, 1, -1) for x in each[:3])
        scores.append(jnp.where(last == arm, stay, jnp.where(entered >> arm & 1, switch, first)))
    return to_public(bandit, best_arm(jnp.stack(scores), last, index_tie(indices)))


def assess(
    bandit: Bandit,
    risk: RiskMeasure,
    policy: ArrayLike,
    optimum: Solution | None = None,
    *,
    start: Sequence[int | str] | None = None,
) -> Assessment:
    """Hold a policy against the optimum.

    Args:
        bandit: one small enough for `solve`.
        risk: the measure applied at every step.
        policy: arm numbers of shape `bandit.table_shape`.
        optimum: from `solve`, to share it between policies.
        start: each arm's state for `start_gap`, by number or name. By default, its first.

    Returns:
        An `Assessment` of scalars.
    """
    ours, place = evaluate(bandit, risk, policy), _joint_state(bandit, start)
    found = _assess(bandit, risk, ours, solve(bandit, risk) if optimum is None else optimum, place)
    raise_if_failed(found.converged, "assess", found.gap.dtype)
    return found


def _joint_state(bandit: Bandit, start: Sequence[int | str] | None) -> Any:
    if start is None:
        return np.zeros((), int)
    choices = [[*range(arm.size), *(arm.states or ())] for arm in bandit.arms]
    if len(start) != len(choices) or any(x not in each for x, each in zip(start, choices, strict=True)):
        raise ValueError(f"start must give a state of each arm, whose sizes are {bandit.sizes}; got {start}")
    numbers = [each.index(x) % size for x, each, size in zip(start, choices, bandit.sizes, strict=True)]
    return np.asarray(np.ravel_multi_index(numbers, bandit.sizes))


@solver()
def _assess(bandit: Bandit, risk: RiskMeasure, ours: Solution, optimum: Solution, start: Array) -> Assessment:
    @as_batch_of_one
    def one_step(joint: Joint, q: Array, actions: Array) -> Array:
        return jnp.stack([joint.decide(list(q), last, actions) for last in range(len(q) + 1)])

    best, value = from_public(bandit, optimum.value), from_public(bandit, ours.value)
    possible, error = _possible(bandit), ours.error + optimum.error
    chosen = one_step(Joint.of(bandit, risk), optimum.q, from_public(bandit, ours.policy))
    optimal = chosen <= best + 2 * optimum.error
    short = possible & (value - best > error)
    excess = jnp.where(short, value - best, 0)
    gaps = excess / jnp.where(short, jnp.abs(best), 1)
    agreement = ((optimal & possible).sum() / (possible.sum() * best.shape[-1])).astype(best.dtype)
    mean_gap = excess.sum() / jnp.where(short.any(), jnp.where(possible, jnp.abs(best), 0).sum(), 1)

    # An error that float64 would not make must be small beside the differences that decide between arms.
    spread = jnp.maximum(best.max(), optimum.q.max()) - optimum.q.min()
    resolved = error <= jnp.maximum(_COARSEST * spread, 1e-7 * jnp.abs(optimum.q).max())
    converged = ours.converged & optimum.converged & (resolved | (len(bandit.arms) == 1))
    found = unless_failed(converged, (gaps.max(), excess.max(), agreement, gaps[-1, 0, start], mean_gap))
    return Assessment(found[0], found[1], found[2], converged, found[3], found[4], error)


def _possible(bandit: Bandit) -> np.ndarray:
    """[last, entry sets, 1]: the arm last played has been entered, and before the first play none has."""
    arms = len(bandit.arms)
    if bandit.setup_costs is None:
        return np.ones((arms + 1, 1, 1), bool)
    sets = np.arange(bandit.entry_sets)
    return np.vstack([sets >> np.arange(arms)[:, None] & 1 == 1, sets == 0])[..., None]
