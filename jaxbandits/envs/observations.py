"""From observations as people hold them to a named vector of rewards for each arm."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbandits.core.labels import Names, check_names, labels_of
from jaxbandits.core.tracing import is_traced

_NO_ARM = re.compile(
    r"(unnamed.*|level_\d+|index|idx|id|.*[ _]id|row|obs(ervation)?|no\.?|#|year|quarter|month|week|day|hour"
    r"|date|time|timestamp|period|round|step|trial|run|episode|seed|subject|arm|action|treatment|variant|group)?",
    re.IGNORECASE,
)
_MEND = (
    "List the arms' columns as names=[...] (columns = [...] in a study file); or, where each row is one "
    "observation, name its two columns as arm= and reward="
)


def by_arm(observations: Any, names: Any, arm: Any, reward: Any) -> tuple[list[Any], Names | None]:
    """Each arm's observations less the missing ones, and the arms' names."""
    names = check_names("names", names, None)
    if hasattr(observations, "groups"):
        observations = {key: _column(group, reward, "reward") for key, group in observations}
    elif arm is not None or reward is not None:
        observations = _grouped(_column(observations, arm, "arm"), _column(observations, reward, "reward"))
    elif hasattr(observations, "keys") and names is None:
        _refuse_other_columns(observations)

    if hasattr(observations, "keys"):
        keys = check_names("the arms' labels", observations.keys(), None)
        columns = dict(zip(keys or (), (column for _, column in observations.items()), strict=True))
        if names is None or (labels_of(observations) is None and not columns.keys() >= set(names)):
            return list(map(_present, columns.values())), names or labels_of(observations)
        return [_present(_column(columns, name, "names")) for name in names], names
    if isinstance(observations, str) or not np.iterable(observations):
        raise ValueError(
            f"observations must be a list of numbers for each arm, got {reprlib.repr(observations)}"
        )
    return [
        _present(row) if np.ma.isMaskedArray(row) or hasattr(row, "keys") else row for row in observations
    ], names


def _column(table: Any, name: Any, argument: str) -> Any:
    if name is None and getattr(table, "ndim", None) == 1:
        return table
    headings = list(table.keys()) if hasattr(table, "keys") else []
    if name not in headings:
        raise ValueError(f"{argument} must name one of the columns {reprlib.repr(headings)}, got {name!r}")
    return table[name]


def _grouped(arms: Any, rewards: Any) -> dict[Any, Any]:
    """In the order of the arms' sorted labels, as `groupby` gives them."""
    if len(arms) != len(rewards):
        raise ValueError(f"there are {len(arms)} arms for {len(rewards)} rewards")
    paid, known = ~_missing(rewards), ~_missing(arms)
    for row in np.flatnonzero(paid & ~known)[:1]:
        raise ValueError(f"observation {row + 1} has a reward but no arm")
    labels, group = np.unique(np.asarray(arms)[known], return_inverse=True)
    order, values = np.argsort(group, kind="stable"), np.ma.masked_array(np.asarray(rewards), ~paid)[known]
    groups = np.split(values[order], np.bincount(group).cumsum()[:-1])
    whole = labels.dtype.kind == "f" and (labels == np.rint(labels)).all()
    return dict(zip((labels.astype(int) if whole else labels).tolist(), groups, strict=False))


def _missing(column: Any) -> np.ndarray:
    if hasattr(column, "isna"):
        return np.asarray(column.isna())
    values = np.asarray(column)
    return np.ma.getmaskarray(column) | (values != values) | (values.astype(object) == None)  # noqa: E711


def _present(column: Any) -> Any:
    if is_traced(column) or not np.iterable(column) or isinstance(column, str):
        return column
    values = np.asarray(column)[~_missing(column)]
    return np.asarray(values.tolist()) if values.dtype == object else values


def _refuse_other_columns(table: Mapping[Any, Any]) -> None:
    """A year or a row number would otherwise be the best arm."""
    columns = {str(name): _present(column) for name, column in table.items()}
    counters = [name for name, values in columns.items() if _counts_rows(values)]
    for name, values in columns.items():
        if _NO_ARM.fullmatch(name.strip()):
            cause = "by its heading"
        elif not is_traced(values) and np.size(values) and np.asarray(values).dtype.kind not in "biuf":
            cause = f"since it holds {np.ravel(values)[:1].tolist()[0]!r}"
        elif name in counters and len(counters) < len(columns) and hasattr(table, "columns"):
            cause = "since it counts rows or years"
        else:
            continue
        raise ValueError(f"the column {name!r} is no arm, {cause}. {_MEND}")


def _counts_rows(values: Any) -> bool:
    """Whether these are years in order, or whole numbers that rise by equal steps."""
    values = np.asarray([] if is_traced(values) else values)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or len(values) < 2 or (values % 1).any():
        return False
    steps = np.diff(values.astype(float))
    years = ((values >= 1900) & (values <= 2100)).all() and (
        np.isin(steps, (0, 1)).all() or (steps == -1).all()
    )
    return bool(steps.any() and (years or (len(values) >= 6 and steps[0] > 0 and (steps == steps[0]).all())))
