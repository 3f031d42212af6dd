"""Ruin-aware policies on the paper's problem, against the Bayes optimum on two arms, and on two hard cases.

python experiments/ruin_aware/rivals.py
"""

import numpy as np

import jaxbandits as jb
from jaxbandits import policies

RIVALS = {
    "RuinAware": policies.RuinAware(),
    "BanditGambler": policies.BanditGambler(),
    "PositiveGambler": policies.PositiveGambler(),
    "GamblerUCB": policies.GamblerUCB(),
    "GamblerBayesUCB": policies.GamblerBayesUCB(),
    "SafetyThreshold(UCB1)": policies.SafetyThreshold(policies.UCB1()),
    "Exploit": policies.Exploit(),
    "ExploitUCB": policies.ExploitUCB(),
    "EmpiricalMeans": policies.EmpiricalMeans(),
    "Thompson": policies.Thompson(),
}
HARD = {
    "One arm that barely wins, among hopeless ones": (jb.envs.Gambler([0.01, 0.02, 0.1, 0.55], 10), 3000),
    "Many arms spread widely": (jb.envs.Gambler(np.linspace(0.02, 0.98, 40), 30), 300),
}

if __name__ == "__main__":
    paper = jb.compare(jb.studies.read("gambler").env, RIVALS, horizon=5000, repetitions=20_000)
    two = jb.compare(jb.envs.RandomGambler(2, budget=3), RIVALS, horizon=100, repetitions=400_000)
    rows = [
        {"policy": label, "paper, Eq. 3": paper[label].relative_regret()}
        | {"two arms, survival": two[label].survival_rate(), "two arms, budget": two[label].mean_budget()}
        for label in RIVALS
    ]
    print(jb.Table(rows).to_markdown())
    for objective in ("survival", "budget"):
        print(f"Bayes-optimal {objective}: {policies.BayesOptimal(objective).value(3, 100):.4f}")
    many = jb.simulate(
        jb.studies.read("gambler").env, RIVALS["RuinAware"], horizon=5000, repetitions=2 * 10**6, seed=1
    )
    print(f"RuinAware on the paper's problem: {many.relative_regret()}")
    three = {label: RIVALS[label] for label in ("RuinAware", "EmpiricalMeans")} | {
        "BayesUCB": policies.BayesUCB()
    }
    for name, (env, horizon) in HARD.items():
        hard = jb.compare(env, three, horizon=horizon, repetitions=20_000)
        print(f"{name}:\n{hard.table(['relative_regret'])}")
