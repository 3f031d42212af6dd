"""Several policies on the same random numbers."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxbandits.storage import files
from jaxbandits.results.result import Metric, Result, RiskMetric, risk_headings, summary_table
from jaxbandits.core.estimate import Estimate
from jaxbandits.results.intervals import mean_of
from jaxbandits.results.intervals import paired_rates
from jaxbandits.storage.tables import Table


class Comparison(Mapping[str, Result], files.Saved):
    """Each label's `Result`. Episode i meets the same reward noise under every policy."""

    kind = "comparison"

    def __init__(self, results: Mapping[str, Result]) -> None:
        self._results = dict(results)

    def __getitem__(self, label: str) -> Result:
        return self._results[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def difference(
        self, first: str, second: str, metric: Metric | RiskMetric = "relative_regret", **level: float
    ) -> Estimate:
        """`first` less `second`, paired by episode, which narrows the interval.

        "mean_variance_regret" takes the keyword `rho`, and "cvar_regret" takes `tail`.
        """
        ours, theirs = (self[label].per_episode(metric, **level) for label in (first, second))
        if metric == "survival":
            return paired_rates(ours, theirs)
        return self[first].where_defined(metric, mean_of(ours.astype(np.float64) - theirs), -1)

    def table(self, *, rho: float | None = None, tail: float | None = None) -> Table:
        """Final values, a row for each policy. `rho` adds mean-variance regret, and `tail` CVaR regret."""
        return summary_table(self._results, rho, tail)

    def differences(self, *, rho: float | None = None, tail: float | None = None) -> Table:
        """Paired differences in the metrics of `table`, a row for each pair of policies."""
        labels = list(self)
        return Table(
            [
                {"policy": first, "minus": second}
                | {
                    m: self.difference(first, second, m, **level)
                    for m, level in self[first].columns(rho, tail).items()
                }
                for i, first in enumerate(labels)
                for second in labels[i + 1 :]
            ],
            headings=risk_headings(rho, tail),
        )

    def curves(self) -> Table:
        """Every metric over time, a row for each policy and kept round."""
        rows = []
        for label, result in self.items():
            curves = {metric: result.curve(metric) for metric in result.metrics}
            for i, round_ in enumerate(result.rounds):
                points = {name: Estimate(c.value[i], c.low[i], c.high[i]) for name, c in curves.items()}
                rows.append({"policy": label, "round": round_} | points)
        return Table(rows)

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_tree(self) -> dict[str, Any]:
        return {"results": [{"label": label, "result": result.to_tree()} for label, result in self.items()]}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Comparison":
        return cls({entry["label"]: Result.from_tree(entry["result"]) for entry in tree["results"]})
