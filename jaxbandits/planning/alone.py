"""Each arm's chance of survival when it is played alone, with the option to leave it for a common floor.

With n rounds left and the budget b, for each arm a in each of its states x:

    index(n, a, x, b) = E max(index(n - 1, a, y, b + r), floor(n - 1, b + r)), with 0 at ruin
    floor(n, b) = max over a of min over x of index(n, a, x, b - a's dearest fee)

The floor can be had whatever the other arms' states, so no joint state is needed. It is poor where arms wear
out. So the arms also stand in a queue, and each has a second index for while all those behind it are in their
first states: its floor is then at least their second indices there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.planning.arms import KnownArms
from jaxbandits.planning.lattice import Lattice, add_means, exact_lattice, split_lattice
from jaxbandits.planning.windows import safe_level
from jaxbandits.runtime.machine import check_table

_FINEST = 1 / 16  # of the calmest arm's typical reward
_TABLES_A_DOUBLING = 4  # of the rounds left
_SAFE = 1 - 1e-8  # float32 rounds this to 1


class SurvivalIndices(NamedTuple):
    """An index is at `table[slots[rounds left - 1], firsts[arm] + state, 0 or 1, level - fee - low]`."""

    table: Any
    slots: Any  # [rounds looked ahead]
    rounds: Any
    firsts: Any  # [K]
    start: Any  # [K]
    places: Any  # [K], in the queue
    fees: Any  # [K + 1 arms last played, K, first entry or later], in levels
    low: Any
    step: Any
    offset: Any


def survival_indices(
    known: KnownArms, queue: np.ndarray, levels: int, lookahead: int, who: str
) -> SurvivalIndices:
    """On about `levels` budgets, from ruin to where it ceases to matter within `lookahead` rounds.

    `queue` has the arms' numbers, from its front.
    """
    ahead, exact = min(known.rounds, lookahead), exact_lattice(known)
    sizes = [math.sqrt(arm.chances @ arm.rewards**2 / arm.size) for arm in known.arms]
    finest = _FINEST * min(filter(None, sizes), default=known.budget)

    def lattice_for(span: float) -> Lattice:
        step = max(finest, span / levels)
        return (
            exact
            if exact and exact.step * levels >= span and exact.step >= finest
            else split_lattice(known, step)
        )

    # A bound on the safe budget is loose, so a first pass finds it, and a second may use finer steps.
    lattice = lattice_for(np.abs(known.rewards).max() + known.fees.max())
    span = (float(safe_level(lattice, "survival", np.array(ahead))) + lattice.fall) * lattice.step
    lattice = lattice_for(span)
    indices, span = _solve(lattice, queue, span, ahead, who)
    if (finer := lattice_for(span)).step > 0.7 * lattice.step:
        return indices
    del indices
    return _solve(finer, queue, span, ahead, who)[0]


def _solve(
    lattice: Lattice, queue: np.ndarray, span: float, ahead: int, who: str
) -> tuple[SurvivalIndices, float]:
    """The indices, if any budget above `span` is safe, and the least span that would have served."""
    known, step, offset, rise, fall, dearest = lattice
    top, firsts, states = math.ceil(span / step), np.cumsum([0, *known.sizes[:-1]]), sum(known.sizes)
    kept, slots = np.unique(np.rint(_TABLES_A_DOUBLING * np.log2(np.arange(ahead) + 1)), return_inverse=True)
    # Widths come from a short ladder, so that similar problems share a compiled program.
    shape, pitch = (len(kept), states, 2, -(-(dearest + top + 1) // 256) * 256), fall + top + rise
    check_table(
        math.prod(shape), np.float32, 4 * states * pitch, f"{who}, for {states} states of {top} budgets,"
    )

    shifts = [
        (first + origin, first + target, *rest)
        for first, arm in zip(firsts.tolist(), known.arms, strict=True)
        for origin, target, *rest in lattice.shifts(arm)
    ]
    table = np.ones(shape, np.float32)
    values, means = np.zeros((2, states, 2, pitch))  # from the levels 1 - fall and 1 - dearest
    values[..., fall:] = 1
    indices, fees = means[..., : dearest + top], known.fees.max(axis=(0, 2))
    each_index, each_value = (np.split(x, firsts[1:]) for x in (indices, values[..., fall : fall + top]))
    entered = [own[..., dearest - fee :][..., :top] for own, fee in zip(each_index, fees, strict=True)]
    floors = np.empty((2, top))
    for slot, is_last in zip(slots, np.diff(slots, append=-1) != 0, strict=True):
        means.fill(0)
        add_means(shifts, values.ravel(), means.ravel(), 2 * pitch, pitch + dearest + top)
        floors[:] = np.max([own[:, 0].min(axis=0) for own in entered], axis=0)
        for arm in queue[::-1]:
            np.maximum(each_index[arm][..., dearest:], floors, out=each_value[arm])
            np.maximum(floors[1], entered[arm][known.start[arm], 1], out=floors[1])
        if is_last:
            table[slot, ..., : dearest + top] = indices
    arms = firsts, np.array(known.start), np.argsort(queue), known.fees
    found = SurvivalIndices(table, slots, known.rounds, *arms, 1 - dearest, step, offset)
    return found, min(int((floors[0] < _SAFE).sum()) + 1 + fall, top) * step
