"""A comparison of policies on one environment, or over a grid of parameters."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pydantic
from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.plots.sweeps import cell_label, sweep_heatmap, sweep_lines
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.sweep import Sweep
from jaxbandits.runs.simulation import comparison_work
from jaxbandits.runs.sweep import sweep_work
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.base import Count, Number, Outputs, Study, Whole
from jaxbandits.studies.building import EnvTable, PolicyTables, Spaced

_MOST_PANELS = 24


def _axes(table: Any, prefix: str = "") -> dict[str, list]:
    """TOML reads `env.budget = [...]` as a table within a table; here it is one name again."""
    if not isinstance(table, dict) or not table:
        raise ValueError(f"must be a table of parameters and their values, got {table!r}")
    axes: dict[str, list] = {}
    for key, values in table.items():
        if isinstance(values, dict) and not values.keys() & {"from", "to", "count"}:
            axes |= _axes(values, f"{prefix}{key}.")
        elif isinstance(values, dict):
            # Twelve digits, so that a step of 0.1 gives 0.3, and whole numbers come out whole.
            axes[prefix + key] = [float(f"{x:.12g}") for x in Spaced.model_validate(values).values()]
        else:
            axes[prefix + key] = values if isinstance(values, list) else [values]
    return axes


class SimulationStudy(Study):
    env: EnvTable
    policies: PolicyTables
    horizon: Count
    repetitions: Count
    seed: Whole = 0
    rho: Annotated[Number, pydantic.Field(ge=0)] | None = None
    tail: Annotated[Number, pydantic.Field(gt=0, le=1)] | None = None
    sweep: Annotated[dict[str, list] | None, pydantic.BeforeValidator(_axes)] = None

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        fields: dict[str, Any] = dict(self, portable=True)
        over, rho, tail = map(fields.pop, ("sweep", "rho", "tail"))
        if over is None:
            yield comparison_work(**fields)
        else:
            yield sweep_work(over=over, rho=rho, tail=tail, **fields)

    def report(self, results: Comparison | Sweep) -> Outputs:
        if isinstance(results, Sweep):
            shown = (
                ("survival", "relative_regret") if "survival" in results.estimates else ("budget", "regret")
            )
            figures = {
                metric: _sweep_figure(results, metric) for metric in shown if metric in results.estimates
            }
            return Outputs({"summary": results.table()}, figures)
        figure = Figure(figsize=(12, 4.8), layout="constrained")
        plots.overview(results, ax=figure.subplots(1, 2))
        tables = {
            "summary": results.table(rho=self.rho, tail=self.tail),
            "differences": results.differences(rho=self.rho, tail=self.tail),
            "curves": results.curves(),
        }
        return Outputs(tables, {"overview": figure})


def _sweep_figure(results: Sweep, metric: str) -> Figure:
    """Lines for one parameter. For more, a heat map of the first two in each cell of the other axes."""
    parameters = list(results.axes)[1:]
    if len(parameters) == 1:
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        sweep_lines(results, metric, ax=figure.subplots())
        return figure
    others = {name: labels for name, labels in results.axes.items() if name not in parameters[:2]}
    cells = list(itertools.product(*others.values()))
    count, values = min(len(cells), _MOST_PANELS), results.estimate(metric).value
    columns = min(count, 3)
    rows = -(-count // columns)
    figure = Figure(figsize=(5 * columns, 3.8 * rows), layout="constrained")
    known = values[np.isfinite(values)]
    for number, labels in enumerate(cells[:count]):
        chosen, ax = dict(zip(others, labels, strict=True)), figure.add_subplot(rows, columns, number + 1)
        sweep_heatmap(
            results.sel(chosen), metric, limits=(known.min(), known.max()) if known.size else None, ax=ax
        )
        ax.set_title(cell_label(chosen), parse_math=False, usetex=False)
    if count < len(cells):
        figure.suptitle(f"The first {count} of {len(cells)} panels; summary.csv has them all")
    return figure
