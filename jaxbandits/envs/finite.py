"""Arms that pay one of finitely many values: by given probabilities, or as they were observed."""

import reprlib
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import Range, check_distributions
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs.base import Environment
from jaxbandits.envs.distributions import Atoms
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up
from jaxbandits.numerics.random import draw_thresholds

_NUMBERS = Range(ndim=None)
_COUNTS = Range(low=0, whole=True, ndim=(1,))


def _rows(name: str, rows: Any) -> list[Any]:
    """A vector for each arm, of any lengths: traced, or else in float64 on the host."""
    if hasattr(rows, "items"):  # a dictionary's values, or a data frame's columns
        rows = [row for _, row in rows.items()]
    if isinstance(rows, str) or not np.iterable(rows) or not (listed := list(rows)):
        raise ValueError(
            f"{name} must be a list with a list of numbers for each arm, got {reprlib.repr(rows)}"
        )
    checked = [Range(ndim=(1,)).check(f"{name}[{arm}]", row) for arm, row in enumerate(listed)]
    return checked if is_traced(checked) else [row.astype(np.float64) for row in checked]


class _FromData(Environment):
    """Its range and means follow from data, so they are arrays: new data compile nothing."""

    values: Array
    ends: Array  # the least and the greatest value
    arm_means: Array

    def _store(self, values: Any, means: Any) -> None:
        self.values = _NUMBERS.coerce("values", values)
        self.ends = _NUMBERS.coerce("values", [values.min(), values.max()])
        self.arm_means = _NUMBERS.coerce("means", means)

    @property
    def reward_range(self) -> tuple[Any, Any]:  # type: ignore[override]
        ends = self.ends if is_traced(self.ends) else np.asarray(self.ends)
        return ends[0], ends[1]

    @property
    def num_arms(self) -> int:
        return self.arm_means.shape[0]

    @property
    def means(self) -> Array:
        return self.arm_means

    @property
    def support(self) -> Array:
        return self.values


class FiniteSupport(_FromData):
    """Arm i pays `values[j]` with probability `probabilities[i][j]`. There is no ruin.

    `values` may also be a list for each arm, and the arms' lists may then differ in length.
    """

    probabilities: Array  # [K, M]; `values` has this shape too, or [M]
    thresholds: Array  # [K, M]

    def __init__(self, values: Any, probabilities: Any) -> None:
        chances = _rows("probabilities", probabilities)
        shared = not np.iterable(values) or not any(isinstance(v, list) or np.ndim(v) for v in values)
        rows = _rows("values", [values] * len(chances) if shared else values)
        sizes = [len(row) for row in chances]
        if [len(row) for row in rows] != sizes:
            raise ValueError(
                f"values and probabilities must match, and the arms have "
                f"{reprlib.repr([len(row) for row in rows])} values for {reprlib.repr(sizes)} probabilities"
            )
        xp = jnp if is_traced(rows, chances) else np
        table = xp.stack([xp.pad(row, (0, max(sizes) - len(row)), "edge") for row in rows])
        weights = xp.stack([xp.pad(row, (0, max(sizes) - len(row))) for row in chances])
        check_distributions("probabilities", weights)
        weights = weights / weights.sum(axis=1, keepdims=True)
        self._store(table[0] if shared else table, (table * weights).sum(axis=1))
        self.probabilities = _NUMBERS.coerce("probabilities", weights)
        self.thresholds = _NUMBERS.coerce("probabilities", draw_thresholds(weights))

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        size, uniform, thresholds = self.thresholds.shape[1], random.uniform(), self.thresholds.ravel()
        first, passed = arm * size, jnp.int32(0)
        for power in reversed(range((size - 1).bit_length())):  # a binary search
            further = jnp.minimum(passed + 2**power, size)
            passed = jnp.where(look_up(thresholds, first + further - 1) <= uniform, further, passed)
        return state, look_up(self.values.ravel(), passed if self.values.ndim == 1 else first + passed)

    @property
    def distributions(self) -> Atoms:
        return Atoms.from_rows(self.values, self.probabilities)


class Resampled(_FromData):
    """Arm i pays one of `observations[i]`, drawn with replacement. Lengths may differ. There is no ruin."""

    starts: Array  # [K]: where each arm's observations begin in `values`
    lengths: Array  # [K]

    def __init__(self, observations: Any) -> None:
        rows = _rows("observations", observations)
        xp = jnp if is_traced(rows) else np
        lengths = np.array([len(row) for row in rows])
        # Sorted, so that a lucky draw is lucky on every arm, which tightens paired comparisons.
        self._store(xp.concatenate([xp.sort(row) for row in rows]), [row.mean() for row in rows])
        self.starts = _COUNTS.coerce("starts", lengths.cumsum() - lengths)
        self.lengths = _COUNTS.coerce("lengths", lengths)

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        position = look_up(self.starts, arm) + random.integer(look_up(self.lengths, arm))
        return state, look_up(self.values, position)

    @property
    def distributions(self) -> Atoms:
        lengths = np.asarray(self.lengths)
        arm = np.repeat(np.arange(self.num_arms), lengths)
        return Atoms(arm, np.asarray(self.values), 1 / lengths[arm])
