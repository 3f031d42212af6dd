"""How often the 95% intervals hold the truth, where few episodes carry a mean.

    python experiments/interval_coverage.py

One long simulation gives the truth, and is cut into many short ones. An undefined interval is not counted.
"""

import dataclasses

import numpy as np

import jaxbandits as jb
from jaxbandits import envs, policies

EPISODES, MOST_RUNS = 400_000, 1000
METRICS = {
    "budget": {},
    "regret": {},
    "normalized_regret": {},
    "relative_regret": {},
    "optimal_share": {},
    "budget_cvar": {"tail": 0.1},
}
PROBLEMS = {
    "few survive": (envs.Gambler([0.3, 0.35, 0.4, 0.45, 0.55], 1), policies.UCB1(), policies.KLUCB()),
    "few survive a losing arm": (envs.Gambler([0.46, 0.6], 3), policies.WorstArm(), policies.Uniform()),
    "few are ruined": (envs.Gambler([0.6, 0.8], 4), policies.Thompson(), policies.UCB1()),
    "few survive, unbounded": (
        envs.Budgeted(envs.Gaussian([-0.6, -0.3, 0.2]), 0.5),
        policies.EpsilonGreedy(0.6),
        policies.EpsilonGreedy(0.7),
    ),
    "a rare jackpot": (
        envs.FiniteSupport([-1, 1, 500], [[0.5, 0.4999, 0.0001], [0.5, 0.5, 0]]),
        policies.FixedArm(0),
        policies.Uniform(),
    ),
}


def cut(result, start, size):
    """The result that only these episodes would have given, at the horizon."""
    part = slice(start, start + size)
    names = "final_budget", "ruined", "pulls", "regret", "best_mean", "optimal_pulls"
    arrays = {name: x[part] for name in names if (x := getattr(result, name)) is not None}
    best_arm = result.best_arm
    for name, yardstick in best_arm._asdict().items():
        if yardstick.final.ndim:
            final = yardstick.final[part].astype(float)
            best_arm = best_arm._replace(
                **{name: type(yardstick)(final.mean()[None], final.var()[None], final)}
            )
    return dataclasses.replace(result, **arrays, best_arm=best_arm)


def coverage(estimates, truth):
    low, high = np.transpose([estimate[1:3] for estimate in estimates])
    defined = ~np.isnan(low)
    return ((low <= truth + 1e-9) & (truth - 1e-9 <= high))[defined].mean() if defined.sum() > 100 else np.nan


def rows(name, env, first, second):
    both = jb.compare(env, {"a": first, "b": second}, horizon=300, repetitions=EPISODES, progress=False)
    survival = both["a"].survival_rate().value
    for size in (30, 100, 300, 1000):
        starts = range(0, min(EPISODES, MOST_RUNS * size) - size + 1, size)
        runs = [jb.Comparison({label: cut(both[label], i, size) for label in both}) for i in starts]
        ways = {
            "mean": lambda run, metric, level: run["a"].estimate(metric, **level),
            "difference": lambda run, metric, level: run.difference("a", "b", metric, **level),
        }
        for way, estimate in ways.items():
            yield {"problem": name, "episodes": size, "survivors": survival * size, "of the": way} | {
                metric: coverage(
                    [estimate(run, metric, level) for run in runs], estimate(both, metric, level)[0]
                )
                for metric, level in METRICS.items()
            }


if __name__ == "__main__":
    print(jb.Table([row for name, problem in PROBLEMS.items() for row in rows(name, *problem)]))
