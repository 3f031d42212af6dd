"""Several policies on the same random numbers."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from jaxbandits.core.estimate import Estimate
from jaxbandits.results.intervals import unpaired_difference
from jaxbandits.results.metrics import Levels, listed
from jaxbandits.results.result import Result, final_table, table_columns
from jaxbandits.results.snapshot import Snapshot
from jaxbandits.results.summaries import summary_table
from jaxbandits.results.yardsticks import is_optimal
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table


class Comparison(Mapping[str, Result], files.Saved):
    """Each label's `Result`, from `compare`. Episode i meets the same reward noise under every policy.

    Args:
        results: a result for each label, such as some of another comparison's.
    """

    kind = "comparison"

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, label: str) -> Result:
        if label not in self._results:
            raise KeyError(f"the policies are {', '.join(self._results)}; got {label!r}")
        return self._results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def difference(
        self, first: str, second: str, metric: str = "relative_regret", **level: float
    ) -> Estimate:
        """One policy's metric less another's, paired by episode, which narrows the interval.

        Args:
            first, second: the two labels.
            metric, **level: as in `Result.estimate`, so an outcome's name serves too.

        Returns:
            `first` less `second`, in the metric's units and shape.
        """
        for label in (first, second):
            self[label].check_metric(metric, level)
        return _difference(Snapshot(self[first]), Snapshot(self[second]), metric, level)

    def table(
        self,
        columns: Iterable[str] | None = None,
        *,
        rho: float | None = None,
        tail: float | None = None,
        q: float | None = None,
        best: bool | Mapping[str, str] = False,
    ) -> Table:
        """Final values, a row for each policy.

        Args:
            columns: metrics of `Result.estimate`. By default, the standard ones that apply and the outcomes.
            rho, tail, q: the levels of metrics that take one. Without `columns`, they add mean-variance
                regret, CVaR regret and a quantile of the final budget.
            best: True marks the best value of each built-in metric. A dictionary says which columns to
                mark, and whether "min" or "max" is best.

        Returns:
            A table whose keys are "policy" and the metrics.
        """
        return final_table(self, columns, Levels(rho, tail, q), best)

    def differences(
        self,
        columns: Iterable[str] | None = None,
        *,
        rho: float | None = None,
        tail: float | None = None,
        q: float | None = None,
    ) -> Table:
        """Paired differences, a row for each pair of policies. The arguments are those of `table`."""
        levels, one = Levels(rho, tail, q), next(iter(self.values()))
        metrics = table_columns(self.values(), columns, levels)
        snapshots = {label: Snapshot(result) for label, result in self.items()}
        rows = [
            (
                {"policy": first, "minus": second},
                {m: _difference(snapshots[first], snapshots[second], m, levels.of(m)) for m in metrics},
            )
            for first, second in itertools.combinations(self, 2)
        ]
        chosen, optimal = columns is not None, is_optimal(one.settings)
        return summary_table(
            rows, levels, has_ruin=one.has_ruin, chosen=chosen, arm_names=one.arm_names, optimal=optimal
        )

    def curves(self, columns: Iterable[str] | None = None) -> Table:
        """A row for each policy and kept round. `columns` are metrics of `Result.curve`."""
        metrics, rows = None if columns is None else listed(columns), []
        for label, result in self.items():
            curves = {metric: result.curve(metric) for metric in metrics or result.metrics}
            for i, round_ in enumerate(result.rounds):
                rows.append(
                    {"policy": label, "round": round_} | {name: c.at(i) for name, c in curves.items()}
                )
        return Table(rows)

    def arm_table(self) -> Table:
        """A row for each policy and arm: its mean pulls, and its mean reward sum if that was kept."""
        tables = {label: result.arm_table() for label, result in self.items()}
        rows = [{"policy": label} | row for label, table in tables.items() for row in table.rows]
        return Table(rows, next(iter(tables.values())).headings)

    def with_outcomes(self, **outcomes: Callable[[Result], Any]) -> "Comparison":
        """Add metrics of your own, computed from each policy's episodes.

        Args:
            **outcomes: by name, a function from a `Result` to an array of shape [R, ...]. Booleans
                make a rate.

        Returns:
            A comparison whose results have these among their `outcomes`.
        """
        return Comparison(
            {
                label: result.with_outcomes(**{name: compute(result) for name, compute in outcomes.items()})
                for label, result in self.items()
            }
        )

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_tree(self) -> dict[str, Any]:
        return {"results": [{"label": label, "result": result.to_tree()} for label, result in self.items()]}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Comparison":
        return cls({entry["label"]: Result.from_tree(entry["result"]) for entry in tree["results"]})


def _difference(first: Snapshot, second: Snapshot, metric: str, level: dict[str, float]) -> Estimate:
    if first.count != second.count:
        raise ValueError(
            f"episodes are paired, so there must be as many; got {first.count} and {second.count}"
        )
    if metric == "budget_quantile":
        return unpaired_difference(first.estimate(metric, **level), second.estimate(metric, **level))
    estimate = first.sample(metric, **level).minus(second.sample(metric, **level))
    return second.where_defined(metric, first.where_defined(metric, estimate))
