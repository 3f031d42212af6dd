"""The CSV files that describe a Markov bandit: labelled matrices, and lists of moves."""

import reprlib
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxbandits.core.labels import check_names
from jaxbandits.storage.data_files import DataFile
from jaxbandits.studies.inputs import CsvFile


def file_or(inline: Any) -> pydantic.PlainValidator:
    """For a key that holds a file's name, a table `{ file = ... }`, or a value of the type `inline`."""

    def validate(value: Any, info: pydantic.ValidationInfo) -> Any:
        if isinstance(value, str) or (isinstance(value, dict) and "file" in value) or inline is CsvFile:
            table = {"file": value} if isinstance(value, str) else value
            return CsvFile.model_validate(table, context=info.context)
        return pydantic.TypeAdapter(inline).validate_python(value)

    return pydantic.PlainValidator(validate)


File = Annotated[CsvFile | None, file_or(CsvFile)]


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
            f"got rows {reprlib.repr(list(labels))} and columns {reprlib.repr(headings)}"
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
        for place in np.flatnonzero(np.isnan(column) & (blank is None))[:1]:
            raise ValueError(f"row {list(data.rows)[place]}, column {heading!r} of {data.path} has no number")
    return [np.nan_to_num(column, nan=blank or 0) for column in columns.values()]
