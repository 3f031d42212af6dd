"""`BudgetIndex` against the risk-neutral index and the exact optimum, on several kinds of Markov arms.

python experiments/ruin_known_arms.py

Rewards are multiples of 0.1 or 0.5, so the optimum is exact. Intervals are over instances. Seeds below 100
served in designing the policy, and are left out.
"""

import argparse

import numpy as np

import jaxbandits as jb
from jaxbandits.markov import Arm, Bandit
from jaxbandits.results.intervals import mean_of

POLICIES = {"neutral": jb.policies.MarkovIndex(), "index": jb.policies.BudgetIndex()}


def random_arm(rng, states=4, *, spread=1.0, mean=0.1, stickiness=0.0, successors=None):
    """Its long-run mean reward is about `mean`."""
    rows = rng.dirichlet(np.ones(states), states)
    if successors:
        rows *= rows >= np.sort(rows)[:, -successors, None]
    rows = stickiness * np.eye(states) + (1 - stickiness) * rows / rows.sum(axis=1, keepdims=True)
    rewards = rng.normal(0, spread, rows.shape)
    visits = np.linalg.matrix_power((rows + np.eye(states)) / 2, 4096)[0]
    return Arm.from_rewards(rows, np.round(rewards + mean - visits @ (rows * rewards).sum(axis=1), 1))


def calm_and_wild(rng):
    arms = [random_arm(rng, spread=s, mean=rng.uniform(0, 0.2) * s**0.5) for s in (0.4, 1, 3)]
    return Bandit(arms, 0.9), 3, 200


def sticky(rng):
    return Bandit([random_arm(rng, stickiness=0.7) for _ in range(3)], 0.9, 0.5), 5, 200


def losing(rng):
    return Bandit([random_arm(rng, spread=s, mean=-0.1) for s in (0.5, 1, 2)], 0.9), 5, 100


def wearing(rng):
    """Each round costs 3, so a broken machine is no refuge."""
    machines = jb.markov.wearing_machines(3, 8, seed=rng.integers(2**31))
    arms = [Arm(m.transitions.toarray(), np.rint(2 * np.asarray(m.move_costs)) / 2 + 3) for m in machines]
    return Bandit(arms, 0.95, 3), 15, 30


def long_run(rng):
    return Bandit([random_arm(rng, 3, spread=s, mean=0.05 * s) for s in (0.5, 1)], 0.9, 0.2), 5, 3000


def many(rng):
    arms = [random_arm(rng, 30, spread=rng.uniform(0.5, 2), mean=0, successors=4) for _ in range(12)]
    return Bandit(arms, 0.9, 0.5), 2, 200


KINDS = {
    "A calm, a middling and a wild arm": calm_and_wild,
    "Sticky states, with fees": sticky,
    "Every arm loses": losing,
    "Wearing machines, with fees": wearing,
    "3000 rounds, with fees": long_run,
    "12 arms of 30 states, with fees": many,
}


def ruin_rates(kind, seed, repetitions):
    bandit, budget, horizon = kind(np.random.default_rng(seed))
    env = jb.envs.Budgeted(jb.envs.Markov(bandit), budget)
    results = jb.compare(env, POLICIES, horizon=horizon, repetitions=repetitions, seed=seed, progress=False)
    try:
        least = 1 - jb.policies.BudgetOptimal("survival").value(env, horizon)
    except MemoryError:
        least = np.nan
    return [*(each.ruined.mean() for each in results.values()), least]


def row(label, instances, repetitions):
    rates = [ruin_rates(KINDS[label], seed, repetitions) for seed in range(100, 100 + instances)]
    neutral, index, least = 100 * np.transpose(rates)
    return {
        "arms": label,
        "risk-neutral": neutral.mean(),
        "BudgetIndex": index.mean(),
        "change_in_points": mean_of(index - neutral),
        "optimum": least.mean(),
        "closed_percent": 100 * (neutral - index).mean() / (neutral - least).mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instances", type=int, default=30)
    parser.add_argument("--repetitions", type=int, default=4000)
    sizes = vars(parser.parse_args())
    print(jb.Table([row(label, **sizes) for label in KINDS]).to_markdown())
