"""The one reader of users' CSV files."""

import csv
import dataclasses
import io
import math
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np

_SEPARATORS = ",", ";", "\t", "|"
_LINES_TO_SNIFF = 30
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "#n/a", "null"), math.nan)
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclasses.dataclass(frozen=True)
class DataFile:
    """A table of text, from which columns are taken as names or as numbers.

    Attributes:
        path: where it was read.
        headings: one for each column. A column without one is called `Unnamed: 0`, by its position.
        rows: the cells of each row below the headings, by the row's number in a spreadsheet.
        separator: what stands between cells.
        decimal: the decimal mark, if the user has named it.
    """

    path: Path
    headings: list[str]
    rows: dict[int, list[str]]
    separator: str
    decimal: str | None

    def text(self, heading: str) -> list[str]:
        """One column's cells, as they were typed. The case of `heading` counts only where it must."""
        heading = unicodedata.normalize("NFC", heading)
        found = [at for at, name in enumerate(self.headings) if name == heading]
        found = found or [
            at for at, name in enumerate(self.headings) if name.casefold() == heading.casefold()
        ]
        if len(found) != 1:
            raise ValueError(
                f"{self.path} must have one column named {heading!r}; its headings are {self.headings!r:.300}"
            )
        return [row[found[0]] for row in self.rows.values()]

    def numbers(self, headings: Iterable[str]) -> dict[str, np.ndarray]:
        """These columns as float64 arrays of shape [rows]. True is 1, False is 0, and a missing value NaN."""
        columns = {heading: self.text(heading) for heading in headings}
        mark = self.decimal or self._decimal_mark(columns)
        return {
            heading: np.array(
                [self._number(*cell, heading, mark) for cell in zip(cells, self.rows, strict=True)]
            )
            for heading, cells in columns.items()
        }

    def _decimal_mark(self, columns: dict[str, list[str]]) -> str:
        """Commas go with semicolons, and points with the rest. Otherwise a cell must leave no doubt."""
        usual, other = ",." if self.separator == ";" else ".,"
        cells = [cell for column in columns.values() for cell in column]
        unusual = [cell for cell in cells if other in cell]
        if not unusual or any(usual in cell for cell in cells):
            return usual
        if all(map(_LIKE_THOUSANDS.fullmatch, unusual)):
            raise ValueError(
                f"{unusual[0]!r} in {self.path} may have a decimal mark or a thousands separator; "
                f'set decimal = "{other}" beside the file\'s name, or save it without thousands separators'
            )
        return other

    def _number(self, cell: str, row: int, heading: str, mark: str) -> float:
        hint = ""
        if ("." if mark == "," else ",") in cell:
            hint = f"; the decimal mark here is {mark!r}, and thousands must not be separated"
        else:
            try:
                if not math.isinf(number := float(cell.replace(",", "."))):
                    return number
            except ValueError:
                if cell.casefold() in _WORDS:
                    return _WORDS[cell.casefold()]
        where = f"row {row}, column {heading!r} of {self.path}"
        raise ValueError(f"{where} must be a finite number, got {reprlib.repr(cell)}{hint}")


def read_csv(path: str | PathLike, *, separator: str | None = None, decimal: str | None = None) -> DataFile:
    """Read a UTF-8 table with a row of headings. Titles above it, and empty rows and columns, are left out.

    Args:
        path: the file.
        separator: the character between cells; by default, CleverCSV finds it.
        decimal: "." or ","; by default, the one that the numbers show.

    Returns:
        The table, as text.
    """
    import clevercsv  # here, so that a run without data files does not wait for it

    try:
        text = unicodedata.normalize("NFC", Path(path).read_text(encoding="utf-8-sig"))
        if separator is None:
            sample = "\n".join(text.split("\n", _LINES_TO_SNIFF)[:_LINES_TO_SNIFF])
            dialect = clevercsv.Sniffer().sniff(sample, delimiters=_SEPARATORS)
            separator = (dialect and dialect.delimiter) or ","
        lines = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True))
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" ({error})') from error
    except (OSError, csv.Error, clevercsv.Error) as error:
        raise ValueError(f"cannot read {path} as CSV: {error}") from error
    rows = {number: [cell.strip() for cell in line] for number, line in enumerate(lines, 1)}
    headings, rows = _below_headings(path, {number: row for number, row in rows.items() if any(row)})
    return DataFile(Path(path), headings, rows, separator, decimal)


def _below_headings(
    path: str | PathLike, rows: dict[int, list[str]]
) -> tuple[list[str], dict[int, list[str]]]:
    """The headings, and rows of their length. A title fills only its first cell."""
    if not rows:
        raise ValueError(f"{path} is empty")
    first = next((number for number, row in rows.items() if any(row[1:])), min(rows))
    headings = rows[first]
    body = {number: row + [""] * (len(headings) - len(row)) for number, row in rows.items() if number > first}
    for number, row in body.items():
        if any(row[len(headings) :]):
            raise ValueError(
                f"row {number} of {path} has more cells than there are headings in row {first}, "
                f"{headings!r:.200}; give each column a heading, and delete any rows above the headings"
            )
    used = [at for at, heading in enumerate(headings) if heading or any(row[at] for row in body.values())]
    names = [headings[at] or f"Unnamed: {at}" for at in used]
    return names, {number: [row[at] for at in used] for number, row in body.items()}
