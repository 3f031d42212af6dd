"""One policy's episodes as they were simulated, and what any further episode could do."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.engine.curves import CurveSums
from jaxbandits.envs.distributions import Distributions, Normal
from jaxbandits.results.metrics import BUILT_IN
from jaxbandits.results.risk_regret import Charges
from jaxbandits.results.yardsticks import BestArmResults, is_optimal

_KEEP_TO_ONE_ARM = "FixedArm", "BestArm", "WorstArm", "WorstPositiveArm", "BestNegativeArm"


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


class Traits(NamedTuple):
    """What decides which formulas apply. Runs that share these can be worked on as one array."""

    has_ruin: bool
    has_means: bool
    means_move: bool
    has_distributions: bool
    has_optimal_pulls: bool
    has_simulated_best: bool
    has_optimum: bool
    keeps_to_one_arm: bool
    plays_best: bool

    @classmethod
    def of(cls, run: Simulated) -> "Traits":
        policy, means_move = run.settings["policy"]["name"], run.settings.get("means_move", False)
        has_distributions = run.arms is not None and not means_move
        return cls(
            run.has_ruin,
            not np.isnan(run.best_mean[0]),
            means_move,
            has_distributions,
            run.optimal_pulls is not None,
            run.best_arm.survival.final.ndim > 0,
            is_optimal(run.settings),
            # Arms that differ by episode would have shown it within this many.
            policy in _KEEP_TO_ONE_ARM and (has_distributions or len(run.pulls) >= 10 * run.pulls.shape[1]),
            policy == "BestArm",
        )


class Limits(NamedTuple):
    """What one round can bring, on the arms that the policy might pull. Each is a float, or one for each run.

    Attributes:
        start: the budget before the first round.
        least, most: bounds on the reward.
        spread: its sub-Gaussian scale.
        least_gap, most_gap: bounds on the round's regret.
        after_ruin: the regret of a round that is not played.
        floor: the least reward that the environment declares, or NaN.
    """

    start: Any
    least: Any
    most: Any
    spread: Any
    least_gap: Any
    most_gap: Any
    after_ruin: Any
    floor: Any

    @classmethod
    def of(cls, run: Simulated, traits: Traits, charges: Charges | None = None) -> "Limits":
        """For classic regret, or for the regret with these `charges`."""
        start, arms = run.settings["initial_budget"] or 0, run.arms
        least, most = run.settings["reward_range"] or (-np.inf, np.inf)
        floor = least if least > -np.inf else np.nan
        if arms is None or not traits.has_distributions:
            return cls(start, least, most, (most - least) / 2, 0, most - least, run.best_mean.max(), floor)
        # A policy that keeps to one arm shows it in its first episodes.
        playable: Any = run.pulls[:64].any(axis=0) if traits.keeps_to_one_arm else slice(None)
        if isinstance(arms, Normal):
            means, sigma = np.broadcast_arrays(np.asarray(arms.mu, float), arms.sigma)
            spread = sigma[playable].max()
            paid = np.array([-np.inf, np.inf]) if spread else means[playable]
        else:
            means = np.bincount(arms.arm, arms.probability * arms.value)
            paid = arms.value[(arms.probability > 0) & (not traits.keeps_to_one_arm or playable[arms.arm])]
        least, most = float(paid.min()), float(paid.max())
        spread = spread if isinstance(arms, Normal) else (most - least) / 2
        gaps, after_ruin, mixing = charges or Charges((best := means.max()) - means, best)
        gaps = gaps[playable]
        return cls(start, least, most, spread, gaps.min(), gaps.max() + mixing, after_ruin, floor)
