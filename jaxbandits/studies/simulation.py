"""A comparison of policies on one environment, or over a grid of parameters."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import pydantic

from jaxbandits.results.comparison import Comparison
from jaxbandits.results.sweep import Sweep
from jaxbandits.runs.simulation import comparison_work
from jaxbandits.runs.sweep import sweep_work
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.base import Count, Number, Outputs, Study, Whole, listed
from jaxbandits.studies.building import EnvTable, PolicyTables, Spaced, build, is_module, is_spaced
from jaxbandits.studies.observations import arms_read


def _axes(table: Any, info: pydantic.ValidationInfo, prefix: str = "") -> dict[str, list]:
    """TOML reads `env.budget = [...]` as a table within a table; here it is one name again."""
    if not isinstance(table, dict) or not table:
        raise ValueError(f"must be a table of parameters and their values, got {table!r}")
    axes: dict[str, list] = {}
    for key, values in table.items():
        if is_spaced(values):
            # Twelve digits, so that a step of 0.1 gives 0.3, and whole numbers come out whole.
            axes[prefix + key] = [float(f"{x:.12g}") for x in Spaced.model_validate(values).values()]
        elif isinstance(values, dict):
            axes |= _axes(values, info, f"{prefix}{key}.")
        else:
            entries = values if isinstance(values, list) else [values]
            axes[prefix + key] = [build(None, x, info.context) if is_module(x) else x for x in entries]
    return axes


class SimulationStudy(Study):
    """The kind `simulation`: `compare`, or with a `sweep` table, `sweep`."""

    presentation_keys = "formats", "columns", "q", "best"
    report_keys = "rho", "tail"

    env: EnvTable
    policies: PolicyTables
    horizon: Count
    repetitions: Count
    seed: Whole = 0
    rho: Annotated[Number, pydantic.Field(ge=0)] | None = None
    tail: Annotated[Number, pydantic.Field(gt=0, le=1)] | None = None
    sweep: Annotated[dict[str, list] | None, pydantic.BeforeValidator(lambda t, info: _axes(t, info))] = None
    columns: Annotated[list[str] | None, listed] = None
    q: Annotated[Number, pydantic.Field(gt=0, lt=1)] | None = None
    best: bool | dict[str, Literal["min", "max"]] = False

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        fields: dict[str, Any] = self.settings() | {"portable": True}
        over, rho, tail = map(fields.pop, ("sweep", "rho", "tail"))
        if over is None:
            yield comparison_work(**fields)
        else:
            yield sweep_work(over=over, rho=rho, tail=tail, **fields)

    def introduction(self) -> str:
        return "\n\n".join(map(str, arms_read(self.env)))

    def report(self, results: Comparison | Sweep) -> Outputs:
        from jaxbandits.studies.figures import overview, sweep_figure

        levels = {"tail": self.tail, "q": self.q} | ({} if isinstance(results, Sweep) else {"rho": self.rho})
        tables = {"summary": results.table(self.columns, best=self.best, **levels)}
        if isinstance(results, Comparison):
            tables |= {"differences": results.differences(self.columns, **levels), "curves": results.curves()}
            if next(iter(results.values())).settings.get("arm_names"):
                tables["arms"] = results.arm_table()
            return Outputs(tables, {"overview": overview(results)})
        if len(results.axes["policy"]) > 1:
            tables["differences"] = results.differences(self.columns, **levels)  # type: ignore[arg-type]
        shown = ("survival", "relative_regret") if "survival" in results.estimates else ("budget", "regret")
        defined = [name for name in shown if name in results.estimates]
        return Outputs(tables, {metric: sweep_figure(results, metric) for metric in defined})
