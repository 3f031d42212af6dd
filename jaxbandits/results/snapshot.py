"""From a policy's episodes to each metric's interval, at the horizon or along a curve alike."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.engine.curves import CurveSums
from jaxbandits.envs.distributions import Distributions, Normal
from jaxbandits.results import risk_regret, tails
from jaxbandits.results.intervals import Reach, Sample, moments, moments_of, rarity, student, wilson
from jaxbandits.results.metrics import BUILT_IN, CURVES, RISK_REGRETS
from jaxbandits.results.risk_regret import Charges
from jaxbandits.results.yardsticks import BestArmResults, Yardstick

_KEEP_TO_ONE_ARM = "FixedArm", "BestArm", "WorstArm", "WorstPositiveArm", "BestNegativeArm"
_ROUNDING = 1e-6  # regrets that differ by this share differ only in the order of their float32 sums
_ENOUGH_SURVIVORS = 20  # for a simulated denominator
RUIN_PAYS = "the best arm loses on average, so ruin would lower the regret"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Simulated:
    """What a simulation leaves of one policy's episodes. `Result` describes the fields."""

    final_budget: np.ndarray
    ruined: np.ndarray
    pulls: np.ndarray
    regret: np.ndarray
    best_mean: np.ndarray
    outcomes: dict[str, np.ndarray]
    rounds: np.ndarray
    sums: CurveSums
    best_arm: BestArmResults
    settings: dict[str, Any]
    arms: Distributions | None = None
    optimal_pulls: np.ndarray | None = None
    reward_sums: np.ndarray | None = None
    paths: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def has_ruin(self) -> bool:
        """Whether the environment has a budget."""
        return self.settings["initial_budget"] is not None

    @property
    def outcome_metrics(self) -> dict[str, np.ndarray]:
        """`outcomes` by their names as metrics. One that is named like a built-in one is `outcome_NAME`."""
        taken = (*BUILT_IN, "final_budget", "policy", "minus")
        return {"outcome_" * (name in taken) + name: values for name, values in self.outcomes.items()}


