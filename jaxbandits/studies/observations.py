"""A user's observations, from a CSV file that a study names."""

import csv
from pathlib import Path
from typing import Annotated

import pydantic

from jaxbandits.studies.base import Section, listed

_NUMBERS = pydantic.TypeAdapter(dict[int, pydantic.FiniteFloat])


class ObservationsFile(Section):
    """`{ file = "yields.csv" }`: headings, then a column for each arm. Empty cells are skipped."""

    file: Path
    columns: Annotated[list[str] | None, listed] = None  #: the headings to use, in order; by default, all

    def read(self, folder: Path) -> list[list[float]]:
        path = folder / self.file
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                headings, *rows = [[cell.strip() for cell in row] for row in csv.reader(file)] or [[]]
        except (OSError, UnicodeDecodeError, csv.Error) as error:
            raise ValueError(f"cannot read {path} as UTF-8 CSV: {error}") from error
        for number, row in enumerate(rows, 2):
            if any(row[len(headings) :]):
                raise ValueError(f"row {number} of {path} has more cells than there are headings")
        if self.columns is None and not all(name and _is_text(name) for name in headings):
            raise ValueError(
                f"{path} must start with a heading for each arm, got {headings}; "
                "if these are headings, list those to use under the key columns"
            )
        return [self._column(name, headings, rows) for name in self.columns or headings]

    def _column(self, name: str, headings: list[str], rows: list[list[str]]) -> list[float]:
        if headings.count(name) != 1:
            raise ValueError(f"{self.file} must have one column named {name!r}; its headings are {headings}")
        at = headings.index(name)
        cells = {number: row[at] for number, row in enumerate(rows, 2) if at < len(row) and row[at]}
        if not cells:
            raise ValueError(f"column {name!r} of {self.file} is empty")
        try:
            return list(_NUMBERS.validate_python(cells).values())
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            where = f"row {first['loc'][0]}, column {name!r} of {self.file}"
            raise ValueError(f"{where} must be a finite number, got {first['input']!r}") from None


def _is_text(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return True
    return False
