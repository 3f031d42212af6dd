"""RuinAware's defaults against the paper's seven learners, on problems that played no part in them.

python experiments/ruin_aware/held_out.py results/held_out.csv
"""

import sys

import numpy as np
import problems
from tqdm import tqdm

import jaxbandits as jb

LEARNERS = dict(list(jb.studies.read("gambler").policies.items())[:7])
POLICIES = {"RuinAware": jb.policies.RuinAware()} | LEARNERS


def row(seed, env, horizon):
    episodes = int(np.clip(10**8 // horizon, 20_000, 100_000))
    table = jb.compare(env, POLICIES, horizon=horizon, repetitions=episodes, seed=seed, progress=False)
    regrets = {label: result.relative_regret().value for label, result in table.items()}
    best, (second, first) = min(LEARNERS, key=regrets.get), np.sort(env.p)[-2:]
    return (
        {"arms": env.num_arms, "best p": first, "second p": second, "mean p": env.p.mean()}
        | {"budget": int(env.budget), "horizon": horizon, "best": best}
        | {"less the best": table.difference("RuinAware", best)}
        | regrets
    )


if __name__ == "__main__":
    rows = [row(seed, *problem) for seed, problem in enumerate(tqdm(problems.held_out(), unit=" problems"))]
    jb.Table(rows).to_csv(sys.argv[1])
    rows.sort(key=lambda each: -each["less the best"].value)
    print(jb.Table([dict(list(each.items())[:8]) for each in rows[:8]]).to_markdown())
    summary = []
    for label in POLICIES:
        excess = np.array([each[label] - min(each[x] for x in LEARNERS) for each in rows])
        summary.append(
            {"policy": label, "mean regret": np.mean([each[label] for each in rows])}
            | {"within 0.01": (excess <= 0.01).sum(), "ahead": (excess < 0).sum(), "worst": excess.max()}
        )
    print(jb.Table(summary).to_markdown())
