"""Budgets as whole levels, and the mean of a function of the level one move later."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from jaxbandits.envs.units import FLOAT32_ROUNDING, is_whole
from jaxbandits.planning.arms import KnownArms, Moves

_MOST_DIVISIONS = 1024
# Without a decimal unit the engine adds rounded rewards. Past this many steps their errors can make up one.
_MOST_INEXACT_STEPS = 2**21

Shifts = list[tuple]


class Lattice(NamedTuple):
    """A budget at level n is `offset + n * step`. Ruin is a level of 0 or less."""

    known: KnownArms  # in steps, with the first level as its budget
    step: float
    offset: float
    rise: int  # the most levels that a round can gain
    fall: int  # the most that it can lose, fees included
    dearest: int  # the largest fee

    @classmethod
    def of(cls, known: KnownArms, step: float, offset: float) -> "Lattice":
        rewards, dearest = known.rewards, int(known.fees.max())
        return cls(
            known, step, offset, max(int(rewards.max()), 0), max(-int(rewards.min()), 0) + dearest, dearest
        )

    def shifts(self, arm: Moves) -> Shifts:
        """Each move's origin, target, reward above the least and chance, as `add_means` takes them."""
        columns = arm.origins, arm.targets, arm.rewards + self.fall - self.dearest, arm.chances
        return list(zip(*(column.tolist() for column in columns), strict=True))


def exact_lattice(known: KnownArms) -> Lattice | None:
    """The coarsest lattice that holds every reward and fee, if the engine's budget keeps to one."""
    amounts = np.unique(np.abs(np.append(known.rewards, np.unique(known.fees))))
    if not (units := known.units or _other_units(amounts[amounts > 0], known.rounds)):
        return None
    stride = int(np.gcd.reduce(np.rint(amounts * units).astype(np.int64))) or 1

    def in_steps(amounts: np.ndarray) -> np.ndarray:
        return np.rint(amounts * units).astype(np.int64) // stride

    budget = known.budget * units
    # The engine's own test, in its own precision.
    budget = round(budget) if is_whole(np.float32(known.budget) * np.float32(units)) else budget
    level = math.ceil(budget / stride)
    arms = [arm._replace(rewards=in_steps(arm.rewards)) for arm in known.arms]
    counted = known._replace(arms=arms, fees=in_steps(known.fees), budget=level)
    return Lattice.of(counted, stride / units, (budget - level * stride) / units)


def _other_units(amounts: np.ndarray, rounds: int) -> float:
    """Such as 3, for thirds; 0 if there are none."""
    if not amounts.size:
        return 1.0
    for units in np.arange(1, _MOST_DIVISIONS + 1) / amounts[0]:
        if amounts[-1] * units * rounds > _MOST_INEXACT_STEPS:
            break
        if is_whole(amounts * units, 2 * FLOAT32_ROUNDING).all():
            return float(units)
    return 0.0


def split_lattice(known: KnownArms, step: float) -> Lattice:
    """Any arms, roughly: each reward is split between the levels around it, which keeps its mean."""

    def split(arm: Moves) -> Moves:
        below, share = np.divmod(arm.rewards / step, 1)
        rewards, chances = below.astype(np.int64) + np.c_[:2], arm.chances * np.stack([1 - share, share])
        return Moves.merged(arm.size, arm.origins, arm.targets, rewards, chances)

    fees, level = np.rint(known.fees / step).astype(np.int64), math.ceil(known.budget / step)
    # Ruin then lies midway between the levels 0 and 1.
    return Lattice.of(
        known._replace(arms=list(map(split, known.arms)), fees=fees, budget=level), step, -step / 2
    )


def add_means(shifts: Shifts, values: np.ndarray, means: np.ndarray, pitch: int, length: int) -> None:
    """For each move and i < length: means[origin * pitch + i] += chance * values[target * pitch + shift + i].

    Both arrays are flat and contiguous, in float64. BLAS does in one pass what takes NumPy two and a copy.
    """
    for origin, target, shift, chance in shifts:
        daxpy(values, means, length, chance, target * pitch + shift, 1, origin * pitch, 1)
