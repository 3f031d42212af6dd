"""A comparison of policies on one environment, or over a grid of parameters."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import pydantic

from jaxbandits.envs import Environment
from jaxbandits.envs.probing import outcome_names
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.metrics import BUILT_IN, Levels, check_metric
from jaxbandits.results.sweep import Sweep
from jaxbandits.results.yardsticks import Kind
from jaxbandits.runs.simulation import comparison_work
from jaxbandits.runs.sweep import sweep_work
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.base import Count, Number, Outputs, Study, Whole, listed
from jaxbandits.studies.building import EnvTable, PolicyTables, Spaced, build, is_module, is_spaced
from jaxbandits.studies.observations import arms_read

_PLOTS = "overview", "paths", "quantiles", "distribution", "ruin_times"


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

    presentation_keys = "formats", "columns", "q", "best", "figures", "log"
    report_keys = "rho", "tail"

    env: EnvTable
    policies: PolicyTables
    horizon: Count
    repetitions: Count
    seed: Whole = 0
    reward_sums: bool = False
    yardstick: Kind = "best_arm"
    rho: Annotated[Number, pydantic.Field(ge=0)] | None = None
    tail: Annotated[Number, pydantic.Field(gt=0, le=1)] | None = None
    sweep: Annotated[dict[str, list] | None, pydantic.BeforeValidator(lambda t, info: _axes(t, info))] = None
    columns: Annotated[list[str] | None, listed] = None
    q: Annotated[Number, pydantic.Field(gt=0, lt=1)] | None = None
    best: bool | dict[str, Literal["min", "max"]] = False
    figures: Annotated[list[str] | None, listed] = None
    log: Literal["", "x", "y", "xy"] = ""

    @pydantic.model_validator(mode="after")
    def _metrics_are_known(self) -> Self:
        """So that a slip is found before the run, and not after it."""
        named = {"columns": self.columns, "figures": self.figures}
        if any(named.values()):
            swept = [x for axis in (self.sweep or {}).values() for x in axis if isinstance(x, Environment)]
            metrics = [*BUILT_IN, *(name for env in (self.env, *swept) for name in outcome_names(env))]
            for key, names in named.items():
                known = dict.fromkeys([*metrics, *(_PLOTS if key == "figures" and not self.sweep else ())])
                for name in names or ():
                    try:
                        check_metric(name, known, Levels(self.rho, self.tail, self.q).of(name))
                    except ValueError as error:
                        raise ValueError(f"{key}: {error}") from None
        return self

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
        from jaxbandits.studies.figures import comparison_figure, sweep_figure, usual_metrics

        level = Levels(self.rho, self.tail, self.q).of
        if isinstance(results, Sweep):
            tables = {"summary": results.table(self.columns, tail=self.tail, q=self.q, best=self.best)}
            if len(results.axes["policy"]) > 1:
                tables["differences"] = results.differences(self.columns, tail=self.tail, q=self.q)
            metrics = self.figures or usual_metrics(results)
            return Outputs(tables, {m: sweep_figure(results, m, self.log, level(m)) for m in metrics})
        tables = {
            "summary": results.table(self.columns, rho=self.rho, tail=self.tail, q=self.q, best=self.best),
            "differences": results.differences(self.columns, rho=self.rho, tail=self.tail, q=self.q),
            "curves": results.curves(),
        }
        first = next(iter(results.values()))
        if first.settings.get("arm_names") or first.reward_sums is not None:
            tables["arms"] = results.arm_table()
        names = self.figures or ["overview"]
        return Outputs(
            tables, {name: comparison_figure(results, name, self.log, level(name)) for name in names}
        )
