"""Tables of results, as text, HTML, Markdown, LaTeX and CSV. Labels stay plain text in each."""

import csv
import dataclasses
import html
import io
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from jaxbandits.core.estimate import Estimate
from jaxbandits.storage import files

# Markup anywhere; what would make an address a link; what would start a list or a heading's underline.
_MARKDOWN_SIGNS = re.compile(r"[\\`*_{}\[\]#|~$^@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)")
_LATEX_SIGNS = str.maketrans(
    LATEX_ESCAPE_RULES
    | {"|": r"\textbar{}", '"': r'\texttt{"}', "`": r"\textasciigrave{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # after the end of a row, these would be its options
)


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
        """The table and its notes, marked so that a notebook does not typeset text between dollar signs."""
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return f'<div class="tex2jax_ignore mathjax_ignore">{self._render("html")}{notes}</div>'

    def to_markdown(self, path: str | PathLike | None = None, *, overwrite: bool = False) -> str:
        """A pipe table, then its notes. The text is also written to `path`, if given."""
        parts = self._render("pipe", _markdown_text), *map(_markdown_text, self._notes())
        return _written("\n\n".join(parts) + "\n", path, overwrite)

    def to_latex(self, path: str | PathLike | None = None, *, overwrite: bool = False) -> str:
        """A `tabular` that needs no package, then its notes. The text is also written to `path`, if given."""
        table = self._render("latex_raw", _latex_text, lambda number: re.sub("(?<!e)-", "$-$", number))
        return _written("\n\n".join([table, *map(_latex_text, self._notes())]) + "\n", path, overwrite)

    def to_csv(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write every number in full. An estimate takes three columns: NAME, NAME_low and NAME_high."""
        rows = [dict(cell for item in row.items() for cell in _csv_cells(*item)) for row in self.rows]
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerows([map(_as_text, rows[0] if rows else ()), *(row.values() for row in rows)])
        _written(text.getvalue(), path, overwrite)

    def _render(
        self, style: str, text: Callable[[str], str] = str, number: Callable[[str], str] = str
    ) -> str:
        headings = [
            self.headings.get(key, key.replace("_", " ").replace("percent", "(%)"))
            for key in (self.rows[0] if self.rows else ())
        ]
        cells = [
            [
                (number if isinstance(value, Estimate | Real) else text)(_shown(value))
                for value in row.values()
            ]
            for row in self.rows
        ]
        return tabulate(cells, list(map(text, headings)), tablefmt=style, disable_numparse=True)

    def _notes(self) -> list[str]:
        reasons = {
            f"{self.headings.get(key, key)} is undefined: {value.reason}.": None
            for row in self.rows
            for key, value in row.items()
            if isinstance(value, Estimate) and value.reason
        }
        return [*self.notes, *reasons]


def _written(text: str, path: str | PathLike | None, overwrite: bool) -> str:
    if path is not None:
        with files.atomic_write(path, overwrite=overwrite) as file:
            file.write(text.encode())
    return text


def _markdown_text(label: str) -> str:
    return html.escape(_MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(label.split())), quote=False)


def _latex_text(label: str) -> str:
    # Braces keep dashes and apostrophes from joining into one sign.
    return re.sub(r"([-'])(?=\1)", r"\1{}", " ".join(label.split()).translate(_LATEX_SIGNS))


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
