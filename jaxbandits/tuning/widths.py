"""How far smoothing moves each number.

A pair of points differs in all numbers at once. One to which the loss is very sensitive would drown the
slopes of all the others, so it is moved less.
"""

import numpy as np

from jaxbandits.tuning.estimators import Probes

_NARROWING = 0.06  # of a width's logarithm, for each standard error by which its number stands out
_RECOVERY = 0.015  # the share of that logarithm which each step gives back
_NARROWEST = 0.03


def narrowed(widths: np.ndarray, probes: Probes, weights: np.ndarray) -> np.ndarray:
    """`widths` after a step. `probes` have first axes of problems and pairs, and `weights` of problems."""
    sizes = np.abs(weights[:, None] * probes.differences[..., 0]).ravel()
    moves = np.abs(probes.directions).reshape(len(sizes), -1)
    sizes, moves = sizes - sizes.mean(), moves - moves.mean(axis=0)
    evidence = sizes @ moves / (np.sqrt((sizes**2).mean() * (moves**2).sum(axis=0)) + 1e-30)
    return np.clip(widths ** (1 - _RECOVERY) * np.exp(-_NARROWING * evidence), _NARROWEST, 1).astype(
        np.float32
    )