class Snapshot:
    """The episodes at the horizon, or with `curves` at each mark. It works out each statistic once."""

    def __init__(self, run: Simulated, *, curves: bool = False) -> None:
        self.run, self.curves, self.count = run, curves, len(run.ruined)
        self.marks: Any = slice(None) if curves else -1
        self.rounds: Any = run.rounds.astype(float) if curves else float(run.rounds[-1])
        self.alive: Any = run.sums.budget[:, 0] if curves else self.count - np.count_nonzero(run.ruined)
        self.start = run.settings["initial_budget"] or 0
        self.arms = None if run.settings.get("means_move") else run.arms
        self.fixed = run.settings["policy"]["name"] in _KEEP_TO_ONE_ARM and self.arms is not None
        self.plays_best = run.settings["policy"]["name"] == "BestArm"
        self._summaries: dict[str, tuple[Any, Any, Reach]] = {}

    def estimate(self, metric: str, **level: float) -> Estimate:
        if metric == "survival":
            return wilson(self.alive, self.count)
        if metric == "budget_quantile":
            return tails.quantile(self.sample("budget"), **level)
        if metric == "budget_cvar":
            return tails.cvar(self.sample("budget"), **level)
        if metric in CURVES:
            mean, variance, reach = self.summary(metric)
            return self.where_defined(metric, student(mean, variance, self.count, reach))
        return self.where_defined(metric, self.sample(metric, **level).mean())

    def sample(self, metric: str, **level: float) -> Sample:
        """At the horizon."""
        run = self.run
        if metric in CURVES:
            return Sample(self.values(metric), Reach() if metric == "survival" else self.summary(metric)[2])
        if metric == "budget_cvar":
            return tails.lower_tail(self.sample("budget"), **level)
        if metric in RISK_REGRETS:
            if self.arms is None:
                return Sample(np.full(self.count, np.nan))
            values, charges = getattr(risk_regret, metric)(self.arms, run.pulls, int(self.rounds), **level)
            return Sample(values, self._regret_summary(*moments_of(values), charges)[2])
        if metric == "pulls":
            return Sample(run.pulls, self._count_reach(*moments_of(run.pulls)[:2], self.rounds, self.fixed))
        if metric == "reward_sums":
            if run.reward_sums is None:
                raise ValueError("each arm's reward sum is kept only on request: pass reward_sums=True")
            least, most = self.rewards
            idle = self.fixed & ~run.pulls.any(axis=0)
            low, high = (np.where(idle, 0, self.rounds * end) for end in (min(least, 0), max(most, 0)))
            return Sample(run.reward_sums, Reach(low, high))
        if metric == "budget_quantile":
            raise ValueError("a quantile is not a mean over episodes; final_budget has each episode's budget")
        return Sample(run.outcome_metrics[metric])

    def values(self, metric: str) -> np.ndarray:
        """Shape [R]: at the horizon, the values whose mean is a metric that has a curve."""
        run = self.run
        if metric == "relative_regret":
            return run.best_arm.budget.shortfalls(run.final_budget)
        if metric == "normalized_regret":
            return run.best_arm.survival.shortfalls(self._kept)
        if metric == "optimal_share":
            missing = run.optimal_pulls is None
            return np.full(self.count, np.nan) if missing else run.optimal_pulls / self.rounds
        return ~run.ruined if metric == "survival" else run.regret if metric == "regret" else run.final_budget

    def summary(self, metric: str) -> tuple[Any, Any, Reach]:
        """The mean, variance and reach of a metric that has a curve."""
        if metric not in self._summaries:
            with np.errstate(all="ignore"):
                self._summaries[metric] = getattr(self, f"_{metric}")()
        return self._summaries[metric]

    def where_defined(self, metric: str, estimate: Estimate) -> Estimate:
        """`estimate`, with NaN and a reason wherever the metric has no meaning."""
        for condition, reason in reversed(self._obstacles(metric)):  # so that the first one's reason stays
            estimate = estimate.undefined_where(condition, reason)
        survival = self.run.best_arm.survival
        if metric in ("normalized_regret", "relative_regret") and survival.final.ndim:
            few = survival.mean[self.marks] * self.count < min(_ENOUGH_SURVIVORS, self.count / 2)
            return estimate.without_interval_where(few, "too few episodes survive on the best arm")
        return estimate

    def _obstacles(self, metric: str) -> list[tuple[Any, str]]:
        run = self.run
        if metric in RISK_REGRETS:
            return [(self.arms is None, "the arms have no fixed distributions")]
        if metric not in CURVES or metric in ("survival", "budget"):
            return []
        if np.isnan(run.best_mean[0]):
            return [(True, "the arms have no fixed means")]
        if metric == "optimal_share":
            return [(run.optimal_pulls is None, "these results were saved without their optimal pulls")]
        if metric == "regret":
            moving = run.settings.get("means_move") and run.regret[run.ruined].min(initial=0) < 0
            return [(self.can_be_ruined & bool(moving or run.best_mean.min() < 0), RUIN_PAYS)]
        hopeless = (
            run.best_arm.survival.mean[self.marks] * self.count < 1,
            "fewer than one episode is expected to survive on the best arm",
        )
        if metric == "relative_regret":
            return [hopeless, (run.best_arm.budget.mean[self.marks] <= 0, "the best arm gains nothing")]
        return [
            (run.settings.get("means_move", False), "the means move, so no one arm is the best"),
            hopeless,
            (np.isnan(self._regret_scale), "rewards are unbounded, or no arm ever wins"),
        ]

    # What the episodes could have done, whether or not any did.

    @functools.cached_property
    def playable(self) -> np.ndarray:
        """Shape [K]: the arms that the policy might pull. A fixed one shows them in its first episodes."""
        pulls: Any = self.run.pulls
        return pulls[:64].any(axis=0) if self.fixed else np.ones(pulls.shape[1], bool)

    @functools.cached_property
    def rewards(self) -> tuple[float, float]:
        """The least and the greatest that a pull might pay."""
        arms = self.arms
        if arms is None:
            return tuple(self.run.settings["reward_range"] or (-np.inf, np.inf))  # type: ignore[return-value]
        if isinstance(arms, Normal):
            mu, sigma = (x[self.playable] for x in np.broadcast_arrays(arms.mu, arms.sigma))
            return (-np.inf, np.inf) if sigma.any() else (float(mu.min()), float(mu.max()))
        paid = arms.value[self.playable[arms.arm] & (arms.probability > 0)]
        return float(paid.min()), float(paid.max())

    @functools.cached_property
    def can_be_ruined(self) -> Any:
        return self.run.has_ruin & (
            (self.start + self.rounds * self.rewards[0] <= 0) | (self.alive < self.count)
        )

    @functools.cached_property
    def rare_ruin(self) -> Any:
        return self.can_be_ruined * rarity(self.count - self.alive, self.count)

    @functools.cached_property
    def rare_survival(self) -> Any:
        return (self.start + self.rounds * self.rewards[1] > 0) * rarity(self.alive, self.count)

    @property
    def _luckiest(self) -> Any:
        """A budget that any of the episodes passes with a chance under 1/1000 (Azuma), or NaN if unknown."""
        if self.run.settings.get("means_move"):
            return np.nan
        spread = self.arms.sigma.max() if isinstance(self.arms, Normal) else np.ptp(self.rewards) / 2
        drift = np.maximum(self.run.best_mean.max(), 0) * self.rounds
        return self.start + drift + spread * np.sqrt(2 * self.rounds * np.log(1000 * self.count))

    # Each metric's summary.

    def _moments(self, final: np.ndarray, sums: np.ndarray) -> tuple[Any, Any, Any]:
        """Curves keep no third moment, so they take the skewness at the horizon."""
        mean, variance, skewness = moments_of(final)
        return *(moments(sums[:, 1], sums[:, 2], self.count) if self.curves else (mean, variance)), skewness

    def _budget(self) -> tuple[Any, Any, Reach]:
        mean, variance, skewness = self._moments(self.run.final_budget, self.run.sums.budget)
        (least, most), floor = self.rewards, 0 if self.run.has_ruin else -np.inf
        low, high = (np.maximum(self.start + self.rounds * end, floor) for end in (least, most))
        if least == most:
            return mean, variance * 0, Reach(mean, mean)
        if self.run.has_ruin:
            high = np.fmin(high, self._luckiest)
        # One pull may pay an extreme that no episode has met.
        drift = (mean - self.start) / self.rounds
        down, up = (drift - least, most - drift) if most - least < np.inf else (0, 0)
        reach = Reach(low, high, np.maximum(down, mean * self.rare_ruin), up)
        return mean, variance, reach.given(mean, variance, 0 if self.run.has_ruin else skewness)

    def _regret(self) -> tuple[Any, Any, Reach]:
        run, charges = self.run, None
        if self.arms is not None:
            means = self.arms.moments()[0]
            charges = Charges(means.max() - means, means.max())
        sums = run.sums.survivor_regret + run.sums.ruined_regret
        return self._regret_summary(*self._moments(run.regret, sums), charges)

    def _regret_summary(
        self, mean: Any, variance: Any, skewness: Any, charges: Charges | None
    ) -> tuple[Any, Any, Reach]:
        if charges is None:
            least, most = 0, self.rewards[1] - self.rewards[0]
            after_ruin = float(self.run.best_mean.max())
        else:
            gaps, after_ruin = charges.gaps[self.playable], charges.after_ruin
            least, most = gaps.min(), gaps.max() + charges.mixing
        ruinable, variance = self.can_be_ruined, variance * (variance > (_ROUNDING * mean) ** 2)
        low = self.rounds * np.where(ruinable, min(least, after_ruin), least)
        high = self.rounds * np.where(ruinable, max(most, after_ruin), most)
        if self.fixed or self.plays_best or least == most:
            sure = np.logical_not(ruinable) & (variance == 0)
            low, high = np.where(sure, mean, low), np.where(sure, mean, high)
        down = np.maximum(mean - self.rounds * least, 0) * self.rare_survival
        up = np.maximum(self.rounds * after_ruin - mean, 0) * self.rare_ruin
        return mean, variance, Reach(low, high, down, up).given(mean, variance, skewness)

    def _optimal_share(self) -> tuple[Any, Any, Reach]:
        if not self.curves:
            mean, variance, _ = moments_of(self.values("optimal_share"))
        elif (sums := getattr(self.run.sums, "optimal_pulls", None)) is None:
            mean = variance = self.rounds * np.nan
        else:
            mean, variance = moments(sums[:, 1] / self.rounds, sums[:, 2] / self.rounds**2, self.count)
            variance *= variance > 1e-14  # the sums' own rounding
        return mean, variance, self._count_reach(mean, variance, 1.0, self.fixed or self.plays_best)

    def _count_reach(self, mean: Any, variance: Any, most: Any, fixed: bool) -> Reach:
        """Of a count of pulls. One that never varied under a fixed arm cannot, unless ruin cuts it short."""
        sure = fixed & (variance == 0) & (np.logical_not(self.can_be_ruined) | (mean == 0))
        low, high = np.where(sure, mean, 0), np.where(sure, mean, most)
        return Reach(low, high, mean * self.rare_ruin, (most - mean) * self.rare_survival).given(
            mean, variance
        )

    def _relative_regret(self) -> tuple[Any, Any, Reach]:
        return self._shortfall("relative_regret", self.run.best_arm.budget, *self.summary("budget"))

    def _normalized_regret(self) -> tuple[Any, Any, Reach]:
        scale, ruinable = self._regret_scale, self.can_be_ruined
        if self.curves:
            _, total, squares = self.run.sums.survivor_regret.T
            sums = self.alive - total / scale, self.alive - 2 * total / scale + squares / scale**2
            mean, variance = moments(*sums, self.count)
        else:
            mean, variance, _ = moments_of(self._kept)
        regret, regret_variance, (low, high, down, up) = self.summary("regret")
        variance = variance * (ruinable | (regret_variance > 0))
        most = 1.0 * (self.start + self.rounds * self.rewards[1] > 0)
        with_ruin = Reach(0, most, mean * self.rare_ruin, (1 - mean) * self.rare_survival).given(
            mean, variance
        )
        without = Reach(low - regret, high - regret, down, up).taken_from(mean, scale)
        reach = Reach(*(np.where(ruinable, a, b) for a, b in zip(with_ruin, without, strict=True)))
        return self._shortfall("normalized_regret", self.run.best_arm.survival, mean, variance, reach)

    @functools.cached_property
    def _kept(self) -> np.ndarray:
        """Shape [R]: the share of the best arm's successes that each episode keeps; none if it is ruined."""
        return ~self.run.ruined * (1 - self.run.regret / self._regret_scale)

    @functools.cached_property
    def _regret_scale(self) -> Any:
        """Eq. 2's h p*, in units of reward."""
        low = (self.run.settings["reward_range"] or [np.nan])[0]
        headroom = self.run.best_mean.mean(dtype=np.float64) - low
        return self.rounds * (headroom if headroom > 0 else np.float64(np.nan))

    def _shortfall(
        self, metric: str, yardstick: Yardstick, mean: Any, variance: Any, reach: Reach
    ) -> tuple[Any, Any, Reach]:
        """The summary of 1 - a quantity / the best arm's."""
        scale, noise = yardstick.mean[self.marks], yardstick.variance[self.marks]
        if yardstick.final.ndim and self.run.has_ruin and self.plays_best:
            zero = 0 * mean / scale  # these are the yardstick's own episodes
            return zero, zero, Reach(zero, zero)
        if not np.count_nonzero(noise):
            return 1 - mean / scale, variance / scale**2, reach.taken_from(1, scale)
        if self.curves:  # the yardstick's noise is added as if independent, which errs wide
            mean, variance = 1 - mean / scale, (variance + (mean / scale) ** 2 * noise) / scale**2
        else:
            mean, variance, _ = moments_of(self.values(metric))
        high = 1.0 if self.run.has_ruin else np.inf
        return mean, variance, reach.taken_from(1, scale)._replace(low=-np.inf, high=high)
