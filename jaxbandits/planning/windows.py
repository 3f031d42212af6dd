"""The levels that must be solved in a round: those within reach, up to where ruin ceases to matter."""

import numpy as np

from jaxbandits.planning.arms import Moves
from jaxbandits.planning.lattice import Lattice

_NEGLIGIBLE = 2.0**-64  # a chance of ruin; float64 rounds at 2^-53
_KNOTS = 128


def windows(lattice: Lattice, objective: str, rounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest level for each of `rounds`, counted from 0, as floats.

    Any level above the highest is out of reach, or has the same best arm as the highest.
    """
    first, fall = float(lattice.known.budget), float(lattice.fall)
    low, reach = np.maximum(first - rounds * fall, 1), first + rounds * float(lattice.rise)
    left = np.maximum(lattice.known.rounds - 1 - rounds, 0)
    return low, np.clip(safe_level(lattice, objective, left) + fall, low, reach)


def safe_level(lattice: Lattice, objective: str, left: np.ndarray) -> np.ndarray:
    """From here up, a policy that ignores the budget is best, and its chance of ruin is negligible.

    By Chernoff's bound that chance is at most exp(-theta level) max(1, m)^left for any theta > 0, where m
    bounds the mean of exp(-theta reward) in every round.
    """
    known = lattice.known
    thetas = np.geomspace(1e-4 / (lattice.fall + 1), 64, 96)
    dearest = known.fees.max(axis=(0, 2))
    growths = np.array([_log_mean(arm, thetas) for arm in known.arms])
    if objective == "survival":  # keep to any one arm, and pay its fee once
        growth, fee = growths.min(axis=0), dearest.max()
    elif max(known.sizes) == 1 and not dearest.any():  # keep to the best mean
        growth, fee = growths[np.argmax([arm.mean for arm in known.arms])], 0
    else:
        growth, fee = (growths + dearest[:, None] * thetas).max(axis=0), 0
    knots = np.linspace(0, known.rounds, _KNOTS)
    levels = ((knots[:, None] * np.maximum(growth, 0) - np.log(_NEGLIGIBLE)) / thetas).min(axis=1)
    return np.minimum(np.ceil(levels[np.searchsorted(knots, left)]) + fee, left * float(lattice.fall) + 1)


def _log_mean(arm: Moves, thetas: np.ndarray) -> np.ndarray:
    """For each theta, ln E exp(-theta reward) in the arm's worst state."""
    least, firsts = arm.rewards.min(), np.searchsorted(arm.origins, np.arange(arm.size))
    pieces = np.array_split(thetas, min(1 + len(arm.chances) // 2**12, len(thetas)))  # to save memory
    means = [
        np.add.reduceat(arm.chances * np.exp(np.outer(piece, least - arm.rewards)), firsts, axis=1).max(
            axis=1
        )
        for piece in pieces
    ]
    return np.log(np.concatenate(means)) - thetas * least
