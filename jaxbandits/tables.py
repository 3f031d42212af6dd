"""Tables of results, as text, HTML and CSV. Labels stay plain text in each."""

import csv
import dataclasses
import io
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from tabulate import tabulate

from jaxbandits import files
from jaxbandits.intervals import Estimate


@dataclasses.dataclass(frozen=True, repr=False)
class Table:
    """Rows of text, numbers and estimates, all with the same keys."""

    rows: list[dict[str, Any]]
    headings: Mapping[str, str] = dataclasses.field(default_factory=dict)  #: shown in place of the keys
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        return "\n".join([self._render("simple"), *self._notes()])

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        return str(self._render("html")) + "".join(f"<p>{note}</p>" for note in self._notes())

    def to_csv(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write every number in full. An estimate takes three columns: NAME, NAME_low and NAME_high."""
        rows = [dict(cell for item in row.items() for cell in _csv_cells(*item)) for row in self.rows]
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerows([map(_as_text, rows[0] if rows else ()), *(row.values() for row in rows)])
        with files.atomic_write(path, overwrite=overwrite) as file:
            file.write(text.getvalue().encode())

    def _render(self, style: str) -> str:
        headings = [
            self.headings.get(key, key.replace("_", " ").replace("percent", "(%)"))
            for key in (self.rows[0] if self.rows else ())
        ]
        cells = [[_shown(value) for value in row.values()] for row in self.rows]
        return tabulate(cells, headings, tablefmt=style, disable_numparse=True)

    def _notes(self) -> list[str]:
        reasons = {
            f"{self.headings.get(key, key)} is undefined: {value.reason}.": None
            for row in self.rows
            for key, value in row.items()
            if isinstance(value, Estimate) and value.reason
        }
        return [*self.notes, *reasons]


def _shown(value: Any) -> str:
    if isinstance(value, Estimate):
        return str(value._replace(reason=""))
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def _csv_cells(key: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Estimate):
        return [(key + end, float(x)) for end, x in zip(("", "_low", "_high"), value, strict=False)]
    return [(key, _as_text(value) if isinstance(value, str) else value)]


def _as_text(label: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + label if label.startswith(("=", "+", "-", "@", "\t", "\r")) else label
