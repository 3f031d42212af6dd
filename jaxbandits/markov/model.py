"""Bandits made of Markov arms."""

import collections
import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.labels import Names, check_names, labels_of
from jaxbandits.core.precision import precise
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.markov.arm import Arm
from jaxbandits.markov.labelled import aligned, has_labels, row_labels
from jaxbandits.risk import RiskMeasure

DISCOUNT = Range(0, 1, open_high=True)
FEES = Range(low=0, ndim=(0, 1))
DELAYS = Range(0, 10**6, whole=True, ndim=(0, 1))
MOST_ROUNDS = 10**6
_SWITCHING = Range(low=0, ndim=(0, 1, 2))


class Bandit(Parameterized):
    """Arms of any sizes, a discount, and what it costs to change arms.

    Each penalty is one number, or one for each arm: a list, or a dictionary or series by the arms' names.

    Args:
        arms: a list of K arms, or a dictionary, whose keys name them.
        discount: the weight of the next step, in [0, 1). With a horizon it may be 1.
        switching_costs: paid on entering an arm, on the first play too. Or a matrix [K, K], from the arm of
            the row to that of the column, with zeros on its diagonal; the first play is then free, unless a
            further row gives its fees.
        setup_costs: paid in place of the switching cost the first time that an arm is entered.
        leaving_costs: paid on leaving an arm.
        delays: whole steps, free of cost, between entering an arm and its first move.
        horizon: the number of moves after which play ends, at no further cost. With None it never does.

    Attributes:
        arms: a tuple of K arms.
        discount: a number.
        switching_costs: [K], or [K + 1, K] for fees that depend on the pair of arms.
        setup_costs: [K], or None.
        leaving_costs: [K].
        delays: [K], whole numbers.
        horizon: a whole number, or None.
    """

    arms: tuple[Arm, ...]
    discount: Array
    switching_costs: Array
    setup_costs: Array | None
    leaving_costs: Array
    delays: Array
    horizon: int | None = eqx.field(static=True)

    def __init__(
        self,
        arms: Sequence[Arm] | Mapping[Any, Arm],
        discount: ArrayLike,
        switching_costs: Any = 0.0,
        *,
        setup_costs: Any = None,
        leaving_costs: Any = 0.0,
        delays: Any = 0,
        horizon: int | None = None,
    ) -> None:
        self.arms = listed = _as_arms(arms)
        names = _names_of(listed)

        def for_each_arm(name: str, allowed: Range, value: Any) -> Array:
            array = allowed.check(name, aligned(name, value, names, missing=0))
            if array.ndim == 2:
                return precise(allowed, name, _with_first_play(array, len(listed)))
            if array.shape not in ((), (len(listed),)):
                raise ValueError(f"{name} has {array.size} entries for {len(listed)} arms")
            return precise(allowed, name, array_module(array).broadcast_to(array, len(listed)))

        if names is None and has_labels(switching_costs) and np.ndim(switching_costs) == 2:
            names = row_labels(switching_costs)  # so that at least its columns follow its rows
        self.horizon = None if horizon is None else check_count("horizon", horizon, high=MOST_ROUNDS)
        self.discount = precise(_discounts(horizon), "discount", discount)
        self.switching_costs = for_each_arm("switching_costs", _SWITCHING, switching_costs)
        self.setup_costs = None if setup_costs is None else for_each_arm("setup_costs", FEES, setup_costs)
        self.leaving_costs = for_each_arm("leaving_costs", FEES, leaving_costs)
        self.delays = for_each_arm("delays", DELAYS, delays)

    def validate(self) -> None:
        """Raise ValueError for a bad arm, discount or penalty."""
        for number, arm in enumerate(self.arms):
            (arm if arm.name else arm.having(name=f"arm {number}")).validate()
        _discounts(self.horizon).check("discount", self.discount)
        DELAYS.check("delays", self.delays)
        _SWITCHING.check("switching_costs", self.switching_costs)
        for name in ("setup_costs", "leaving_costs"):
            if getattr(self, name) is not None:
                FEES.check(name, getattr(self, name))

    def prepare(self) -> "Bandit":
        """The bandit as compiled programs take it; see `Arm.prepare`."""
        return self.having(arms=tuple(arm.prepare() for arm in self.arms))

    @property
    def arm_names(self) -> Names | None:
        """A different name for each arm, or None if no arm has one."""
        return _names_of(self.arms)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Each arm's number of states."""
        return tuple(arm.size for arm in self.arms)

    @property
    def has_pair_fees(self) -> bool:
        """Whether switching costs were given for each pair of arms."""
        return self.switching_costs.ndim == 2

    @property
    def entry_costs(self) -> Array:
        """[K + 1, K]: the switching cost from the arm last played to each arm. Row K is the first play."""
        arms, fees = len(self.arms), self.switching_costs
        xp = array_module(fees)
        return xp.where(np.eye(arms + 1, arms, dtype=bool), 0, xp.asarray(fees).reshape(-1, arms))

    @property
    def entry_sets(self) -> int:
        """How many sets of arms entered so far must be told apart."""
        return 1 if self.setup_costs is None else 2 ** len(self.arms)

    @property
    def table_shape(self) -> tuple[int, ...]:
        """The shape of values and policies: the arm last played, then each arm's state.

        With set-up costs, an axis before those holds the set of arms entered so far, arm i as bit i. With a
        horizon, the very first axis holds the round.
        """
        rounds = () if self.horizon is None else (self.horizon,)
        sets = () if self.setup_costs is None else (self.entry_sets,)
        return (*rounds, *sets, len(self.arms) + 1, *self.sizes)

    @property
    def joint_states(self) -> int:
        """The number of combinations of the arms' states."""
        return math.prod(self.sizes)


