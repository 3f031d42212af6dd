"""A Markov arm, dense or sparse, and the ways to build one."""

import contextlib
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.labels import Names, check_names
from jaxbandits.core.precision import as_float64, precise
from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import array_module, is_traced
from jaxbandits.markov import moves
from jaxbandits.markov.fixed_points import SMALL
from jaxbandits.markov.labelled import aligned, row_labels
from jaxbandits.markov.sparse import SparseMatrix

_COSTS, _COLUMN = Range(ndim=(1, 2)), Range(ndim=(1,))
_TRANSITIONS = "the arm's transitions"


class Arm(Parameterized):
    """A Markov chain that moves, and incurs a cost, only when it is played.

    Frames, series and dictionaries are aligned by their labels, which name the states. Numbers are kept in
    float64, whatever JAX's default.

    Args:
        transitions: [n, n]; row x is the distribution of the next state. An array, a SciPy sparse matrix, a
            frame, or a dictionary of rows, each a dictionary that may leave out its zeros.
        costs: [n, n] for each move from x to y, in any of those forms, or [n] for each state left.
        states: the states' names, in order. By default, the labels of the rows.
        name: the arm's name, for tables and errors.
        normalize: divide each row by its sum, whatever that is. Otherwise it must be within 1e-5 of 1.

    Attributes:
        transitions: [n, n], with rows that sum to 1; a `SparseMatrix` if the arm was built from sparse data.
        costs: [n], or a matrix of the same kind as `transitions`.
        states: the states' names, or None if they are only numbered.
        name: the arm's name, or None.

    >>> arm = Arm({"new": {"new": 0.9, "worn": 0.1}, "worn": {"worn": 1}}, {"worn": 3, "new": 1})
    >>> print(arm.states, arm.costs)
    ('new', 'worn') [1. 3.]
    """

    transitions: Any
    costs: Any
    states: Names | None = eqx.field(static=True)
    name: str | None = eqx.field(static=True)

    def __init__(
        self,
        transitions: Any,
        costs: Any,
        *,
        states: Iterable[Any] | None = None,
        name: str | None = None,
        normalize: bool = False,
    ) -> None:
        self.name = name = None if name is None else str(name)
        with _naming(name):
            names = _state_names(states, transitions, costs)
            rows = _as_matrix(aligned(_TRANSITIONS, transitions, names, missing=0))
            self.states = names = check_names("states", names, rows.shape[0])
            # Even a rounding error in a row's sum is magnified by 1 / (1 - discount).
            self.transitions = rows = _divide_rows(rows, _row_sums(rows, names, must_be_1=not normalize))
            self.costs = _as_costs(costs, rows, names)

    @classmethod
    def from_rewards(cls, transitions: Any, rewards: Any, **options: Any) -> "Arm":
        """The arm whose costs are the negatives of `rewards`.

        Args:
            transitions: as for `Arm`.
            rewards: [n, n] or [n], in any form that `Arm` takes for costs.
            **options: `states`, `name` and `normalize`, as for `Arm`.
        """
        arm = cls(transitions, rewards, **options)
        costs = arm.costs
        if isinstance(costs, SparseMatrix):
            return arm.having(costs=costs.holding(-values for values in costs.values))
        return arm.having(costs=-costs)

    @classmethod
    def from_moves(
        cls,
        origins: Any,
        targets: Any,
        probabilities: Any,
        costs: Any = None,
        *,
        rewards: Any = None,
        states: Iterable[Any] | int | None = None,
        name: str | None = None,
        normalize: bool = False,
    ) -> "Arm":
        """A sparse arm, from the columns of a table with a row for each possible move.

        Rows with the same origin and target are different outcomes, so a move's cost can be random.

        Args:
            origins: [moves], the state left, as a label or a number.
            targets: [moves], the state reached.
            probabilities: [moves]; those of each origin sum to 1. They may be traced, as may the costs.
            costs: [moves]. Give these or `rewards`.
            rewards: [moves], the negatives of the costs.
            states: the states in order, or their number. By default whole numbers are in rising order, and
                other labels in the order of their first rows.
            name: as for `Arm`.
            normalize: as for `Arm`.

        >>> arm = Arm.from_moves(["up", "up", "down"], ["up", "down", "down"], [0.9, 0.1, 1], [-5, 20, 0])
        >>> arm.states, arm.num_moves
        (('up', 'down'), 3)
        """
        with _naming(name):
            origins, targets, names = moves.number_states(origins, targets, states)
            columns = (
                _column("probabilities", probabilities, len(origins)),
                _cost_column(costs, rewards, len(origins)),
            )
        matrices = (SparseMatrix.of(origins, targets, column, len(names)) for column in columns)
        return cls(*matrices, states=_unless_numbered(names), name=name, normalize=normalize)

    @classmethod
    def from_log(
        cls,
        origins: Any,
        targets: Any,
        costs: Any = None,
        *,
        rewards: Any = None,
        prior: "Arm | Literal['uniform'] | None" = None,
        strength: float = 1.0,
        states: Iterable[Any] | int | None = None,
        name: str | None = None,
    ) -> "Arm":
        """A sparse arm estimated from a log with a row for each move that was seen.

        A row of the transitions is the mean of a Dirichlet posterior: the logged counts plus `strength`
        times the prior's row, divided by their sum. A move costs the mean of its logged costs, or what the
        prior says if it was never seen.

        Args:
            origins: [moves], the state left, as a label or a number.
            targets: [moves], the state reached.
            costs: [moves]. Give these or `rewards`.
            rewards: [moves], the negatives of the costs.
            prior: an arm on the same states, or "uniform": all moves equally likely, each at the mean
                logged cost of its origin, or else of the whole log. With None, the log must leave each state.
            strength: how many logged moves from each state the prior is worth. With 0, it is used only in
                states that the log never leaves.
            states: as for `from_moves`. By default the prior's, if that is an arm.
            name: as for `Arm`.

        >>> arm = Arm.from_log("a a a".split(), "a a b".split(), [1, 3, 5], prior="uniform", strength=2)
        >>> print(np.asarray(arm.transitions).tolist(), arm.move_costs.tolist())
        [[0.6, 0.4], [0.5, 0.5]] [[2.0, 5.0], [3.0, 3.0]]
        """
        with _naming(name):
            if states is None and isinstance(prior, Arm):
                states = prior.states or prior.size
            origins, targets, names = moves.number_states(origins, targets, states)
            costs = np.asarray(_cost_column(costs, rewards, len(origins)))
            strength = float(Range(low=0).check("strength", strength))
            believed = _prior_matrices(prior, origins, costs, names)
        counts, means = moves.estimate(origins, targets, costs, believed, strength)
        return cls(counts, means, states=_unless_numbered(names), name=name, normalize=True)

    def validate(self) -> None:
        """Raise ValueError, naming the row, unless rows are distributions and costs are finite."""
        with _naming(self.name):
            _row_sums(_as_matrix(self.transitions), self.states, must_be_1=True)
            _check_cost_shape(self.costs.shape, self.size)
            for costs in self.costs.values if isinstance(self.costs, SparseMatrix) else [self.costs]:
                _COSTS.check("the arm's costs", costs)

    @property
    def size(self) -> int:
        """The number of states, n."""
        return self.transitions.shape[0]

    @property
    def num_moves(self) -> int:
        """How many moves can happen. Where probabilities are traced, all that are stored count."""
        stored = [probabilities for _, _, probabilities, _ in self.groups()]
        return sum(x.size if is_traced(x) else int(np.count_nonzero(np.asarray(x) > 0)) for x in stored)

    @property
    def move_costs(self) -> Array:
        """The mean cost of each move from x to y, as a dense matrix [n, n]."""
        xp = array_module(self)
        if not isinstance(self.costs, SparseMatrix):
            return as_float64(
                xp.broadcast_to(xp.asarray(self.costs).reshape(self.size, -1), self.transitions.shape)
            )
        weighted = self.costs.holding(
            xp.asarray(chances) * xp.asarray(costs) for _, _, chances, costs in self.groups()
        ).toarray()
        chances = self.transitions.toarray()
        return as_float64(weighted / xp.where(chances > 0, chances, 1))

    def groups(self) -> list[tuple[Any, Any, Any, Any]]:
        """The moves as stored: states [r], and successors, probabilities and costs [width, r], by group.

        A dense arm is one group, with None for its states and successors. Costs by state have a width of 1.
        """
        rows, costs = self.transitions, self.costs
        if not isinstance(rows, SparseMatrix):
            rows, costs = (array_module(x).asarray(x) for x in (rows, costs))
            return [(None, None, rows.T, costs.reshape(self.size, -1).T)]
        xp = array_module(rows.rows, costs)
        costs = (
            costs.values
            if isinstance(costs, SparseMatrix)
            else [xp.asarray(costs)[r][None] for r in rows.rows]
        )
        return list(zip(rows.rows, rows.columns, rows.values, costs, strict=True))

    def prepare(self) -> "Arm":
        """The arm as compiled programs take it: without names, and sparse if most entries are zero."""
        arm, rows = self.having(states=None, name=None), self.transitions
        if isinstance(rows, SparseMatrix) or is_traced(rows) or self.size <= SMALL:
            return arm
        if 4 * self.num_moves > self.size**2:
            return arm
        sparse = SparseMatrix.from_matrix(np.asarray(rows))
        costs = array_module(self.costs).asarray(self.costs)
        return arm.having(transitions=sparse, costs=costs if costs.ndim == 1 else sparse.pick(costs))


