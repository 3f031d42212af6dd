"""Policies and bounds on wearing machines, against the exact optimum.

    python experiments/markov/policies.py design    # the lookahead's margins, on the instances of its design
    python experiments/markov/policies.py fresh     # the manual's table, on instances that chose nothing
    python experiments/markov/policies.py many      # 50 machines, by simulation and against the lower bound

Losses and widths are in percent of the optimal cost from new machines, as means over instances.
"""

import sys

import numpy as np

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.core.modules import label_of
from jaxbandits.markov.lookahead import make_plan, table_of
from jaxbandits.risk import Expectation, Expectile, MeanAVaR, MeanSemideviation
from jaxbandits.storage.tables import Table

USUAL = {"machines": 3, "states": 10, "fee": 3, "discount": 0.95, "risk": MeanSemideviation(0.5)}
DESIGN = [{}, {"fee": 1}, {"states": 16}], range(5)
FRESH = (
    [
        {},
        {"fee": 0.5},
        {"fee": 8},
        {"discount": 0.9},
        {"discount": 0.98},
        {"risk": MeanSemideviation(1)},
        {"risk": MeanAVaR(0.5, 0.8)},
        {"risk": Expectile(0.75)},
        {"states": 20},
        {"machines": 4, "states": 8},
    ],
    range(1000, 1010),
)


def bandit_of(seed, machines, states, fee, discount, **_):
    return markov.Bandit(markov.wearing_machines(machines, states, seed=seed), discount, fee)


def by_margins(bandit, risk):
    optimum, indices = markov.solve(bandit, risk), markov.bandit_indices(bandit, risk)
    plans = {
        str(m): make_plan(bandit, risk, indices, m) for m in [(1.0, 3.0), (1.5, 4.0), (2.0, 5.0), (2.0, 2.0)]
    }
    return {
        m: markov.assess(bandit, risk, table_of(bandit, plan), optimum).start_gap for m, plan in plans.items()
    }


def by_policy(bandit, risk):
    optimum, indices = markov.solve(bandit, risk), markov.bandit_indices(bandit, risk)
    tables = {
        "lookahead": markov.lookahead_policy(bandit, risk, indices),
        "retirement": markov.index_policy(bandit, indices),
        "risk-neutral": markov.index_policy(bandit, markov.bandit_indices(bandit)),
    }
    best, found = optimum.value[-1].flat[0], markov.bounds(bandit, risk)
    assert found.low <= best <= found.high
    losses = {name: markov.assess(bandit, risk, table, optimum).start_gap for name, table in tables.items()}
    return losses | {"width of bounds": (found.high - found.low) / abs(best)}


def report(cases, seeds, measure):
    rows = []
    for changes in cases:
        case = USUAL | changes
        found = [measure(bandit_of(seed, **case), case["risk"]) for seed in seeds]
        name = ", ".join(label_of(x) if key == "risk" else f"{key} {x}" for key, x in changes.items())
        means = {key: round(100 * np.mean([each[key] for each in found]), 2) for key in found[0]}
        first = next(iter(means))
        rows.append(
            {"case": name or "usual"} | means | {f"worst {first}": 100 * max(x[first] for x in found)}
        )
    print(Table(rows))


def many():
    env = jb.envs.Markov(bandit_of(1000, **USUAL | {"machines": 50}))
    policies = {"lookahead": jb.policies.MarkovLookahead(), "retirement": jb.policies.MarkovIndex()}
    results = jb.compare(env, policies, horizon=env.horizon_for(1e-5), repetitions=4000)
    print(markov.bounds(env.bandit, Expectation())[:2])
    for name in policies:
        print(name, results[name].estimate("discounted_cost"))


if __name__ == "__main__":
    parts = {"design": lambda: report(*DESIGN, by_margins), "fresh": lambda: report(*FRESH, by_policy)}
    (parts | {"many": many})[sys.argv[1]]()
