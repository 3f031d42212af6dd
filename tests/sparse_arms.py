"""Sparse arms for tests, and a check of indices that shares nothing with the solvers."""

import brute_force
import numpy as np
from scipy import sparse


def wearing_moves(rng, size):
    """A machine that wears or breaks, as the columns from, to, probability and cost."""
    state = np.arange(size - 1)
    breaks = 0.005 + 0.04 * state / size
    origins = np.append(np.tile(state, 4), size - 1)
    targets = np.minimum(np.concatenate([state, state + 1, state + 2, state + size, [size]]), size - 1)
    chances = np.concatenate([0.5 - breaks, 0 * breaks + 0.35, 0 * breaks + 0.15, breaks, [1]])
    rewards = rng.uniform(8, 12) * (1 - 0.8 * origins / size) + rng.normal(0, 0.3, len(origins))
    return origins, targets, chances, np.where(targets < size - 1, -rewards, 20.0 * (origins < size - 1))


def scattered(rng, size, *, hub=False):
    """SciPy transitions and costs with up to 4 successors. From a hub, every state can be reached."""
    chances = np.zeros((size, size))
    np.put_along_axis(chances, rng.integers(size, size=(size, 4)), rng.random((size, 4)), axis=1)
    chances[size // 2] += hub
    chances /= chances.sum(axis=1, keepdims=True)
    return sparse.csr_array(chances), sparse.csr_array((chances > 0) * rng.normal(-3, 1.5, chances.shape))


def worth(chances, costs, discount, risk, rate):
    """W(x; rate) by value iteration, over each row's possible moves alone."""
    rows = [(np.flatnonzero(p), p[p > 0], c[p > 0]) for p, c in zip(chances, costs, strict=True)]
    w = np.zeros(len(rows))
    while True:
        before, ahead = w, discount * np.minimum(w, 0)
        w = rate + np.array([brute_force.one_step(risk, c + ahead[y], p) for y, p, c in rows])
        if np.abs(w - before).max() < 1e-11:
            return w