def check_arm(arm: Any) -> None:
    if not isinstance(arm, Arm):
        mend = "; pass one of its .arms, or use bandit_indices" if hasattr(arm, "arms") else ""
        raise ValueError(f"arm must be a jb.markov.Arm, got a value of type {type(arm).__name__}{mend}")
    arm.validate()


@contextlib.contextmanager
def _naming(name: str | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if name is None:
            raise
        raise ValueError(f"{name}: {error}") from None


def _state_names(states: Any, transitions: Any, costs: Any) -> Names | None:
    if states is not None:
        states = [states] if isinstance(states, str) else list(states)
        return check_names("states", states, len(states))
    return row_labels(transitions) or row_labels(costs)


def _unless_numbered(names: Names) -> Names | None:
    return None if names == tuple(map(str, range(len(names)))) else names


def _as_matrix(transitions: Any) -> Any:
    if isinstance(transitions, SparseMatrix):
        return transitions
    is_sparse = scipy.sparse.issparse(transitions)
    rows = transitions if is_sparse else Range(ndim=(2,)).check_shape(_TRANSITIONS, transitions)
    if len(rows.shape) != 2 or rows.shape[0] != rows.shape[1] or not rows.shape[0]:
        raise ValueError(f"{_TRANSITIONS} must be square, got shape {rows.shape}")
    if is_sparse:
        return SparseMatrix.from_matrix(rows)
    return rows.astype(float) if is_traced(rows) else np.asarray(rows, np.float64)


def _row_sums(rows: Any, names: Names | None, *, must_be_1: bool) -> Any:
    """The sum of each row, once its entries are known to be chances."""
    xp = array_module(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        if isinstance(rows, SparseMatrix):
            least = rows.by_row([xp.asarray(values).min(axis=0) for values in rows.values])
            sums = rows.by_row([xp.asarray(values).sum(axis=0) for values in rows.values])
        else:
            least, sums = rows.min(axis=1), rows.sum(axis=1)
    if is_traced(rows):
        return sums

    def first(faulty: np.ndarray) -> Iterator[tuple[int, str]]:
        for row in np.flatnonzero(faulty)[:1].tolist():
            yield row, f"row {row if names is None else repr(names[row])} of {_TRANSITIONS}"

    for row, where in first(~(least >= 0) | ~np.isfinite(sums)):
        found = sums[row] if least[row] >= 0 else least[row]
        raise ValueError(f"{where} must hold finite numbers of at least 0, got {found}")
    for _, where in first(sums == 0):
        raise ValueError(f"{where} must not be all zero; a state that absorbs has a move to itself")
    for row, where in first(must_be_1 & (np.abs(sums - 1) > 1e-5)):
        raise ValueError(
            f"{where} must sum to 1, got {sums[row]:.6g}; set normalize to divide rows by their sums"
        )
    return sums


def _divide_rows(rows: Any, sums: Any) -> Any:
    if not isinstance(rows, SparseMatrix):
        return as_float64(rows / sums[:, None])
    groups = zip(rows.rows, rows.values, strict=True)
    return rows.holding(
        as_float64(array_module(rows).asarray(values) / sums[each][None]) for each, values in groups
    )


def _as_costs(costs: Any, rows: Any, names: Names | None) -> Any:
    name, is_sparse = "the arm's costs", isinstance(rows, SparseMatrix)
    if isinstance(costs, SparseMatrix):
        layouts = [jax.tree.leaves(matrix.columns) for matrix in (costs, rows) if is_sparse]
        if is_sparse and (is_traced(layouts) or eqx.tree_equal(*layouts)):
            return costs
        costs = costs.toarray()
    if scipy.sparse.issparse(costs):
        _check_cost_shape(costs.shape, rows.shape[0])
        if is_sparse and costs.ndim == 2:
            return rows.pick(costs)
        costs = costs.toarray()
    costs = precise(_COSTS, name, aligned(name, costs, names, missing=0))
    _check_cost_shape(costs.shape, rows.shape[0])
    return rows.pick(array_module(costs).asarray(costs)) if is_sparse and costs.ndim == 2 else costs


def _check_cost_shape(shape: tuple[int, ...], size: int) -> None:
    if shape not in ((size, size), (size,)):
        raise ValueError(f"an arm of {size} states cannot have costs of shape {shape}")


def _column(what: str, values: Any, length: int) -> Any:
    column = _COLUMN.check(what, values)
    if len(column) != length:
        raise ValueError(f"there are {length} moves and {len(column)} {what}")
    return column.astype(float)


def _cost_column(costs: Any, rewards: Any, length: int) -> Any:
    if (costs is None) == (rewards is None):
        raise ValueError("give either costs or rewards")
    return -_column("rewards", rewards, length) if costs is None else _column("costs", costs, length)


def _prior_matrices(prior: Any, origins: np.ndarray, costs: np.ndarray, names: Names) -> tuple[Any, Any]:
    size = len(names)
    if prior is None:
        if never_left := [names[x] for x in np.setdiff1d(np.arange(size), origins)]:
            raise ValueError(
                f"the log never leaves the states {reprlib.repr(never_left)}; "
                "give a prior: an arm, or 'uniform'"
            )
        return (scipy.sparse.csr_array((size, size)),) * 2
    if isinstance(prior, str) and prior == "uniform":
        return moves.uniform_prior(origins, costs, size)
    if not isinstance(prior, Arm) or prior.size != size:
        raise ValueError(f"prior must be 'uniform' or an Arm of {size} states, got {reprlib.repr(prior)}")
    order = aligned(
        "the prior's states", dict(zip(prior.states or range(size), range(size), strict=True)), names
    )
    chances, weighted = scipy.sparse.csr_array((size, size)), scipy.sparse.csr_array((size, size))
    for states, successors, probabilities, each in jax.tree.map(np.asarray, prior.groups()):
        places = np.indices((size, size))[::-1] if states is None else np.broadcast_arrays(states, successors)
        where = tuple(np.ravel(axis) for axis in places)
        chances += scipy.sparse.csr_array((probabilities.ravel(), where), (size, size))
        weighted += scipy.sparse.csr_array(((probabilities * each).ravel(), where), (size, size))
    return chances[order][:, order], (weighted * chances.power(-1))[order][:, order]
