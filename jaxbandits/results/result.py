"""One policy's episodes, and the estimates that follow from them."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np

from jaxbandits.storage import files
from jaxbandits.results import risk_regret
from jaxbandits.results.yardsticks import BestArmResults, Yardstick
from jaxbandits.engine.curves import CurveSums
from jaxbandits.envs.distributions import Atoms, Distributions, Normal
from jaxbandits.core.estimate import Estimate
from jaxbandits.results.intervals import mean_of
from jaxbandits.results.intervals import moments
from jaxbandits.results.intervals import student
from jaxbandits.results.intervals import wilson
from jaxbandits.storage.tables import Table

Metric = Literal["survival", "budget", "regret", "normalized_regret", "relative_regret"]
METRICS: dict[Metric, str] = {
    "survival": "survival rate",
    "budget": "budget",
    "regret": "classic regret",
    "normalized_regret": "normalized regret (Eq. 2)",
    "relative_regret": "relative regret (Eq. 3)",
}
#: These take a level, `rho` or `tail`, and have no curve.
RiskMetric = Literal["mean_variance_regret", "cvar_regret"]
_RISK_REGRETS: dict[str, Callable[..., np.ndarray]] = {
    "mean_variance_regret": risk_regret.mean_variance_regret,
    "cvar_regret": risk_regret.cvar_regret,
}


def check_metric(metric: str) -> None:
    if metric not in get_args(Metric):
        raise ValueError(f"metric must be one of {', '.join(METRICS)}, got {metric!r}")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(files.Saved):
    """R episodes of one policy on K arms. Estimates carry 95% intervals."""

    kind = "result"

    final_budget: np.ndarray  #: [R]; 0 if ruined. Where there is no ruin, the sum of the rewards
    ruined: np.ndarray  #: [R]
    pulls: np.ndarray  #: [R, K]
    regret: np.ndarray  #: [R], classic regret; rounds after ruin earn 0
    best_mean: np.ndarray  #: [R], the mean reward of the episode's best arm
    outcomes: dict[str, np.ndarray]  #: [R] each; whatever else the environment reports
    rounds: np.ndarray  #: the rounds at which curves are kept
    sums: CurveSums
    best_arm: BestArmResults
    settings: dict[str, Any]  #: the environment, policy, sizes, seed, backend and library versions
    arms: Distributions | None = None  #: from `Environment.distributions`
    optimal_pulls: np.ndarray | None = None
    reward_sums: np.ndarray | None = None
    paths: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def ruin_times(self) -> np.ndarray:
        """The round in which each ruined episode ended, counted from 1."""
        return self.pulls[self.ruined].sum(axis=1)

    @property
    def metrics(self) -> list[Metric]:
        """Those worth a column: survival where there is ruin, regrets where arms have means."""
        hidden = ["survival"] * (self.settings["initial_budget"] is None)
        return [m for m in METRICS if m not in hidden and not ("regret" in m and np.isnan(self.best_mean[0]))]

    def columns(self, rho: float | None, tail: float | None) -> dict[Metric | RiskMetric, dict[str, float]]:
        """`metrics`, then each risk-aware regret whose level is given, with the keywords that it takes."""
        columns: dict[Metric | RiskMetric, dict[str, float]] = {metric: {} for metric in self.metrics}
        if rho is not None:
            columns["mean_variance_regret"] = {"rho": rho}
        if tail is not None:
            columns["cvar_regret"] = {"tail": tail}
        return columns

    def survival_rate(self) -> Estimate:
        """The share of episodes not ruined, with Wilson's interval."""
        return wilson(int((~self.ruined).sum()), len(self.ruined))

    def mean_budget(self) -> Estimate:
        """The mean final budget, ruined episodes counting 0."""
        return self.estimate("budget")

    def mean_pulls(self) -> Estimate:
        """Each arm's mean number of pulls."""
        return mean_of(self.pulls)

    def classic_regret(self) -> Estimate:
        """The horizon times the best mean, less the means of the arms pulled."""
        return self.estimate("regret")

    def normalized_regret(self) -> Estimate:
        """Eq. 2 of the gambler paper, with expected pulls taken over surviving episodes."""
        return self.estimate("normalized_regret")

    def relative_regret(self) -> Estimate:
        """Eq. 3 of the gambler paper: 1 - mean final budget / the best arm's expected budget."""
        return self.estimate("relative_regret")

    def mean_variance_regret(self, rho: float) -> Estimate:
        """The horizon times the shortfall from the best arm of rho mean - variance, all pulls pooled."""
        return self.estimate("mean_variance_regret", rho=rho)

    def cvar_regret(self, tail: float) -> Estimate:
        """The pulls' summed shortfalls from the best arm, in the mean of the lowest `tail` of the mass."""
        return self.estimate("cvar_regret", tail=tail)

    def estimate(self, metric: Metric | RiskMetric, **level: float) -> Estimate:
        """A metric's value at the horizon."""
        if metric == "survival":
            return self.survival_rate()
        return self.where_defined(metric, mean_of(self.per_episode(metric, **level)), -1)

    def per_episode(self, metric: Metric | RiskMetric, **level: float) -> np.ndarray:
        """Shape [R]: the values whose mean is the metric."""
        if metric in _RISK_REGRETS:
            if self.arms is None:
                return np.full(len(self.ruined), np.nan)
            return _RISK_REGRETS[metric](self.arms, self.pulls, int(self.rounds[-1]), **level)
        check_metric(metric)
        if metric == "relative_regret":
            return self.best_arm.budget.shortfalls(self.final_budget)
        if metric == "normalized_regret":
            kept = ~self.ruined * (1 - self.regret / self._regret_scale()[-1])
            return self.best_arm.survival.shortfalls(kept)
        return {"survival": ~self.ruined, "budget": self.final_budget, "regret": self.regret}[metric]

    def curve(self, metric: Metric) -> Estimate:
        """A metric at each of `rounds`, as if the horizon were there."""
        check_metric(metric)
        count, alive = len(self.ruined), self.sums.budget[:, 0]
        budget = moments(self.sums.budget[:, 1], self.sums.budget[:, 2], count)
        if metric == "survival":
            return wilson(alive, count)
        if metric == "budget":
            return student(*budget, count)
        if metric == "regret":
            _, total, squares = (self.sums.survivor_regret + self.sums.ruined_regret).T
            estimate = student(*moments(total, squares, count), count)
        elif metric == "relative_regret":
            estimate = self.best_arm.budget.shortfall_curve(*budget, count)
        else:
            scale, (_, total, squares) = self._regret_scale(), self.sums.survivor_regret.T
            kept = moments(alive - total / scale, alive - 2 * total / scale + squares / scale**2, count)
            estimate = self.best_arm.survival.shortfall_curve(*kept, count)
        return self.where_defined(metric, estimate, slice(None))

    def where_defined(self, metric: Metric | RiskMetric, estimate: Estimate, marks: int | slice) -> Estimate:
        """`estimate`, with NaN and a reason wherever the metric has no meaning."""
        if metric in ("survival", "budget"):
            return estimate
        if metric in _RISK_REGRETS:
            return estimate.undefined_where(self.arms is None, "the arms have no fixed distributions")
        estimate = estimate.undefined_where(np.isnan(self.best_mean[0]), "the arms have no fixed means")
        if metric == "regret":
            return estimate
        estimate = estimate.undefined_where(
            self.best_arm.survival.mean[marks] * len(self.ruined) < 1,
            "fewer than one episode is expected to survive on the best arm",
        )
        if metric == "relative_regret":
            return estimate.undefined_where(
                self.best_arm.budget.mean[marks] <= 0, "the best arm gains nothing"
            )
        return estimate.undefined_where(
            np.isnan(self._regret_scale()[marks]), "rewards are unbounded, or no arm ever wins"
        )

    def _regret_scale(self) -> np.ndarray:
        """Eq. 2's h p*, in units of reward."""
        low = (self.settings["reward_range"] or [np.nan])[0]
        headroom = self.best_mean.mean(dtype=np.float64) - low
        return self.rounds * (headroom if headroom > 0 else np.nan)

    def table(self, *, rho: float | None = None, tail: float | None = None) -> Table:
        """The final values, as one row. `rho` adds mean-variance regret, and `tail` CVaR regret."""
        return summary_table({self.settings["policy"]["name"]: self}, rho, tail)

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


def risk_headings(rho: float | None, tail: float | None) -> dict[str, str]:
    return {
        "mean_variance_regret": f"mean-variance regret (rho = {rho})",
        "cvar_regret": f"CVaR regret (tail = {tail})",
    }


def summary_table(results: dict[str, Result], rho: float | None = None, tail: float | None = None) -> Table:
    """A row of final values for each labelled result."""
    first = next(iter(results.values()))
    budget = "total reward" if first.settings["initial_budget"] is None else "final budget"
    rows = [
        {"policy": label}
        | {metric: result.estimate(metric, **level) for metric, level in first.columns(rho, tail).items()}
        | {name: mean_of(values) for name, values in result.outcomes.items()}
        for label, result in results.items()
    ]
    return Table(rows, headings={**METRICS, "budget": budget, **risk_headings(rho, tail)})  # type: ignore[dict-item]
