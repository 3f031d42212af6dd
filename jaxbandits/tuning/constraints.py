"""Limits that a tuned policy must keep, and the multipliers that steer a descent within them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import label_of
from jaxbandits.core.ranges import Range
from jaxbandits.risk import RiskMeasure
from jaxbandits.tuning.losses import Goal, check_goal

_FROM_LOSS = {"survival": (1, -1), "budget": (0, -1)}  # an offset and a sign; other metrics are their loss
_REACH = 0.3  # a violation is measured against what this distance in the coordinates could mend
_PUSH, _GAIN = 4.0, 0.3  # what such a violation adds to a multiplier at once, and for good at each step
_MEMORY = 0.9


class Verdict(NamedTuple):
    """How a tuned policy stands to a `Constraint`, on episodes that chose nothing.

    Attributes:
        constraint: in words, such as "survival >= 0.9".
        estimate: the metric, with its 95% interval.
        holds: True if the whole interval meets the bound, False if none of it does, and otherwise None.
    """

    constraint: str
    estimate: Estimate
    holds: bool | None

    def __str__(self) -> str:
        word = {True: "holds", False: "fails", None: "is undecided"}[self.holds]
        return f"{self.constraint} {word} on fresh episodes: {self.estimate}"


@dataclasses.dataclass(frozen=True)
class Constraint:
    """A bound for `tune`, such as `Constraint("survival", at_least=0.9)`. Over problems, it bounds the mean.

    Args:
        metric: "survival" (the rate), "budget" (the mean final budget), or any other objective of `tune`.
        at_least, at_most: the bound, in the metric's units. Give one of them.
    """

    metric: Goal
    _: dataclasses.KW_ONLY
    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        check_goal("a constraint's metric", self.metric)
        if (self.at_least is None) == (self.at_most is None):
            raise ValueError("a constraint needs one of at_least and at_most; for both, give two constraints")
        allowed = Range(0, 1) if self.metric == "survival" else Range()
        allowed.check("at_least" if self.at_most is None else "at_most", self._bound)

    @property
    def _bound(self) -> Any:
        return self.at_least if self.at_most is None else self.at_most

    @property
    def _direction(self) -> int:
        return -1 if self.at_most is None else 1

    @property
    def _from_loss(self) -> tuple[int, int]:
        return _FROM_LOSS.get(self.metric, (0, 1)) if isinstance(self.metric, str) else (0, 1)

    def __str__(self) -> str:
        name = getattr(self.metric, "__name__", self.metric)
        name = label_of(self.metric) if isinstance(self.metric, RiskMeasure) else name
        return f"{name} {'>=' if self.at_most is None else '<='} {self._bound:g}"


def slope_of(constraint: Constraint) -> int:
    """That of the violation in the metric's loss: 1 or -1."""
    return constraint._direction * constraint._from_loss[1]


def violation(constraint: Constraint, loss: Any) -> Any:
    """How far beyond the bound the metric is when its loss is `loss`; negative within it."""
    offset, sign = constraint._from_loss
    return constraint._direction * (offset + sign * loss - constraint._bound)


def total_violation(constraints: Sequence[Constraint], losses: Sequence[float]) -> float:
    """0 if all are met. Each counts in proportion to its bound."""
    pairs = zip(constraints, losses, strict=True)
    return sum(max(violation(each, loss), 0) / (abs(each._bound) or 1) for each, loss in pairs)


def verdict(constraint: Constraint, loss: Estimate) -> Verdict:
    offset, sign = constraint._from_loss
    value, low, high = (float(offset + sign * x) for x in (loss.value, *loss[1:3][::sign]))
    beyond = violation(constraint, np.array(loss[1:3]))
    holds = True if (beyond <= 0).all() else False if (beyond > 0).all() else None
    return Verdict(str(constraint), Estimate(value, low, high, loss.reason), holds)


class Multipliers(NamedTuple):
    """An augmented Lagrangian without units: each gradient is taken relative to its own recent length.

    At a bound, a lone constraint's gradient opposes the loss's, so its multiplier is then near 1.
    """

    values: np.ndarray  # [constraints]
    gradients: Any  # [1 + constraints, numbers], a running sum
    lengths: Any  # [1 + constraints], a running sum
    terms: float  # how many those sums hold

    @classmethod
    def start(cls, constraints: int) -> "Multipliers":
        return cls(np.ones(constraints), 0.0, 0.0, 0.0)

    def steer(self, gradients: np.ndarray, violations: np.ndarray) -> tuple[np.ndarray, "Multipliers"]:
        """One gradient from the loss's and the violations', [1 + constraints, numbers]."""
        sums = _MEMORY * self.gradients + gradients
        noisy = _MEMORY * self.lengths + np.linalg.norm(gradients, axis=1)
        count = _MEMORY * self.terms + 1
        # Noise cancels in the sum. The floor is for a sum that passes through 0.
        lengths = np.maximum(np.linalg.norm(sums, axis=1), noisy / 4 + 1e-30) / count
        errors = np.clip(violations / (_REACH * lengths[1:]), -1, 1)
        # Far beyond a bound the loss has no say, or it could outweigh a constraint's faint gradient.
        weights = np.append(1 - max(errors.max(), 0), np.maximum(self.values + _PUSH * errors, 0))
        # Far from a bound the multiplier learns nothing, or it would overshoot on coming back.
        values = np.clip(self.values + _GAIN * errors * (abs(errors) < 1), 0, _PUSH)
        steered = weights @ (gradients / lengths[:, None]) / weights.sum()
        return steered, Multipliers(values, sums, noisy, count)
