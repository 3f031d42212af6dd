"""How far smoothing moves each number.

A pair of points differs in all numbers at once. One to which the loss is very sensitive would drown the
slopes of all the others, so it is moved less.
"""

import numpy as np

from jaxbandits.tuning.estimators import Probes

# For a descent of 100 steps. A longer one goes more slowly, and so sees weaker effects through the noise.
_NARROWING = 0.06  # of a width's logarithm, for each standard error by which its number stands out
_RECOVERY = 0.015  # the share of that logarithm which each step gives back
_NARROWEST = 0.03


def narrowed(widths: np.ndarray, probes: Probes, noise: np.ndarray, steps: int) -> np.ndarray:
    """`widths` after one of `steps`. `noise` is the usual size of each problem's gradient, in any unit."""
    pace, usual = min(1, 100 / steps), noise + noise.mean() + 1e-30
    sizes = np.abs(probes.differences[..., 0] / usual[:, None]).ravel()
    moves = np.abs(probes.directions).reshape(len(sizes), -1)
    sizes, moves = sizes - sizes.mean(), moves - moves.mean(axis=0)
    evidence = sizes @ moves / (np.sqrt((sizes**2).mean() * (moves**2).sum(axis=0)) + 1e-30)
    widths = widths ** (1 - _RECOVERY * pace) * np.exp(-_NARROWING * pace**0.5 * evidence)
    return np.clip(widths, _NARROWEST, 1).astype(np.float32)