def _discounts(horizon: int | None) -> Range:
    return DISCOUNT if horizon is None else Range(0, 1)


def _as_arms(arms: Any) -> tuple[Arm, ...]:
    listed = list(arms.values()) if isinstance(arms, Mapping) else arms
    if not isinstance(listed, Sequence) or not listed or not all(isinstance(arm, Arm) for arm in listed):
        found = sorted({type(x).__name__ for x in (listed if isinstance(listed, list | tuple) else [listed])})
        got = f"{'a list of' if isinstance(listed, list | tuple) else 'one'} {', '.join(found) or 'nothing'}"
        raise ValueError(f"arms must be a list or a dictionary of at least one Arm, got {got}")
    names = check_names("the arms' names", labels_of(arms), len(listed))
    if names is None:
        return tuple(listed)
    return tuple(arm.having(name=name) for arm, name in zip(listed, names, strict=True))


def _names_of(arms: Sequence[Arm]) -> Names | None:
    times = collections.Counter(arm.name for arm in arms)
    if times[None] == len(arms):
        return None
    return tuple(
        arm.name if arm.name and times[arm.name] == 1 else f"{arm.name or 'arm'} {number}"
        for number, arm in enumerate(arms)
    )


def _with_first_play(fees: Any, arms: int) -> Any:
    if fees.shape not in ((arms, arms), (arms + 1, arms)):
        raise ValueError(
            f"switching_costs for pairs of {arms} arms must have shape {(arms, arms)}, or {(arms + 1, arms)} "
            f"with the first play, got {fees.shape}"
        )
    if not is_traced(fees) and fees.diagonal().any():
        raise ValueError(
            f"staying on an arm is free, so the diagonal of switching_costs must be 0, got {fees.diagonal()}"
        )
    return array_module(fees).pad(fees, [(0, arms + 1 - len(fees)), (0, 0)])


def in_dtype(tree: Any, dtype: Any) -> Any:
    """`tree` with every leaf but whole-number arrays in `dtype`."""

    def cast(leaf: Any) -> Array:
        whole = hasattr(leaf, "dtype") and not jnp.issubdtype(leaf.dtype, jnp.floating)
        return (
            leaf if whole or (isinstance(leaf, Array) and leaf.dtype == dtype) else jnp.asarray(leaf, dtype)
        )

    return jax.tree.map(cast, tree)


def check_bandit(bandit: Any) -> None:
    if not isinstance(bandit, Bandit):
        mend = "; use Bandit([arm], discount)" if isinstance(bandit, Arm) else ""
        raise ValueError(
            f"bandit must be a jb.markov.Bandit, got a value of type {type(bandit).__name__}{mend}"
        )
    bandit.validate()


def check_indexable(bandit: Bandit, what: str) -> None:
    """Refuse what no number for each state of each arm can express."""
    mend = "markov.solve and the policy MarkovOptimal can"
    if bandit.has_pair_fees:
        raise ValueError(
            f"{what} cannot model fees that depend on the pair of arms, since each arm is valued without "
            f"knowing which other was played; {mend}"
        )
    if bandit.horizon is not None:
        raise ValueError(
            f"{what} cannot model a finite horizon, since each arm is valued without knowing how many rounds "
            f"are left; {mend}"
        )


def check_risk(risk: Any) -> None:
    if not isinstance(risk, RiskMeasure):
        raise TypeError(
            f"risk must be a RiskMeasure, such as jb.risk.Expectation(), got {reprlib.repr(risk)}"
        )
    risk.validate()
