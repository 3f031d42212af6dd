"""From episodes to each metric's interval: at the horizon, along a curve, or in many cells of a sweep."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.results import risk_regret, tails
from jaxbandits.results.intervals import Reach, Sample, moments, moments_of, rarity, student, wilson
from jaxbandits.results.metrics import CURVES, RISK_REGRETS
from jaxbandits.results.simulated import Limits, Simulated, Traits

_ROUNDING = 1e-6  # regrets that differ by this share differ only in the order of their float32 sums
_ENOUGH_SURVIVORS = 20  # for a simulated denominator

Summary = tuple[Any, Any, Reach]  # a metric's mean and variance over the episodes, and its reach


class Snapshot:
    """The episodes at the horizon, or with `curves` at each mark. It works out each statistic once.

    Several runs with the same `Traits` give a last axis of runs, for the metrics that have curves.
    """

    def __init__(self, *runs: Simulated, curves: bool = False) -> None:
        self.runs, self.run, self.curves = runs, runs[0], curves
        self.traits, self.count = Traits.of(self.run), len(self.run.ruined)
        self.marks: Any = slice(None) if curves else -1
        self.rounds = self._each(lambda run: run.rounds[self.marks]).astype(float)
        self.ruined = self._each(lambda run: run.ruined)
        self.alive = self.run.sums.budget[:, 0] if curves else self.count - self.ruined.sum(axis=0)
        self._summaries: dict[str, Summary] = {}

    def _each(self, part: Callable[[Simulated], Any]) -> Any:
        return part(self.run) if len(self.runs) == 1 else np.array([part(run) for run in self.runs]).T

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
        run, traits = self.run, self.traits
        if metric in CURVES:
            return Sample(self._values(metric), Reach() if metric == "survival" else self.summary(metric)[2])
        if metric == "budget_cvar":
            return tails.lower_tail(self.sample("budget"), **level)
        if metric in RISK_REGRETS:
            if not traits.has_distributions:
                return Sample(np.full(self.count, np.nan))
            values, charges = getattr(risk_regret, metric)(run.arms, run.pulls, int(self.rounds), **level)
            return Sample(values, self._any_regret(*moments_of(values), Limits.of(run, traits, charges))[2])
        if metric == "pulls":
            mean, variance, _ = moments_of(run.pulls)
            return Sample(run.pulls, self._count_reach(mean, variance, self.rounds, traits.keeps_to_one_arm))
        if metric == "reward_sums":
            if run.reward_sums is None:
                raise ValueError("each arm's reward sum is kept only on request: pass reward_sums=True")
            idle = traits.keeps_to_one_arm & ~run.pulls.any(axis=0)
            ends = min(self.limits.least, 0), max(self.limits.most, 0)
            return Sample(run.reward_sums, Reach(*(np.where(idle, 0, self.rounds * end) for end in ends)))
        if metric == "budget_quantile":
            raise ValueError("a quantile is not a mean over episodes; final_budget has each episode's budget")
        return Sample(run.outcome_metrics[metric])

    def summary(self, metric: str) -> Summary:
        """Of a metric that has a curve."""
        if metric not in self._summaries:
            with np.errstate(all="ignore"):
                self._summaries[metric] = getattr(self, f"_{metric}")()
        return self._summaries[metric]

    def where_defined(self, metric: str, estimate: Estimate) -> Estimate:
        """`estimate`, with NaN and a reason wherever the metric has no meaning."""
        undefined, reasons = np.False_, []
        for condition, reason in self._obstacles(metric):
            reasons += [reason] * bool(np.any(condition & ~undefined))
            undefined = undefined | condition
        estimate = estimate.undefined_where(undefined, " or ".join(reasons))
        if metric in ("normalized_regret", "relative_regret") and self.traits.has_simulated_best:
            few = self._best("survival") * self.count < min(_ENOUGH_SURVIVORS, self.count / 2)
            return estimate.without_interval_where(few, "too few episodes survive on the best arm")
        return estimate

    def _obstacles(self, metric: str) -> list[tuple[Any, str]]:
        traits = self.traits
        if metric in RISK_REGRETS:
            return [(not traits.has_distributions, "the arms have no fixed distributions")]
        if metric not in CURVES or metric in ("survival", "budget"):
            return []
        if not traits.has_means and not (metric == "relative_regret" and traits.has_optimum):
            return [(True, "the arms have no fixed means")]
        if metric == "optimal_share":
            return [(not traits.has_optimal_pulls, "these results were saved without their optimal pulls")]
        if metric == "regret":
            loses = self._best_means.min(axis=0) < 0
            if traits.means_move:  # a best mean may be below 0 for only some of the rounds
                loses |= (self.ruined & (self._values("regret") < 0)).any(axis=0)
            return [
                (self._can_be_ruined & loses, "the best arm loses on average, so ruin would lower the regret")
            ]
        hopeless = (
            self._best("survival") * self.count < 1,
            "fewer than one episode is expected to survive "
            + ("under the best policy" if traits.has_optimum else "on the best arm"),
        )
        if metric == "relative_regret":
            return [hopeless, (self._best("budget") <= 0, "the best arm gains nothing")]
        return [
            (traits.means_move, "the means move, so no one arm is the best"),
            hopeless,
            (np.isnan(self._regret_scale), "rewards are unbounded, or no arm ever wins"),
        ]

    # Each episode's values at the horizon.

    def _values(self, metric: str) -> np.ndarray:
        if metric == "relative_regret":
            return self._shortfalls("budget", self._values("budget"))
        if metric == "normalized_regret":
            return self._shortfalls("survival", self._kept)
        if metric == "optimal_share":
            if not self.traits.has_optimal_pulls:
                return np.full(self.ruined.shape, np.nan)
            return self._each(lambda run: run.optimal_pulls) / self.rounds
        if metric == "survival":
            return ~self.ruined
        return self._each(lambda run: run.regret if metric == "regret" else run.final_budget)

    def _shortfalls(self, quantity: str, values: np.ndarray) -> np.ndarray:
        """Values whose mean is 1 - mean(values) / the best arm's, and whose variance is that ratio's."""
        scale = self._best(quantity)
        scale = np.where(scale > 0, scale, np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            ratio = values.mean(axis=0, dtype=np.float64) / scale
            return (
                1
                - ratio
                - (values - ratio * self._each(lambda run: getattr(run.best_arm, quantity).final)) / scale
            )

    def _best(self, quantity: str, moment: str = "mean") -> Any:
        return self._each(lambda run: getattr(getattr(run.best_arm, quantity), moment)[self.marks])

    @functools.cached_property
    def _best_means(self) -> np.ndarray:
        return self._each(lambda run: run.best_mean)

    @functools.cached_property
    def _kept(self) -> np.ndarray:
        """The share of the best arm's successes that each episode keeps; none if it is ruined."""
        return ~self.ruined * (1 - self._values("regret") / self._regret_scale)

    @functools.cached_property
    def _regret_scale(self) -> Any:
        """Eq. 2's h p*, in units of reward."""
        headroom = self._best_means.mean(axis=0, dtype=np.float64) - self.limits.floor
        return self.rounds * np.where(headroom > 0, headroom, np.nan)

    # What the episodes could have done, whether or not any did.

    @functools.cached_property
    def limits(self) -> Limits:
        return Limits(*self._each(lambda run: Limits.of(run, self.traits)))

    @property
    def _is_fixed(self) -> bool:
        return self.traits.keeps_to_one_arm or self.traits.plays_best

    @functools.cached_property
    def _can_be_ruined(self) -> Any:
        poorest = self.limits.start + self.rounds * self.limits.least
        return self.traits.has_ruin & ((poorest <= 0) | (self.alive < self.count))

    @functools.cached_property
    def _can_survive(self) -> Any:
        return (self.limits.start + self.rounds * self.limits.most > 0) | (self.alive > 0)

    @functools.cached_property
    def _rare_ruin(self) -> Any:
        return self._can_be_ruined * rarity(self.count - self.alive, self.count)

    @functools.cached_property
    def _rare_survival(self) -> Any:
        return self._can_survive * rarity(self.alive, self.count)

    # Each metric's summary.

    def _moments(self, metric: str, sums: np.ndarray) -> tuple[Any, Any, Any]:
        """Curves keep no third moment, so they take the skewness at the horizon."""
        mean, variance, skewness = moments_of(self._values(metric))
        return *(moments(sums[:, 1], sums[:, 2], self.count) if self.curves else (mean, variance)), skewness

    def _budget(self) -> Summary:
        mean, variance, skewness = self._moments("budget", self.run.sums.budget)
        start, least, most, spread, *_ = self.limits
        low, high = start + self.rounds * least, start + self.rounds * most
        if self.traits.has_ruin:
            # Ruin accounts for the skewness here, and differently at each round.
            low, high, skewness = np.maximum(low, 0), np.maximum(high, 0), 0
            if not self.traits.means_move:  # by Azuma, any episode passes this with a chance under 1/1000
                luck = spread * np.sqrt(2 * self.rounds * np.log(1000 * self.count))
                high = np.fmin(high, start + self.rounds * np.maximum(self.limits.after_ruin, 0) + luck)
        low, high = np.where(least == most, mean, low), np.where(least == most, mean, high)
        # One pull may pay an extreme that no episode has met.
        drift = (mean - start) / self.rounds
        down, up = (np.where(most - least < np.inf, jump, 0) for jump in (drift - least, most - drift))
        reach = Reach(low, high, np.maximum(down, mean * self._rare_ruin), up)
        return mean, variance, reach.given(mean, variance, skewness)

    def _regret(self) -> Summary:
        sums = self.run.sums.survivor_regret + self.run.sums.ruined_regret
        return self._any_regret(*self._moments("regret", sums), self.limits)

    def _any_regret(self, mean: Any, variance: Any, skewness: Any, limits: Limits) -> Summary:
        least, most, after_ruin = (
            self.rounds * x for x in (limits.least_gap, limits.most_gap, limits.after_ruin)
        )
        ruinable, variance = self._can_be_ruined, variance * (variance > (_ROUNDING * mean) ** 2)
        sure = ~ruinable & (variance == 0) & ((least == most) | self._is_fixed)
        low = np.where(ruinable, np.minimum(least, after_ruin), np.where(sure, mean, least))
        high = np.where(ruinable, np.maximum(most, after_ruin), np.where(sure, mean, most))
        down = np.maximum(mean - least, 0) * self._rare_survival
        up = np.maximum(after_ruin - mean, 0) * self._rare_ruin
        return mean, variance, Reach(low, high, down, up).given(mean, variance, skewness)

    def _optimal_share(self) -> Summary:
        if not self.curves:
            mean, variance, _ = moments_of(self._values("optimal_share"))
        elif (sums := getattr(self.run.sums, "optimal_pulls", None)) is None:
            mean = variance = self.rounds * np.nan
        else:
            mean, variance = moments(sums[:, 1] / self.rounds, sums[:, 2] / self.rounds**2, self.count)
            variance *= variance > 1e-14  # the sums' own rounding
        return mean, variance, self._count_reach(mean, variance, 1.0, self._is_fixed)

    def _count_reach(self, mean: Any, variance: Any, most: Any, fixed: bool) -> Reach:
        """Of a count of pulls. One that never varied under a fixed arm cannot, unless ruin cuts it short."""
        sure = fixed & (variance == 0) & (~self._can_be_ruined | (mean == 0))
        jumps = mean * self._rare_ruin, (most - mean) * self._rare_survival
        return Reach(np.where(sure, mean, 0), np.where(sure, mean, most), *jumps).given(mean, variance)

    def _relative_regret(self) -> Summary:
        return self._shortfall("relative_regret", "budget", *self.summary("budget"))

    def _normalized_regret(self) -> Summary:
        scale, ruinable = self._regret_scale, self._can_be_ruined
        if self.curves:
            _, total, squares = self.run.sums.survivor_regret.T
            sums = self.alive - total / scale, self.alive - 2 * total / scale + squares / scale**2
            mean, variance = moments(*sums, self.count)
        else:
            mean, variance, _ = moments_of(self._kept)
        regret, regret_variance, (low, high, down, up) = self.summary("regret")
        variance = variance * (ruinable | (regret_variance > 0))
        jumps = mean * self._rare_ruin, (1 - mean) * self._rare_survival
        with_ruin = Reach(0, 1.0 * self._can_survive, *jumps).given(mean, variance)
        without = Reach(low - regret, high - regret, down, up).taken_from(mean, scale)
        reach = Reach(*(np.where(ruinable, a, b) for a, b in zip(with_ruin, without, strict=True)))
        return self._shortfall("normalized_regret", "survival", mean, variance, reach)

    def _shortfall(self, metric: str, quantity: str, mean: Any, variance: Any, reach: Reach) -> Summary:
        """The summary of 1 - a quantity / the best arm's."""
        scale, noise = self._best(quantity), self._best(quantity, "variance")
        if self.traits.has_simulated_best and self.traits.plays_best:
            zero = 0 * mean / scale  # these are the yardstick's own episodes
            return zero, zero, Reach(zero, zero)
        ratio, reach, noisy = mean / scale, reach.taken_from(1, scale), noise > (1e-9 * scale) ** 2
        if not noisy.any():
            return 1 - ratio, variance / scale**2, reach
        # On a curve the yardstick's noise is added as if independent, which errs wide.
        variance = (
            (variance + ratio**2 * noise) / scale**2 if self.curves else moments_of(self._values(metric))[1]
        )
        high = np.where(noisy, 1.0 if self.traits.has_ruin else np.inf, reach.high)
        return 1 - ratio, variance, reach._replace(low=np.where(noisy, -np.inf, reach.low), high=high)
