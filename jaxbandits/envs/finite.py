"""Arms that pay one of finitely many values: by given probabilities, or as they were observed."""

import abc
import dataclasses
import reprlib
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import derived
from jaxbandits.core.labels import Names, check_names, in_order, labels_of
from jaxbandits.core.ranges import Range, check_distributions, check_resolved
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.envs.base import NamedArms
from jaxbandits.envs.distributions import Atoms
from jaxbandits.envs.observations import by_arm
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up
from jaxbandits.numerics.random import draw_thresholds

_LARGEST = float(np.finfo(np.float32).max)
_REWARDS = Range(-_LARGEST, _LARGEST, ndim=None)


def _rows(what: str, rows: Any, names: Names | None) -> list[Any]:
    """A vector for each arm, of any lengths: traced, or else in float64 on the host."""
    if isinstance(rows, str) or not np.iterable(rows) or not (listed := list(rows)):
        raise ValueError(
            f"{what} must be a list with a list of numbers for each arm, got {reprlib.repr(rows)}"
        )
    labels = check_names("names", names, len(listed)) or range(len(listed))
    checked = [
        Range(ndim=(1,), booleans=True).check(f"{what}[{label!r}]", row)
        for label, row in zip(labels, listed, strict=True)
    ]
    return checked if is_traced(checked) else [row.astype(np.float64) for row in checked]


class _Summary(NamedTuple):
    ends: Any  # the least and the greatest value
    means: Any
    positions: Any  # what a draw needs to find its value


class _FromData(NamedArms):
    """Its range and means follow from data, so they are arrays: new data compile nothing."""

    _: dataclasses.KW_ONLY
    summary: _Summary | None = derived()

    @abc.abstractmethod
    def _summarize(self, xp: Any) -> _Summary: ...

    @property
    def _summary(self) -> _Summary:
        return self._summarize(array_module(self)) if self.summary is None else self.summary

    def prepare(self) -> Self:
        return super().prepare().having(summary=self.having(summary=None)._summary)

    def validate(self) -> None:
        super().validate()
        values = _REWARDS.check("values", self.support)
        if not is_traced(values):
            check_resolved("values", np.array([values.min(), values.max()]), 0)

    @property
    def reward_range(self) -> tuple[Any, Any]:  # type: ignore[override]
        ends = self._summary.ends
        ends = ends if is_traced(ends) else np.asarray(ends, np.float32)
        return ends[0], ends[1]

    @property
    def means(self) -> Array:
        return self._summary.means


class FiniteSupport(_FromData):
    """Arm i pays `values[j]` with probability `probabilities[i][j]`. There is no ruin.

    Args:
        values: [M], the rewards; or a list for each arm, and those may differ in length.
        probabilities: [K, M], a row for each arm that sums to 1. A dictionary, or a frame with a column for
            each arm, also names the arms.
        names: [K], the arms' names.
    """

    values: Any
    probabilities: Any

    def __init__(self, values: Any, probabilities: Any, *, names: Any = None) -> None:
        if hasattr(values, "keys") and not any(np.ndim(entry) for _, entry in values.items()):
            values, probabilities = _by_outcome(values, probabilities)
        self.names = check_names("names", names, None) or labels_of(probabilities) or labels_of(values)
        values, probabilities = (
            in_order("values", values, self.names),
            in_order("probabilities", probabilities, self.names),
        )
        chances = _rows("probabilities", probabilities, self.names)
        shared = not np.iterable(values) or not any(isinstance(v, list) or np.ndim(v) for v in values)
        rows = _rows("values", [values] * len(chances) if shared else values, self.names)
        sizes = [len(row) for row in chances]
        if [len(row) for row in rows] != sizes:
            raise ValueError(
                f"values and probabilities must match, and the arms have "
                f"{reprlib.repr([len(row) for row in rows])} values for {reprlib.repr(sizes)} probabilities"
            )
        xp = array_module(rows, chances)
        table = xp.stack([xp.pad(row, (0, max(sizes) - len(row)), "edge") for row in rows])
        self.values = table[0] if shared else table
        self.probabilities = xp.stack([xp.pad(row, (0, max(sizes) - len(row))) for row in chances])

    def validate(self) -> None:
        shape = Range(ndim=(2,)).check_shape("probabilities", self.probabilities).shape
        if np.shape(self.values) not in (shape, shape[1:]):
            raise ValueError(f"values of shape {np.shape(self.values)} do not match probabilities of {shape}")
        super().validate()
        for name, row in zip(self.names or (), self.probabilities, strict=False):
            check_distributions(f"probabilities[{name!r}]", row)
        check_distributions("probabilities", self.probabilities)

    def _summarize(self, xp: Any) -> _Summary:
        values, weights = xp.asarray(self.values, float), xp.asarray(self.probabilities, float)
        weights = weights / weights.sum(axis=1, keepdims=True)
        ends = xp.stack([values.min(), values.max()])
        return _Summary(ends, (values * weights).sum(axis=1), draw_thresholds(weights))

    @property
    def num_arms(self) -> int:
        return len(self.probabilities)

    @property
    def support(self) -> Array:
        return self.values

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        thresholds, values = jnp.asarray(self._summary.positions), jnp.asarray(self.values)
        size, uniform = thresholds.shape[1], random.uniform()
        first, passed = arm * size, jnp.int32(0)
        for power in reversed(range((size - 1).bit_length())):  # a binary search
            further = jnp.minimum(passed + 2**power, size)
            passed = jnp.where(look_up(thresholds.ravel(), first + further - 1) <= uniform, further, passed)
        return state, look_up(values.ravel(), passed if values.ndim == 1 else first + passed)

    @property
    def distributions(self) -> Atoms:
        return Atoms.from_rows(self.values, self.probabilities)


