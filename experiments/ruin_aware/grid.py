"""RuinAware's defaults against the paper's seven learners, on problems that it was not tuned on.

python experiments/ruin_aware/grid.py [EPISODES]
"""

import sys

import numpy as np
import problems
from tqdm import tqdm

import jaxbandits as jb
from jaxbandits.intervals import mean_of

LEARNERS = dict(list(jb.studies.read("gambler").policies.items())[:7])


def main(repetitions=20_000):
    rows, regrets = [], []
    for problem in tqdm(problems.grid(), unit=" problems"):
        env = problems.environment(**{key: value for key, value in problem.items() if key != "horizon"})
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
