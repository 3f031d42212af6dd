"""The metrics' names, and how a table or a figure presents them."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

METRICS = {
    "survival": "survival rate",
    "budget": "budget",
    "regret": "classic regret",
    "normalized_regret": "normalized regret (Eq. 2)",
    "relative_regret": "relative regret (Eq. 3)",
}
CURVES = (*METRICS, "optimal_share")
RISK_REGRETS = {"mean_variance_regret": "rho", "cvar_regret": "tail"}
LEVELS = RISK_REGRETS | {"budget_quantile": "q", "budget_cvar": "tail"}
BY_ARM = "pulls", "reward_sums"
BUILT_IN = (*CURVES, *LEVELS, *BY_ARM)

_HEADINGS = METRICS | {
    "budget": "{budget}",
    "optimal_share": "share of optimal pulls",
    "mean_variance_regret": "mean-variance regret (rho = {rho})",
    "cvar_regret": "CVaR regret (tail = {tail})",
    "budget_quantile": "{q} quantile of {budget}",
    "budget_cvar": "CVaR of {budget} (tail = {tail})",
    "reward_sums": "reward sum",
}
_BETTER = (
    dict.fromkeys(("survival", "budget", "optimal_share", "budget_quantile", "budget_cvar"), "max")
    | dict.fromkeys(("regret", "normalized_regret", "relative_regret", *RISK_REGRETS), "min")
    | {"discounted_cost": "min"}
)


class Levels(NamedTuple):
    """The levels that some metrics take."""

    rho: float | None = None
    tail: float | None = None
    q: float | None = None

    def of(self, metric: str) -> dict[str, Any]:
        """The keyword that `metric` takes, if any."""
        return {LEVELS[metric]: getattr(self, LEVELS[metric])} if metric in LEVELS else {}

    def add(self) -> list[str]:
        """The columns that giving these levels adds to a table."""
        return [m for m in (*RISK_REGRETS, "budget_quantile") if getattr(self, LEVELS[m]) is not None]


def check_metric(metric: Any, known: Collection[str], level: Mapping[str, Any]) -> None:
    if not isinstance(metric, str) or metric not in known:
        raise ValueError(f"metric must be one of {', '.join(known)}, got {metric!r}")
    if (keyword := LEVELS.get(metric)) and level.get(keyword) is None:
        raise ValueError(f"the metric {metric} needs the keyword {keyword}")
    for other in level.keys() - {keyword}:
        raise ValueError(f"the metric {metric} takes no keyword {other}")


def heading(metric: str, has_ruin: bool, **levels: Any) -> str:
    """A metric's name in words."""
    if metric not in _HEADINGS:
        return metric.replace("_", " ")
    return _HEADINGS[metric].format(budget="final budget" if has_ruin else "total reward", **levels)


def listed(columns: str | Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def directions(best: bool | Mapping[str, str], columns: Iterable[str]) -> dict[str, str]:
    """Whether "min" or "max" is best, for each column to be marked."""
    if isinstance(best, Mapping):
        return dict(best)
    return {column: _BETTER[column] for column in columns if best and column in _BETTER}
