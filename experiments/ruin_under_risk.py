"""Do risk-averse indices reduce ruin? A budget on random Markov bandits, under each index policy.

python experiments/ruin_under_risk.py

The instances are those of the switching study (three arms of four states, sigma = 1), with 5.5 taken from
every reward, so that a typical move is a fair bet. Intervals are over instances, paired with the
risk-neutral index.
"""

import argparse

import numpy as np

import jaxbandits as jb
from jaxbandits.markov.instances import random_instances
from jaxbandits.results.intervals import mean_of

RISKS = {
    "semideviation 0.25": jb.risk.MeanSemideviation(kappa=0.25),
    "semideviation 1": jb.risk.MeanSemideviation(kappa=1),
    "AVaR 0.8, lam 0.5": jb.risk.MeanAVaR(lam=0.5, alpha=0.8),
    "AVaR 0.95": jb.risk.MeanAVaR(lam=0, alpha=0.95),
}
POLICIES = {"risk-neutral": jb.policies.MarkovIndex()} | {
    f"{method}, {name}": jb.policies.MarkovIndex(risk, method)
    for method in ("retirement", "rasi")
    for name, risk in RISKS.items()
}


def study(instances, budget, switching_cost, discount, **sizes):
    drawn = random_instances(instances, switching_cost=switching_cost)
    drawn = drawn._replace(costs=drawn.costs + 5.5)
    means = []
    for seed, problem in enumerate(zip(*drawn, strict=True)):
        env = jb.envs.Budgeted(jb.envs.Markov(drawn._make(problem).bandit(discount)), budget)
        results = jb.compare(env, POLICIES, seed=seed, progress=False, **sizes)
        means.append([[100 * each.ruined.mean(), each.final_budget.mean()] for each in results.values()])
    ruin, final = np.transpose(means)
    return jb.Table(
        [
            {
                "policy": label,
                "ruined_percent": ruin[i].mean(),
                "change_in_points": mean_of(ruin[i] - ruin[0]),
                "final_budget": final[i].mean(),
                "change_in_budget": mean_of(final[i] - final[0]),
            }
            for i, label in enumerate(POLICIES)
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options = {"instances": 200, "repetitions": 256, "horizon": 200}
    for name, default in (options | {"budget": 3.0, "switching_cost": 0.0, "discount": 0.9}).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    print(study(**vars(parser.parse_args())).to_markdown())
