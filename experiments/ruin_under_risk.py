"""Do risk-averse indices reduce ruin? A budget on random Markov bandits, under each index policy.

python experiments/ruin_under_risk.py

The instances are those of the switching study (three arms of four states, sigma = 1), with 5.5 taken from
every reward, so that a typical move is a fair bet. Intervals are over instances, paired with the
risk-neutral index. The exact optimum needs a lattice, so it is solved with rewards and fees rounded: to the
nearest step for an estimate, and in the gambler's favour for a ruin rate that no policy can get below.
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
POLICIES["BudgetIndex"] = jb.policies.BudgetIndex()
ROUNDINGS = {"optimum, rounded to nearest": np.rint, "optimum, rounded in its favour": np.floor}


def least_ruin(instance, rounding, step, budget, horizon):
    costs, fees = (step * rounding(amounts / step) for amounts in instance[1:])
    env = jb.envs.Markov(instance._replace(costs=costs, switching_costs=fees).bandit(0))
    return 100 - 100 * jb.policies.BudgetOptimal("survival").value(jb.envs.Budgeted(env, budget), horizon)


def study(instances, budget, switching_cost, discount, step, **sizes):
    drawn = random_instances(instances, switching_cost=switching_cost)
    drawn = drawn._replace(costs=drawn.costs + 5.5)
    means, optima = [], []
    for seed, instance in enumerate(map(drawn._make, zip(*drawn, strict=True))):
        env = jb.envs.Budgeted(jb.envs.Markov(instance.bandit(discount)), budget)
        results = jb.compare(env, POLICIES, seed=seed, progress=False, **sizes)
        means.append([[100 * each.ruined.mean(), each.final_budget.mean()] for each in results.values()])
        optima.append(
            [least_ruin(instance, way, step, budget, sizes["horizon"]) for way in ROUNDINGS.values()]
        )
    (ruin, final), optima = np.transpose(means), np.transpose(optima)
    rows = [
        {"policy": label, "ruined_percent": own.mean(), "change_in_points": mean_of(own - ruin[0])}
        for label, own in zip([*POLICIES, *ROUNDINGS], [*ruin, *optima], strict=True)
    ]
    for row, own in zip(rows, final, strict=False):
        row |= {"final_budget": own.mean(), "change_in_budget": mean_of(own - final[0])}
    gain = (ruin[0] - ruin[-1]).mean()
    notes = [
        f"BudgetIndex closes {gain / (ruin[0] - own).mean():.0%} of the distance to the {label}."
        for label, own in zip(ROUNDINGS, optima, strict=True)
    ]
    return jb.Table([dict.fromkeys(rows[0], "") | row for row in rows], notes=notes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options = {"instances": 200, "repetitions": 256, "horizon": 200}
    options |= {"budget": 3.0, "switching_cost": 0.0, "discount": 0.9, "step": 0.01}
    for name, default in options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    print(study(**vars(parser.parse_args())).to_markdown())
