"""RuinAware's defaults against the paper's seven learners, on problems that it was not tuned on.

python experiments/ruin_aware/grid.py [EPISODES]
"""

import itertools
import sys

import numpy as np
from tqdm import tqdm

import jaxbandits as jb
from jaxbandits.intervals import mean_of

LEARNERS = dict(list(jb.studies.read("gambler").policies.items())[:7])


def grid():
    """Rows of arms, gap, winners, budget and horizon. Budgets and horizons cycle at different paces."""
    budgets, horizons = (2, 5, 10, 20, 50), (200, 1000, 5000, 20_000)
    cells = itertools.product((2, 5, 12, 50), (0.04, 0.2), ("one", "most"), range(2))
    return [
        {"arms": arms, "gap": gap, "winners": winners, "budget": budgets[i % 5]}
        | {"horizon": horizons[(2 * twin + i // 2 + i // 8) % 4]}
        for i, (arms, gap, winners, twin) in enumerate(cells)
    ]


def environment(arms, gap, winners, budget):
    """The best arm has p = 0.5 + gap. The rest all lose, or about four in five of them win."""
    low, high = (-1, -0.2) if winners == "one" else (-0.25, 1 - 1.25 / (arms - 1) if arms > 2 else 0.25)
    others = np.linspace(high, low, arms - 1)
    return jb.envs.Shuffled(jb.envs.Gambler(0.5 + gap * np.append(others, 1), budget))


def main(repetitions=20_000):
    rows, regrets = [], []
    for problem in tqdm(grid(), unit=" problems"):
        env = environment(**{key: value for key, value in problem.items() if key != "horizon"})
        policies = {"RuinAware": jb.policies.RuinAware()} | LEARNERS
        table = jb.compare(env, policies, horizon=problem["horizon"], repetitions=repetitions, progress=False)
        found = {label: result.relative_regret().value for label, result in table.items()}
        best = min(LEARNERS, key=found.get)
        difference = table.difference("RuinAware", best)
        rows.append(
            problem | {label: f"{x:.3f}" for label, x in found.items()} | {"less the best": difference}
        )
        regrets.append([result.per_episode("relative_regret") for result in table.values()])
    print(jb.Table(rows).to_markdown())
    differences = np.array([row["less the best"].value for row in rows])
    within, ahead = (differences <= 0.01).sum(), (differences < 0).sum()
    print(f"\nOf {len(rows)} problems, within 0.01 of the best on {within}, and ahead of it on {ahead}")
    for label, values in zip(table, np.mean(regrets, axis=0), strict=True):
        print(f"Mean regret of {label}: {mean_of(values)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
