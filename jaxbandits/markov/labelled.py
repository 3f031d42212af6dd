"""Vectors and matrices with labels, put into the order of the states or arms."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jaxbandits.core.labels import Names, check_names, in_order, labels_of


def has_labels(value: Any) -> bool:
    """Whether `value` is a dictionary, a series or a frame."""
    return hasattr(value, "keys") and not scipy.sparse.issparse(value)


def row_labels(value: Any) -> Names | None:
    """The labels of a vector's entries or a matrix's rows, or else its columns. Positions are no labels."""
    if not has_labels(value):
        return None
    axes = [_positions(value.index), value] if hasattr(value, "columns") else [value]
    return next((labels for labels in map(labels_of, axes) if labels and not _is_numbering(labels)), None)


def _is_numbering(labels: Names) -> bool:
    """Whether the labels are 0, 1, ... in some order."""
    return set(labels) == set(map(str, range(len(labels))))


def aligned(what: str, value: Any, names: Names | None, *, missing: float | None = None) -> Any:
    """A vector or a square matrix in the order of `names`. What has no labels keeps its order.

    Without names, labels 0, 1, ... are positions. In a row given as a dictionary, entries left out are
    `missing`, if that is given.
    """
    if has_labels(value) and hasattr(value, "columns"):
        rows, columns = (
            _ordered(f"the {axis} of {what}", _positions(labels, f"the {axis} of {what}"), names)
            for axis, labels in (("rows", value.index), ("columns", value.columns))
        )
        try:
            return value.to_numpy(float, na_value=np.nan)[np.ix_(rows, columns)]
        except ValueError as error:
            raise ValueError(f"{what} must hold only numbers; {error}") from None
    value = _ordered(what, value, names) if has_labels(value) else value
    if not isinstance(value, list | tuple) or not any(map(has_labels, value)):
        return value
    if missing is not None:
        blank = dict.fromkeys(names or map(str, range(len(value))), missing)
        value = [
            blank | {str(k): x for k, x in row.items()} if isinstance(row, Mapping) else row for row in value
        ]
    return [_ordered(f"each row of {what}", row, names) for row in value]


def _positions(labels: Sequence[Any], what: str = "the labels") -> dict[Any, int]:
    check_names(what, labels, len(labels))
    return {label: position for position, label in enumerate(labels)}


def _ordered(what: str, value: Any, names: Names | None) -> Any:
    labels = labels_of(value)
    if names is None and labels is not None and _is_numbering(labels):
        names = tuple(map(str, range(len(labels))))
    return in_order(what, value, names)
