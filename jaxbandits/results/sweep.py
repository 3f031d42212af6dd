"""Final values over a grid of parameters."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.storage import files
from jaxbandits.results.result import METRICS, risk_headings
from jaxbandits.core.estimate import Estimate
from jaxbandits.storage.tables import Table

if TYPE_CHECKING:
    import pandas
    import xarray

PER_EPISODE = "final_budget", "ruined", "regret"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep(files.Saved):
    """A cell for each combination of the axes. Episode i meets the same random numbers in every cell."""

    kind = "sweep"

    axes: dict[str, list]  #: the labels along each axis, in the order of the arrays' dimensions
    estimates: dict[str, Estimate]  #: each metric and outcome, as arrays over the axes
    final_budget: np.ndarray  #: [*axes, R]
    ruined: np.ndarray  #: [*axes, R]
    regret: np.ndarray  #: [*axes, R]
    settings: dict[str, Any]  #: the environment and policies before the axes changed them, and the rest

    def estimate(self, metric: str = "survival") -> Estimate:
        """A metric of `Result`, or the mean of an outcome, with its 95% interval, in every cell."""
        if metric not in self.estimates:
            raise ValueError(f"metric must be one of {', '.join(self.estimates)}, got {metric!r}")
        return self.estimates[metric]

    def sel(self, labels: dict[str, Any] | None = None, /, **more: Any) -> "Sweep":
        """The cells with these labels, as in `sel(policy="UCB1", budget=5)`. Those axes are dropped."""
        chosen = {name: self._position(name, label) for name, label in ((labels or {}) | more).items()}
        index = tuple(chosen.get(name, slice(None)) for name in self.axes)
        estimates = {}
        for name, (value, low, high, reason) in self.estimates.items():
            reason = reason if np.isnan(value[index]).any() else ""
            estimates[name] = Estimate(value[index], low[index], high[index], reason)
        return dataclasses.replace(
            self,
            axes={name: axis for name, axis in self.axes.items() if name not in chosen},
            estimates=estimates,
            **{name: getattr(self, name)[index] for name in PER_EPISODE},
        )

    def _position(self, name: str, label: Any) -> int:
        if name not in self.axes:
            raise ValueError(f"the axes are {', '.join(self.axes)}; got {name!r}")
        axis = self.axes[name]
        if label in axis:
            return axis.index(label)
        if not isinstance(label, str) and not isinstance(axis[0], str):
            # So that 0.3 finds the 0.30000000000000004 of a linspace.
            for position in np.flatnonzero(np.isclose(axis, label, rtol=1e-7, atol=0))[:1]:
                return int(position)
        raise ValueError(f"{name} must be one of {axis}, got {label!r}")

    def heading(self, metric: str) -> str:
        """A metric's name in words."""
        budget = "final budget" if "survival" in self.estimates else "total reward"
        headings: dict[Any, str] = METRICS | {"budget": budget}
        headings |= risk_headings(self.settings["rho"], self.settings["tail"])
        return headings.get(metric, metric.replace("_", " "))

    def table(self) -> Table:
        """A row for each cell."""
        rows = []
        for cell in np.ndindex(self.ruined.shape[:-1]):
            row = {name: axis[i] for (name, axis), i in zip(self.axes.items(), cell, strict=True)}
            for metric, (value, low, high, reason) in self.estimates.items():
                reason = reason if np.isnan(value[cell]) else ""
                row[_column(metric)] = Estimate(value[cell], low[cell], high[cell], reason)
            rows.append(row)
        return Table(rows, headings={_column(metric): self.heading(metric) for metric in self.estimates})

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each cell, with a column for each axis, and NAME, NAME_low and NAME_high for a metric."""
        import pandas

        cells = pandas.MultiIndex.from_product(
            list(self.axes.values()) or [[0]], names=list(self.axes) or None
        )
        columns = {name: np.ravel(values) for name, values in self._columns().items()}
        return pandas.DataFrame(columns, index=cells).reset_index(drop=not self.axes)

    def to_xarray(self) -> "xarray.Dataset":
        """The columns of `to_pandas` as variables, and each episode's values as episode_NAME."""
        import xarray

        variables = {name: (list(self.axes), values) for name, values in self._columns().items()}
        for name in PER_EPISODE:
            variables[f"episode_{name}"] = [*self.axes, "episode"], getattr(self, name)
        return xarray.Dataset(variables, coords=self.axes)

    def _columns(self) -> dict[str, Any]:
        return {
            _column(metric) + end: values
            for metric, estimate in self.estimates.items()
            for end, values in zip(("", "_low", "_high"), estimate, strict=False)
        }

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Sweep":
        estimates: Any = {name: Estimate(*parts) for name, parts in tree["estimates"].items()}
        return cls(**tree | {"estimates": estimates})


def _column(metric: str) -> str:
    """The budget at the start is often an axis."""
    return "final_budget" if metric == "budget" else metric