def _by_outcome(values: Any, probabilities: Any) -> tuple[list[Any], Any]:
    """Values labelled by outcome, and each arm's labelled probabilities in that order."""
    outcomes = tuple(map(str, values.keys()))

    def aligned(row: Any) -> Any:
        return in_order("an arm's probabilities", row, outcomes)

    if hasattr(probabilities, "keys"):
        return aligned(values), {arm: aligned(row) for arm, row in probabilities.items()}
    return aligned(values), list(map(aligned, probabilities))


class Resampled(_FromData):
    """Each arm pays one of its own observations, drawn with replacement. There is no ruin.

    Args:
        observations: rewards for each arm, in any numbers: a list of lists, a dictionary of lists, a frame
            with a column for each arm, or a `groupby`. Masked entries, and those missing from a frame or a
            dictionary, are dropped. A column that is no arm, such as a year, is refused.
        names: [K], the arms' names. Of a frame or a dictionary, they pick the columns and their order.
        arm, reward: where each row of a frame is one observation, the columns of its arm and reward.
        counts: [K]; where `observations` is one flat list, how many of them belong to each arm in turn.

    Attributes:
        observations: all the rewards, arm after arm.
        counts: [K], each arm's number of them.
    """

    observations: Any
    counts: Any

    def __init__(
        self, observations: Any, names: Any = None, *, arm: Any = None, reward: Any = None, counts: Any = None
    ) -> None:
        if (
            counts is not None
            and isinstance(observations, np.ndarray | Array | list)
            and np.ndim(observations[0]) == 0
        ):
            self.observations = Range(ndim=(1,), booleans=True).check("observations", observations)
            self.counts, self.names = np.asarray(counts), check_names("names", names, None)
            return
        columns, self.names = by_arm(observations, names, arm, reward)
        rows = _rows("observations", columns, self.names)
        xp = array_module(rows)
        # Sorted, so that a lucky draw is lucky on every arm, which tightens paired comparisons.
        self.observations = xp.concatenate([xp.sort(row) for row in rows])
        self.counts = np.array([len(row) for row in rows])

    def validate(self) -> None:
        counts = Range(low=1, whole=True, ndim=(1,)).check("counts", self.counts)
        if not is_traced(counts) and np.shape(self.observations) != (counts.sum(),):
            raise ValueError(
                f"counts add up to {counts.sum()}, for {np.size(self.observations)} observations"
            )
        super().validate()

    def _summarize(self, xp: Any) -> _Summary:
        values, counts = xp.asarray(self.observations, float), xp.asarray(self.counts, int)
        starts = counts.cumsum() - counts
        if xp is np:
            sums: Any = np.add.reduceat(values, starts)
        else:
            arms: Any = jnp.repeat(jnp.arange(len(counts)), counts, total_repeat_length=len(values))
            sums = jnp.bincount(arms, values, length=len(counts))
        return _Summary(xp.stack([values.min(), values.max()]), sums / counts, starts)

    @property
    def num_arms(self) -> int:
        return len(self.counts)

    @property
    def support(self) -> Array:
        return self.observations

    def step(self, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
        start, count = (look_up(jnp.asarray(each), arm) for each in (self._summary.positions, self.counts))
        return state, look_up(jnp.asarray(self.observations), start + random.integer(count))

    @property
    def distributions(self) -> Atoms:
        counts = np.asarray(self.counts)
        arm = np.repeat(np.arange(self.num_arms), counts)
        return Atoms(arm, np.asarray(self.observations), 1 / counts[arm])
