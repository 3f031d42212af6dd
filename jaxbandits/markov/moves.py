"""Tables with a row for each move: those that define an arm, and logs from which one is estimated."""

import reprlib
from typing import Any

import numpy as np
import scipy.sparse

from jaxbandits.core.labels import Names, check_names
from jaxbandits.runtime.machine import check_memory


def number_states(origins: Any, targets: Any, states: Any) -> tuple[np.ndarray, np.ndarray, Names]:
    """Both columns as positions in `states`, and the states' names.

    By default whole numbers are in rising order, and other labels in the order of their first rows.
    """
    columns = _as_text("origins", origins), _as_text("targets", targets)
    if len(columns[0]) != len(columns[1]):
        raise ValueError(f"there are {len(columns[0])} origins and {len(columns[1])} targets")
    seen = list(dict.fromkeys(columns[0] + columns[1]))
    if states is None:
        states = sorted(seen, key=int) if all(x.removeprefix("-").isdecimal() for x in seen) else seen
    states = list(range(states) if isinstance(states, int | np.integer) else states)
    names = check_names("states", states, len(states)) or ()
    position = {name: number for number, name in enumerate(names)}
    for label in (label for label in seen if label not in position):
        raise ValueError(f"a move names the state {label!r}, but the states are {reprlib.repr(list(names))}")
    first, second = (np.array([position[label] for label in column]) for column in columns)
    return first, second, names


def _as_text(what: str, column: Any) -> list[str]:
    labels = np.asarray(column, object)
    if labels.ndim != 1 or not len(labels):
        raise ValueError(f"{what} must be a list with a state for each move, got {reprlib.repr(column)}")
    # A column of whole numbers turns into floats wherever it meets a missing value.
    texts = [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels.tolist()]
    for row, (label, text) in enumerate(zip(labels, texts, strict=True)):
        if not text or (not isinstance(label, str) and text in ("nan", "None", "<NA>")):
            raise ValueError(f"{what}[{row}] is missing")
    return texts


def estimate(
    origins: np.ndarray, targets: np.ndarray, costs: np.ndarray, prior: tuple[Any, Any], strength: float
) -> tuple[Any, Any]:
    """Counts of moves with a prior's added, and the moves' costs, as SciPy matrices.

    `prior` holds two more: chances, and the costs of moves that were never logged.
    """
    chances, prior_costs = prior
    counts, sums = (
        scipy.sparse.csr_array((values, (origins, targets)), chances.shape)
        for values in (np.ones(len(costs)), costs)
    )
    weights = np.where(counts.sum(axis=1) > 0, strength, 1.0)
    means = sums * counts.power(-1) + prior_costs - prior_costs * counts.sign()
    return counts + scipy.sparse.diags_array(weights) @ chances, means


def uniform_prior(origins: np.ndarray, costs: np.ndarray, size: int) -> tuple[Any, Any]:
    """Every move equally likely, at the mean logged cost of its origin, or else of the whole log."""
    check_memory(100 * size**2, f"a uniform prior on {size:,} states")
    visits, sums = (np.bincount(origins, weights, size) for weights in (None, costs))
    means = np.where(visits > 0, sums / np.maximum(visits, 1), costs.mean())
    chances = np.full((size, size), 1 / size)
    return scipy.sparse.csr_array(chances), scipy.sparse.csr_array(np.repeat(means[:, None], size, axis=1))
