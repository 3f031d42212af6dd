"""Final values over a grid of parameters."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.results import tails
from jaxbandits.results.intervals import Reach, Sample, unpaired_difference
from jaxbandits.results.metrics import RISK_REGRETS, Levels, check_metric, heading, listed
from jaxbandits.results.summaries import entry_names, summary_table
from jaxbandits.results.yardsticks import is_optimal
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table

if TYPE_CHECKING:
    import pandas
    import xarray

PER_EPISODE = "final_budget", "ruined", "regret"
_OF_THE_BUDGET: dict[str, Callable[..., Estimate]] = {
    "budget_quantile": tails.quantile,
    "budget_cvar": tails.cvar,
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep(files.Saved):
    """A cell for each combination of the axes. Episode i meets the same random numbers in every cell.

    Attributes:
        axes: the labels along each axis, in the order of the arrays' dimensions.
        estimates: the metrics and outcomes of the default table, as arrays over the axes.
        final_budget: [*axes, R].
        ruined: [*axes, R].
        regret: [*axes, R], classic regret.
        settings: the environment and policies before the axes changed them, the sizes and the seed.
        further: the other metrics that `estimate` gives.
        episodes: [*axes, R, ...] for each metric or outcome that is not one of the three arrays above.
        reaches: [*axes, 4] for each metric: what a rare episode could give, for the intervals of differences.
    """

    kind = "sweep"

    axes: dict[str, list]
    estimates: dict[str, Estimate]
    final_budget: np.ndarray
    ruined: np.ndarray
    regret: np.ndarray
    settings: dict[str, Any]
    further: dict[str, Estimate] = dataclasses.field(default_factory=dict)
    episodes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    reaches: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def estimate(self, metric: str = "survival", **level: float) -> Estimate:
        """A metric in every cell.

        Args:
            metric: one of `Result.estimate` but "pulls" and "reward_sums", or the name of an outcome.
            **level: `q` for "budget_quantile", `tail` for "budget_cvar". The risk-aware regrets have the
                levels that `sweep` was given.

        Returns:
            Arrays over the axes, with 95% intervals.
        """
        self._check(metric, level)
        if metric in _OF_THE_BUDGET:
            return self._each_cell(lambda cell: _OF_THE_BUDGET[metric](self._sample("budget", cell), **level))
        return (self.estimates | self.further)[metric]

    def difference(
        self,
        first: Any,
        second: Any,
        metric: str = "relative_regret",
        *,
        axis: str = "policy",
        **level: float,
    ) -> Estimate:
        """A metric at one label of an axis less that at another, paired by episode.

        Args:
            first, second: the two labels. Or dictionaries, as for `sel`, that name the same axes.
            metric, **level: as in `estimate`.
            axis: the axis that has the labels.

        Returns:
            `first` less `second`, as arrays over the remaining axes, with 95% intervals.
        """
        one, other = (self.sel(x if isinstance(x, dict) else {axis: x}) for x in (first, second))
        if one.axes != other.axes:
            raise ValueError(f"first and second must name the same axes, got {first!r} and {second!r}")
        ours, theirs = (side.estimate(metric, **level) for side in (one, other))
        if metric == "budget_quantile" or np.isnan(ours.value - theirs.value).all():
            return unpaired_difference(ours, theirs)
        paired = one._each_cell(
            lambda cell: one._sample(metric, cell, **level).minus(other._sample(metric, cell, **level))
        )
        for side in (ours, theirs):
            paired = paired.undefined_where(np.isnan(side.value), side.reason)
            if metric.endswith("_regret") and metric not in RISK_REGRETS:  # their denominator may be unsure
                paired = paired.without_interval_where(
                    np.isnan(side.low) & ~np.isnan(side.value), side.reason
                )
        return paired

    def sel(self, labels: dict[str, Any] | None = None, /, **more: Any) -> "Sweep":
        """The cells with these labels, as in `sel(policy="UCB1", budget=5)`.

        Args:
            labels, **more: a label for each axis to drop. The dictionary serves names like "env.budget".

        Returns:
            A sweep over the other axes.
        """
        chosen = {name: self._position(name, label) for name, label in ((labels or {}) | more).items()}
        index = tuple(chosen.get(name, slice(None)) for name in self.axes)
        parts: dict[str, Any] = {name: getattr(self, name)[index] for name in PER_EPISODE}
        for name in ("estimates", "further"):
            parts[name] = {metric: estimate.at(index) for metric, estimate in getattr(self, name).items()}
        for name in ("episodes", "reaches"):
            parts[name] = {metric: values[index] for metric, values in getattr(self, name).items()}
        axes = {name: axis for name, axis in self.axes.items() if name not in chosen}
        return dataclasses.replace(self, axes=axes, **parts)

    def heading(self, metric: str, **level: float) -> str:
        """A metric's name in words. The arguments are those of `estimate`."""
        return heading(metric, "survival" in self.estimates, **self._levels(**level)._asdict())

    def table(
        self,
        columns: Iterable[str] | None = None,
        *,
        tail: float | None = None,
        q: float | None = None,
        best: bool | Mapping[str, str] = False,
    ) -> Table:
        """A row for each cell.

        Args:
            columns: metrics of `estimate`. By default, those of `estimates`.
            tail, q: the levels of "budget_cvar" and "budget_quantile". `q` alone adds its column.
            best: as in `Comparison.table`. The best is that among the policies in each cell of the other
                axes; without an axis of policies, among all cells.

        Returns:
            A table whose keys are the axes and the metrics. The metric "budget" has the key "final_budget".
        """
        levels = self._levels(tail=tail, q=q)
        found = {m: self.estimate(m, **levels.of(m)) for m in self._chosen(columns, levels)}
        return self._table(self._rows(self.axes, found), columns, levels, best)

    def differences(
        self,
        columns: Iterable[str] | None = None,
        *,
        axis: str = "policy",
        tail: float | None = None,
        q: float | None = None,
    ) -> Table:
        """Paired differences, a row for each pair of labels of `axis` in each cell of the other axes.

        The other arguments are those of `table`.
        """
        levels, rows = self._levels(tail=tail, q=q), []
        metrics, others = self._chosen(columns, levels), {k: v for k, v in self.axes.items() if k != axis}
        if columns is None and not self.reaches:  # version 0.1.0 kept only three arrays of episodes
            metrics = [m for m in metrics if m in ("survival", "budget", "regret", "budget_quantile")]
        for first, second in itertools.combinations(self._labels(axis), 2):
            found = {m: self.difference(first, second, m, axis=axis, **levels.of(m)) for m in metrics}
            rows += [({axis: first, "minus": second} | own, row) for own, row in self._rows(others, found)]
        return self._table(rows, columns, levels)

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

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Sweep":
        parts: dict[str, Any] = {
            name: {metric: Estimate(*parts) for metric, parts in tree.get(name, {}).items()}
            for name in ("estimates", "further")
        }
        return cls(**tree | parts)

    def _labels(self, axis: str) -> list:
        if axis not in self.axes:
            raise ValueError(f"the axes are {', '.join(self.axes)}; got {axis!r}")
        return self.axes[axis]

    def _position(self, name: str, label: Any) -> int:
        axis = self._labels(name)
        if label in axis:
            return axis.index(label)
        if not isinstance(label, str) and not isinstance(axis[0], str):
            # So that 0.3 finds the 0.30000000000000004 of a linspace.
            for position in np.flatnonzero(np.isclose(axis, label, rtol=1e-7, atol=0))[:1]:
                return int(position)
        raise ValueError(f"{name} must be one of {axis}, got {label!r}")

    def _levels(self, **given: float | None) -> Levels:
        own = {name: self.settings[name] for name in ("rho", "tail")}
        return Levels(**own | {name: level for name, level in given.items() if level is not None})

    def _check(self, metric: str, level: dict[str, float]) -> None:
        own = self._levels().of(metric) if metric in RISK_REGRETS else {}
        check_metric(metric, (*self.estimates, *self.further, *_OF_THE_BUDGET), own | level)
        if own and own | level != own:
            raise ValueError(f"this sweep has {metric} only at {own}, got {level}")

    def _chosen(self, columns: Iterable[str] | None, levels: Levels) -> list[str]:
        default = [*self.estimates, *["budget_quantile"] * (levels.q is not None)]
        return default if columns is None else listed(columns)

    def _sample(self, metric: str, cell: tuple[int, ...], **level: float) -> Sample:
        if metric == "budget_cvar":
            return tails.lower_tail(self._sample("budget", cell), **level)
        if metric == "survival":
            return Sample(~self.ruined[cell])
        values = ({"budget": self.final_budget, "regret": self.regret} | self.episodes).get(metric)
        if values is None:
            raise ValueError(
                f"this sweep was saved without each episode's {metric}; run it again to pair them"
            )
        return Sample(values[cell], Reach(*self.reaches[metric][cell]) if metric in self.reaches else Reach())

    def _each_cell(self, estimate: Callable[[tuple[int, ...]], Estimate]) -> Estimate:
        shape = self.ruined.shape[:-1]
        return stacked([estimate(cell) for cell in np.ndindex(shape)], shape)

    @staticmethod
    def _rows(axes: dict[str, list], found: dict[str, Estimate]) -> list[tuple[dict, dict]]:
        cells = zip(np.ndindex(*map(len, axes.values())), itertools.product(*axes.values()), strict=True)
        return [
            (dict(zip(axes, labels, strict=True)), {m: e.at(cell) if cell else e for m, e in found.items()})
            for cell, labels in cells
        ]

    def _table(self, rows: list, columns: Any, levels: Levels, best: Any = False) -> Table:
        keys = {metric: self._key(metric) for metric in self.estimates}
        has_ruin, chosen = "survival" in self.estimates, columns is not None
        return summary_table(
            rows,
            levels,
            has_ruin=has_ruin,
            chosen=chosen,
            best=best,
            keys=keys,
            optimal=is_optimal(self.settings),
        )

    def _key(self, metric: str) -> str:
        """The budget at the start is often an axis."""
        return "final_budget" if metric == "budget" else "outcome_" * (metric in self.axes) + metric

    def _columns(self) -> dict[str, Any]:
        return {
            self._key(metric) + suffix + end: np.asarray(values)[..., *index]  # type: ignore[arg-type, index]
            for metric, estimate in self.estimates.items()
            for index, suffix in entry_names(np.shape(estimate.value)[len(self.axes) :]).items()
            for end, values in zip(("", "_low", "_high"), estimate, strict=False)
        }


def stacked(estimates: Sequence[Estimate], shape: tuple[int, ...]) -> Estimate:
    """One estimate for each cell, in order, as arrays of this shape."""
    value, low, high = (padded([each[i] for each in estimates], shape) for i in range(3))
    return Estimate(value, low, high, " or ".join(dict.fromkeys(e.reason for e in estimates if e.reason)))


def padded(arrays: Sequence[Any], shape: tuple[int, ...]) -> np.ndarray:
    """An array for each cell, in order, as one. Shorter ones are filled with NaN."""
    if len(shapes := {getattr(array, "shape", ()) for array in arrays}) == 1:
        return np.array(arrays).reshape(shape + shapes.pop())[()]
    whole = np.full((len(arrays), *map(max, itertools.zip_longest(*shapes, fillvalue=1))), np.nan)
    for cell, array in zip(whole, arrays, strict=True):
        cell[tuple(map(slice, np.shape(array)))] = array
    return whole.reshape(shape + whole.shape[1:])
