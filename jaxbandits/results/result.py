"""One policy's episodes, and the estimates that follow from them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.engine.curves import CurveSums
from jaxbandits.envs.distributions import Atoms, Normal
from jaxbandits.results.metrics import BUILT_IN, CURVES, METRICS, Levels, check_metric, listed
from jaxbandits.results.simulated import Simulated
from jaxbandits.results.snapshot import Snapshot
from jaxbandits.results.summaries import summary_table
from jaxbandits.results.yardsticks import BestArmResults, Yardstick, is_optimal
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Simulated, files.Saved):
    """R episodes of one policy on K arms, from `simulate`. Estimates carry 95% intervals.

    Attributes:
        final_budget: [R]; 0 if ruined. Where there is no ruin, the sum of the rewards.
        ruined: [R] booleans.
        pulls: [R, K], how often each arm was pulled.
        regret: [R], classic regret in units of reward; rounds after ruin earn 0.
        best_mean: [R], the best arm's mean reward; where means move, its mean over the rounds.
        outcomes: whatever else the environment reports, by name; each is [R, ...].
        rounds: [marks], the rounds at which curves are kept.
        sums: the sums over episodes behind the curves.
        best_arm: the denominators of Eq. 2 and Eq. 3: the survival and budget of the run's `yardstick`.
        settings: the environment, policy, sizes, seed, yardstick, backend and library versions.
        arms: the arms' distributions, if they are fixed.
        optimal_pulls: [R], pulls of the round's best arm; None if the arms have no means.
        reward_sums: [R, K], what each arm paid; None unless run with `reward_sums=True`.
        paths: "budget" and "regret" of the first episodes at `rounds`, each [episodes, marks].
    """

    kind = "result"

    @property
    def ruin_times(self) -> np.ndarray:
        """The round in which each ruined episode ended, counted from 1."""
        return self.pulls[self.ruined].sum(axis=1)

    @property
    def arm_names(self) -> list[str]:
        """The K arms' names; their numbers, if they have none."""
        return list(self.settings.get("arm_names") or map(str, range(self.pulls.shape[1])))

    @property
    def metrics(self) -> list[str]:
        """The standard ones that apply: survival where there is ruin, regrets where arms have means."""
        has_means = not np.isnan(self.best_mean[0])
        has_scale = self.settings["reward_range"] is not None and not self.settings.get("means_move")
        applies = {"survival": self.has_ruin, "budget": True, "normalized_regret": has_means and has_scale}
        applies["relative_regret"] = has_means or is_optimal(self.settings)
        return [metric for metric in METRICS if applies.get(metric, has_means)]

    def estimate(self, metric: str, **level: float) -> Estimate:
        """A metric at the horizon.

        Args:
            metric: "survival", "budget", "regret", "normalized_regret" (Eq. 2), "relative_regret" (Eq. 3),
                "optimal_share", "pulls", "reward_sums", the name of an outcome, or one that takes a level.
            **level: `q` for "budget_quantile", `tail` for "budget_cvar" and "cvar_regret", and `rho` for
                "mean_variance_regret".

        Returns:
            A number with its interval; arrays of shape [K] for "pulls" and "reward_sums", and in its own
            shape for an outcome.
        """
        self.check_metric(metric, level)
        return Snapshot(self).estimate(metric, **level)

    def per_episode(self, metric: str, **level: float) -> np.ndarray:
        """Shape [R, ...]: the values whose mean is the metric. The arguments are those of `estimate`."""
        self.check_metric(metric, level)
        return Snapshot(self).sample(metric, **level).values

    def curve(self, metric: str) -> Estimate:
        """A metric at each of `rounds`, as if the horizon were there.

        Args:
            metric: "survival", "budget", "regret", "normalized_regret", "relative_regret" or "optimal_share".

        Returns:
            Arrays of shape [marks]. The interval holds round by round.
        """
        if metric not in CURVES:
            raise ValueError(f"metric must be one of {', '.join(CURVES)}, which have curves; got {metric!r}")
        return Snapshot(self, curves=True).estimate(metric)

    def check_metric(self, metric: str, level: Mapping[str, Any]) -> None:
        """Raise ValueError unless `estimate` takes this metric with these keywords."""
        check_metric(metric, (*BUILT_IN, *self.outcome_metrics), level)

    def survival_rate(self) -> Estimate:
        """The share of episodes not ruined, with Wilson's interval."""
        return self.estimate("survival")

    def mean_budget(self) -> Estimate:
        """The mean final budget, ruined episodes counting 0."""
        return self.estimate("budget")

    def budget_quantile(self, q: float) -> Estimate:
        """The least final budget that a share `q` of the episodes, in (0, 1), do not exceed."""
        return self.estimate("budget_quantile", q=q)

    def budget_cvar(self, tail: float) -> Estimate:
        """The mean final budget of the poorest episodes, whose share is `tail`, in (0, 1]."""
        return self.estimate("budget_cvar", tail=tail)

    def mean_pulls(self) -> Estimate:
        """Shape [K]: each arm's mean number of pulls."""
        return self.estimate("pulls")

    def optimal_share(self) -> Estimate:
        """The share of all rounds in which the round's best arm was pulled. After ruin, none is."""
        return self.estimate("optimal_share")

    def classic_regret(self) -> Estimate:
        """Each round's best mean less that of the arm pulled, summed over the rounds."""
        return self.estimate("regret")

    def normalized_regret(self) -> Estimate:
        """Eq. 2 of the gambler paper, with expected pulls taken over surviving episodes."""
        return self.estimate("normalized_regret")

    def relative_regret(self) -> Estimate:
        """Eq. 3 of the gambler paper: 1 - mean final budget / the yardstick's expected budget."""
        return self.estimate("relative_regret")

    def mean_variance_regret(self, rho: float) -> Estimate:
        """The horizon times the shortfall from the best arm of `rho` mean - variance, all pulls pooled."""
        return self.estimate("mean_variance_regret", rho=rho)

    def cvar_regret(self, tail: float) -> Estimate:
        """The pulls' summed shortfalls from the best arm, in the mean of the lowest `tail` of the mass."""
        return self.estimate("cvar_regret", tail=tail)

    def with_outcomes(self, **outcomes: Any) -> "Result":
        """Add metrics of your own, computed from these episodes.

        Args:
            **outcomes: by name, an array of shape [R, ...]. Booleans make a rate.

        Returns:
            A result with these among its `outcomes`.
        """
        arrays = {name: np.asarray(values) for name, values in outcomes.items()}
        for name, values in arrays.items():
            if values.shape[:1] != self.ruined.shape or values.dtype.kind not in "biuf":
                raise ValueError(
                    f"the outcome {name} must have a number for each of {len(self.ruined)} episodes, "
                    f"got shape {values.shape} of {values.dtype}"
                )
        return dataclasses.replace(self, outcomes=self.outcomes | arrays)

    def table(
        self,
        columns: Iterable[str] | None = None,
        *,
        rho: float | None = None,
        tail: float | None = None,
        q: float | None = None,
    ) -> Table:
        """The final values, as one row. The arguments are those of `Comparison.table`."""
        return final_table({self.settings["policy"]["name"]: self}, columns, Levels(rho, tail, q))

    def arm_table(self) -> Table:
        """A row for each arm: its name, its mean pulls, and its mean reward sum if that was kept."""
        metrics = ["pulls", *["reward_sums"] * (self.reward_sums is not None)]
        found = {metric: self.estimate(metric) for metric in metrics}
        rows = [
            {"arm": name} | {metric: estimate.at(arm) for metric, estimate in found.items()}
            for arm, name in enumerate(self.arm_names)
        ]
        return Table(rows, headings={"reward_sums": "reward sum"})

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()

    def to_tree(self) -> dict[str, Any]:
        best_arm = {name: yardstick._asdict() for name, yardstick in self.best_arm._asdict().items()}
        arms = None if self.arms is None else {k: np.asarray(v) for k, v in self.arms._asdict().items()}
        return vars(self) | {"sums": self.sums._asdict(), "best_arm": best_arm, "arms": arms}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Result":
        best_arm = BestArmResults(**{name: Yardstick(**parts) for name, parts in tree["best_arm"].items()})
        parts: dict[str, Any] = {"sums": CurveSums(**tree["sums"]), "best_arm": best_arm}
        if arms := tree.get("arms"):
            parts["arms"] = (Normal if "sigma" in arms else Atoms)(**arms)
        return cls(**tree | parts)


def table_columns(results: Iterable[Result], columns: Iterable[str] | None, levels: Levels) -> list[str]:
    """`columns`, checked. By default, the standard metrics and the outcomes that all `results` have."""
    results = list(results)
    if columns is None:
        own = [[*result.metrics, *levels.add(), *result.outcome_metrics] for result in results]
        return [metric for metric in own[0] if all(metric in metrics for metrics in own)]
    for result in results:
        for metric in (columns := listed(columns)):
            result.check_metric(metric, levels.of(metric))
    return listed(columns)


def final_table(
    results: Mapping[str, Result],
    columns: Iterable[str] | None,
    levels: Levels,
    best: bool | Mapping[str, str] = False,
) -> Table:
    """A row of final values for each labelled result."""
    metrics, first = table_columns(results.values(), columns, levels), next(iter(results.values()))
    rows = [
        ({"policy": label}, {metric: snapshot.estimate(metric, **levels.of(metric)) for metric in metrics})
        for label, snapshot in zip(results, map(Snapshot, results.values()), strict=True)
    ]
    return summary_table(
        rows,
        levels,
        has_ruin=first.has_ruin,
        chosen=columns is not None,
        best=best,
        arm_names=first.arm_names,
        optimal=is_optimal(first.settings),
    )
