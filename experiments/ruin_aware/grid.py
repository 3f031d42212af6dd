"""RuinAware's defaults against the paper's seven learners, on problems that it was not tuned on.

python experiments/ruin_aware/grid.py [held_out | random | development]
"""

import sys

import numpy as np
import problems
from tqdm import tqdm

import jaxbandits as jb

LEARNERS = dict(list(jb.studies.read("gambler").policies.items())[:7])
POLICIES = {"RuinAware": jb.policies.RuinAware()} | LEARNERS


def cases(name):
    """Each problem's description, environment and horizon."""
    if name == "random":
        drawn = problems.at_random(42, seed=2)
        return [({"arms": env.num_arms, "best p": f"{env.p.max():.3f}"}, env, h) for env, h in drawn]
    return [
        ({"arms": arms, "gap": gap, "winners": winners}, problems.environment(arms, gap, winners, budget), h)
        for arms, gap, winners, budget, h in getattr(problems, name)()
    ]


def main(name="held_out"):
    rows, regrets = [], []
    for description, env, horizon in tqdm(cases(name), unit=" problems"):
        episodes = 100_000 if horizon < 2000 else 20_000
        table = jb.compare(env, POLICIES, horizon=horizon, repetitions=episodes, progress=False)
        found = {label: result.relative_regret().value for label, result in table.items()}
        rows.append(
            description
            | {"budget": int(env.initial_budget), "horizon": horizon}
            | {label: f"{x:.3f}" for label, x in found.items()}
            | {"less the best": table.difference("RuinAware", min(LEARNERS, key=found.get))}
        )
        regrets.append(list(found.values()))
    print(jb.Table(rows).to_markdown())
    differences = np.array([row["less the best"].value for row in rows])
    within, ahead = (differences <= 0.01).sum(), (differences < 0).sum()
    print(f"\nOf {len(rows)} problems, within 0.01 of the best on {within}, and ahead of it on {ahead}")
    for label, mean in zip(POLICIES, np.mean(regrets, axis=0), strict=True):
        print(f"Mean regret of {label}: {mean:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
