"""The CSV files that describe a Markov bandit: labelled matrices, and lists of moves."""

import reprlib
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxbandits.core.labels import check_names
from jaxbandits.storage.data_files import DataFile
from jaxbandits.studies.inputs import CsvFile


def _file(value: Any, info: pydantic.ValidationInfo) -> CsvFile:
    return CsvFile.model_validate({"file": value} if isinstance(value, str) else value, context=info.context)


def _file_or_numbers(value: Any, info: pydantic.ValidationInfo) -> Any:
    is_file = isinstance(value, str) or (isinstance(value, dict) and isinstance(value.get("file"), str))
    return _file(value, info) if is_file else value


# A file is given by its name, or as a table `{ file = ... }`.
File = Annotated[CsvFile | None, pydantic.PlainValidator(_file)]
FileOrNumbers = Annotated[Any, pydantic.PlainValidator(_file_or_numbers)]


def labelled(value: Any, *, blank: float | None = None) -> Any:
    """A file's matrix as a dictionary of rows, or its one column as a dictionary. Other values pass through.

    The first column labels the rows. Empty cells are `blank`, or else an error.
    """
    if not isinstance(value, CsvFile):
        return value
    data = value.read()
    corner, *headings = data.headings
    labels = check_names(f"the first column of {data.path}", data.text(corner), len(data.rows)) or ()
    is_matrix = sorted(headings) == sorted(labels)
    if not is_matrix and (len(headings) != 1 or blank is not None):
        raise ValueError(
            f"{data.path} must have the same labels in its first column and its first row, after the corner; "
            f"only rows have {reprlib.repr([x for x in labels if x not in headings])}, "
            f"and only columns {reprlib.repr([x for x in headings if x not in labels])}"
        )
    rows = np.column_stack(_filled(data, headings, blank)).tolist()
    entries = [dict(zip(headings, row, strict=True)) if is_matrix else row[0] for row in rows]
    return dict(zip(labels, entries, strict=True))


def moves(file: CsvFile, *numbers: str, numbered: bool) -> tuple[list[Any], dict[str, Any]]:
    """The columns `from`, `to` and `numbers`; and `costs` or `rewards`, as a keyword of `Arm.from_moves`.

    With `numbered`, states that are all whole numbers are read as such, which puts them in rising order.
    """
    data = file.read()
    found = [name for name in ("cost", "reward") if name in map(str.casefold, data.headings)]
    if len(found) != 1:
        raise ValueError(
            f"{data.path} must have a column named 'cost' or one named 'reward'; "
            f"its headings are {reprlib.repr(data.headings)}"
        )
    ends: list[Any] = [data.text(heading) for heading in ("from", "to")]
    for row, *states in zip(data.rows, *ends, strict=True):
        if not all(states):
            raise ValueError(f"row {row} of {data.path} must name the states 'from' and 'to'")
    if numbered and all(state.isdecimal() for column in ends for state in column):
        ends = [list(map(int, column)) for column in ends]
    *columns, amounts = _filled(data, [*numbers, *found], None)
    return [*ends, *columns], {f"{found[0]}s": amounts}


def _filled(data: DataFile, headings: list[str], blank: float | None) -> list[np.ndarray]:
    columns = data.numbers(headings)
    for heading, column in columns.items():
        allowed = np.array([blank is not None and not cell for cell in data.text(heading)], bool)
        for place in np.flatnonzero(np.isnan(column) & ~allowed)[:1]:
            raise ValueError(f"row {list(data.rows)[place]}, column {heading!r} of {data.path} has no number")
    return [np.nan_to_num(column, nan=blank or 0) for column in columns.values()]
