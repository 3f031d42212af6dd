"""Tables of results, as text, HTML, Markdown, LaTeX and CSV. Labels stay plain text in each."""

import collections
import csv
import dataclasses
import html
import io
import re
from collections.abc import Callable, Collection, Mapping, Sequence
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
    """Rows of text, numbers and estimates. It prints as text, and shows as a table in a notebook.

    Attributes:
        rows: a dictionary for each row, all with the same keys.
        headings: what to show in place of a key.
        notes: lines to show below. The reasons for undefined estimates are added to them.
        hidden: keys that only `rows` and `to_csv` give.
        marked: the row number and key of each entry to highlight, as `mark_best` finds them.
    """

    rows: list[dict[str, Any]]
    headings: Mapping[str, str] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()
    hidden: Collection[str] = ()
    marked: Collection[tuple[int, str]] = ()

    def __repr__(self) -> str:
        legend = ["* marks the best value."] * bool(self.marked)
        return "\n".join([self._render("simple", "{} *"), *legend, *self._notes()])

    def _repr_html_(self) -> str:
        return self.to_html()

    def select(self, *keys: str) -> "Table":
        """The table with only the columns `keys`, in that order."""
        self._check(keys)
        rows = [{key: row[key] for key in keys} for row in self.rows]
        return dataclasses.replace(
            self, rows=rows, hidden=(), marked={m for m in self.marked if m[1] in keys}
        )

    def mark_best(self, directions: Mapping[str, str], *, within: Sequence[str] = ()) -> "Table":
        """Highlight the best value of some columns: in bold, or in plain text with a star.

        Args:
            directions: "min" or "max" for each key to mark. Equal values are all marked.
            within: keys whose values group the rows. Each group has its own best.

        Returns:
            The marked table.
        """
        self._check([*directions, *within])
        groups, marked = collections.defaultdict(list), set(self.marked)
        for number, row in enumerate(self.rows if directions else ()):
            groups[tuple(row[key] for key in within)].append(number)
        for key, direction in directions.items():
            if direction not in ("min", "max"):
                raise ValueError(f"the best {key} must be 'min' or 'max', got {direction!r}")
            for numbers in groups.values():
                values = np.array([getattr(x := self.rows[i][key], "value", x) for i in numbers], float)
                best = (np.fmin if direction == "min" else np.fmax).reduce(values)
                marked |= {(numbers[i], key) for i in np.flatnonzero(values == best)}
        return dataclasses.replace(self, marked=marked)

    def to_html(self) -> str:
        """The table and its notes, marked so that a notebook does not typeset text between dollar signs."""
        table = self._render("unsafehtml", "<strong>{}</strong>", html.escape, html.escape)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

    def to_markdown(self, path: str | PathLike | None = None, *, overwrite: bool = False) -> str:
        """A pipe table, then its notes.

        Args:
            path: a file to write the text to as well.
            overwrite: whether to replace an existing file.

        Returns:
            The text.
        """
        parts = self._render("pipe", "**{}**", _markdown_text), *map(_markdown_text, self._notes())
        return _written("\n\n".join(parts) + "\n", path, overwrite)

    def to_latex(self, path: str | PathLike | None = None, *, overwrite: bool = False) -> str:
        """A `tabular` that needs no package, then its notes.

        Args:
            path: a file to write the text to as well.
            overwrite: whether to replace an existing file.

        Returns:
            The text.
        """
        table = self._render(
            "latex_raw", r"\textbf{{{}}}", _latex_text, lambda x: re.sub("(?<!e)-", "$-$", x)
        )
        return _written("\n\n".join([table, *map(_latex_text, self._notes())]) + "\n", path, overwrite)

    def to_csv(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write every number in full. An estimate takes three columns: NAME, NAME_low and NAME_high.

        Args:
            path: the file.
            overwrite: whether to replace an existing one.
        """
        rows = [dict(cell for item in row.items() for cell in _csv_cells(*item)) for row in self.rows]
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerows([map(_as_text, rows[0] if rows else ()), *(row.values() for row in rows)])
        _written(text.getvalue(), path, overwrite)

    def _check(self, keys: Sequence[str]) -> None:
        for key in keys:
            if self.rows and key not in self.rows[0]:
                raise ValueError(f"the columns are {', '.join(self.rows[0])}; got {key!r}")

    def _heading(self, key: str) -> str:
        return self.headings.get(key, key.replace("_", " ").replace("percent", "(%)"))

    def _render(
        self, style: str, bold: str, text: Callable[[str], str] = str, number: Callable[[str], str] = str
    ) -> str:
        def cell(row: int, key: str, value: Any) -> str:
            shown = (number if isinstance(value, Estimate | Real) else text)(_shown(value))
            return bold.format(shown) if (row, key) in self.marked else shown

        keys = [key for key in (self.rows[0] if self.rows else ()) if key not in self.hidden]
        headings = map(self._heading, keys)
        cells = [[cell(i, key, row[key]) for key in keys] for i, row in enumerate(self.rows)]
        return tabulate(cells, list(map(text, headings)), tablefmt=style, disable_numparse=True)

    def _notes(self) -> list[str]:
        reasons = {
            f"{self._heading(key)} {_lack(value)}: {value.reason}.": None
            for row in self.rows
            for key, value in row.items()
            if isinstance(value, Estimate) and value.reason and key not in self.hidden
        }
        return [*self.notes, *reasons]


def _lack(estimate: Estimate) -> str:
    return "is undefined" if np.isnan(estimate.value).any() else "has no interval"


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
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    return str(value)


def _csv_cells(key: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Estimate):
        return [(key + end, float(x)) for end, x in zip(("", "_low", "_high"), value, strict=False)]
    return [(key, _as_text(value) if isinstance(value, str) else value)]


def _as_text(label: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + label if label.startswith(("=", "+", "-", "@", "\t", "\r")) else label
