"""Markov arms, and bandits made of them."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.ranges import Range, check_distributions
from jaxbandits.core.tracing import is_traced
from jaxbandits.risk import RiskMeasure

DISCOUNT = Range(0, 1, open_high=True)
FEES = Range(low=0, ndim=(0, 1))
DELAYS = Range(0, 10**6, whole=True, ndim=(0, 1))
_COSTS = Range(ndim=(1, 2))


class Arm(Parameterized):
    """A Markov chain that moves, and incurs a cost, only when it is played.

    Args:
        transitions: [n, n]; row x is the distribution of the next state.
        costs: [n, n] for each move from x to y, or [n] for each state left.
        normalize: divide each row by its sum, whatever that is. Otherwise it must be within 1e-5 of 1.
    """

    transitions: Array
    costs: Array

    def __init__(self, transitions: ArrayLike, costs: ArrayLike, *, normalize: bool = False) -> None:
        rows = _check_transitions(transitions, sums=not normalize)
        rows = rows.astype(float if is_traced(rows) else np.float64)
        # Even a rounding error in a row's sum is magnified by 1 / (1 - discount).
        self.transitions = Range(ndim=None).coerce("transitions", rows / rows.sum(axis=1, keepdims=True))
        self.costs = _COSTS.coerce("the arm's costs", costs)

    @classmethod
    def from_rewards(cls, transitions: ArrayLike, rewards: ArrayLike, *, normalize: bool = False) -> "Arm":
        """The arm whose costs are the negatives of `rewards`."""
        return cls(transitions, -_COSTS.coerce("the arm's rewards", rewards), normalize=normalize)

    def validate(self) -> None:
        _check_transitions(self.transitions, sums=True)
        _COSTS.check("the arm's costs", self.costs)
        if self.costs.shape not in (self.transitions.shape, (self.size,)):
            raise ValueError(f"an arm of {self.size} states cannot have costs of shape {self.costs.shape}")

    @property
    def size(self) -> int:
        """The number of states."""
        return self.transitions.shape[0]

    @property
    def move_costs(self) -> Array:
        """The cost of each move from x to y, shape [n, n]."""
        return jnp.broadcast_to(self.costs.reshape(self.size, -1), self.transitions.shape)


def _check_transitions(transitions: Any, *, sums: bool) -> Any:
    name = "the arm's transitions"
    rows = Range(ndim=(2,)).check_shape(name, transitions)
    if rows.shape[0] != rows.shape[1]:
        raise ValueError(f"{name} must be square, got shape {rows.shape}")
    if not is_traced(rows):
        rows = np.asarray(rows)
        for row in np.flatnonzero(~((rows.min(axis=1) >= 0) & (rows.max(axis=1) < np.inf)))[:1]:
            Range(low=0, ndim=None).check(f"row {row} of {name}: entry ", rows[row])
        for row in np.flatnonzero(~rows.any(axis=1))[:1]:
            raise ValueError(f"row {row} of {name} must not be all zero")
    if sums:
        check_distributions(name, rows)
    return rows


class Bandit(Parameterized):
    """Arms of any sizes, a discount, and what it costs to change arms.

    Each penalty is one number, or one for each arm.

    Args:
        switching_costs: paid on entering an arm, on the first play too.
        setup_costs: paid in place of the switching cost the first time that an arm is entered.
        leaving_costs: paid on leaving an arm.
        delays: whole steps, free of cost, between entering an arm and its first move.
    """

    arms: tuple[Arm, ...]
    discount: Array
    switching_costs: Array
    setup_costs: Array | None
    leaving_costs: Array
    delays: Array

    def __init__(
        self,
        arms: Sequence[Arm],
        discount: ArrayLike,
        switching_costs: ArrayLike | Sequence[float] = 0.0,
        *,
        setup_costs: ArrayLike | Sequence[float] | None = None,
        leaving_costs: ArrayLike | Sequence[float] = 0.0,
        delays: ArrayLike | Sequence[int] = 0,
    ) -> None:
        if not isinstance(arms, Sequence) or not arms or not all(isinstance(arm, Arm) for arm in arms):
            raise ValueError(f"arms must be a list of at least one Arm, got {arms!r}")

        def for_each_arm(name: str, allowed: Range, value: Any) -> Array:
            array = allowed.check(name, value)
            if array.shape not in ((), (len(arms),)):
                raise ValueError(f"{name} has {array.size} entries for {len(arms)} arms")
            return allowed.coerce(name, (jnp if is_traced(array) else np).broadcast_to(array, len(arms)))

        self.arms = tuple(arms)
        self.discount = DISCOUNT.coerce("discount", discount)
        self.switching_costs = for_each_arm("switching_costs", FEES, switching_costs)
        self.setup_costs = None if setup_costs is None else for_each_arm("setup_costs", FEES, setup_costs)
        self.leaving_costs = for_each_arm("leaving_costs", FEES, leaving_costs)
        self.delays = for_each_arm("delays", DELAYS, delays)

    def validate(self) -> None:
        for number, arm in enumerate(self.arms):
            try:
                arm.validate()
            except ValueError as error:
                raise ValueError(f"arm {number}: {error}") from None
        DISCOUNT.check("discount", self.discount)
        DELAYS.check("delays", self.delays)
        for name in ("switching_costs", "setup_costs", "leaving_costs"):
            if getattr(self, name) is not None:
                FEES.check(name, getattr(self, name))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(arm.size for arm in self.arms)

    @property
    def entry_sets(self) -> int:
        """How many sets of arms entered so far must be told apart."""
        return 1 if self.setup_costs is None else 2 ** len(self.arms)

    @property
    def table_shape(self) -> tuple[int, ...]:
        """The shape of values and policies: the arm last played, then each arm's state.

        With set-up costs a first axis holds the set of arms entered so far, arm i as bit i.
        """
        return (*(() if self.setup_costs is None else (self.entry_sets,)), len(self.arms) + 1, *self.sizes)

    @property
    def joint_states(self) -> int:
        return math.prod(self.sizes)


def in_dtype(tree: Any, dtype: Any) -> Any:
    """`tree` with every leaf but whole-number arrays in `dtype`."""

    def cast(leaf: Any) -> Array:
        whole = hasattr(leaf, "dtype") and not jnp.issubdtype(leaf.dtype, jnp.floating)
        return (
            leaf if whole or (isinstance(leaf, Array) and leaf.dtype == dtype) else jnp.asarray(leaf, dtype)
        )

    return jax.tree.map(cast, tree)


def check_risk(risk: Any) -> None:
    if not isinstance(risk, RiskMeasure):
        raise TypeError(f"risk must be a RiskMeasure, such as jb.risk.Expectation(), got {risk!r}")
    risk.validate()
