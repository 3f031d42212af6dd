"""`BudgetOptimal` against a plain NumPy backward induction, for the value alone and with the table of arms.

python experiments/benchmarks/budget_optimal.py

Cold is the first call in a new process, after the imports. The baseline solves only the budgets that can be
reached by each round.
"""

import functools
import subprocess
import sys
import time

import numpy as np
from tabulate import tabulate
from timing import seconds_in_turns

import jaxbandits as jb


def plain(arms, fee, budget, horizon, objective, keep_table):
    """`arms` has each arm's moves, as (origin, target, chance, reward). All amounts are whole."""
    sizes, rewards = [1 + max(move[0] for move in arm) for arm in arms], [m[3] for arm in arms for m in arm]
    rise, fall, lasts = max(rewards), fee - min(rewards), len(arms) + 1 if fee else 1
    budgets = np.arange(1.0, budget + horizon * rise + 1)
    values = np.broadcast_to(budgets if objective == "budget" else budgets**0, (lasts, *sizes, len(budgets)))
    table = []
    for t in reversed(range(horizon)):
        width = budget + t * rise
        padded = np.concatenate([np.zeros((lasts, *sizes, fall)), values], axis=-1)
        means = np.zeros((len(arms), *sizes, fee + width))
        for arm, moves in enumerate(arms):
            after, mean = padded[arm if fee else 0].swapaxes(0, arm), means[arm].swapaxes(0, arm)
            for origin, target, chance, reward in moves:
                mean[origin] += chance * after[target, ..., fall + reward - fee : fall + reward + width]
        values = np.empty((lasts, *sizes, width))
        for last in range(lasts):
            worths = means[..., :width].copy() if fee else means
            if fee and last < len(arms):
                worths[last] = means[last, ..., fee:]
            values[last] = worths.max(axis=0)
            if keep_table:
                table.append(worths.argmax(axis=0).astype(np.uint8))
    return values[(-1, *[0] * len(arms), budget - 1)]


def three_arms(horizon):
    values = [-4, -1, 0, 1, 4]
    chances = [[0.45, 0, 0, 0, 0.55], [0, 0.2, 0.4, 0.4, 0], [0, 0.1, 0.85, 0.05, 0]]
    arms = [[(0, 0, p, r) for p, r in zip(row, values, strict=True) if p] for row in chances]
    return jb.envs.FiniteSupport(values, chances), (arms, 0, 10, horizon)


def markov_arms():
    transitions, costs, _ = (x[0] for x in jb.markov.random_instances(1))
    rewards = np.rint(-4 * (costs + 5.5)).astype(int)
    bandit = jb.markov.Bandit(list(map(jb.markov.Arm.from_rewards, transitions, rewards)), 0.9, 2)
    arms = [
        [(x, y, p[x, y], int(r[x, y])) for x, y in np.ndindex(p.shape)]
        for p, r in zip(transitions, rewards, strict=True)
    ]
    return jb.envs.Markov(bandit), (arms, 2, 12, 200)


PROBLEMS = {
    "3 arms, 1000 rounds, budget": (functools.partial(three_arms, 1000), "budget"),
    "3 arms, 5000 rounds, survival": (functools.partial(three_arms, 5000), "survival"),
    "3 Markov arms with fees, 200 rounds, budget": (markov_arms, "budget"),
}


def solvers(name, keep_table):
    make, objective = PROBLEMS[name]
    (env, problem), policy = make(), jb.policies.BudgetOptimal(objective)
    env, solve = jb.envs.Budgeted(env, problem[2]), policy.prepare if keep_table else policy.value
    return lambda _: solve(env, problem[3]), lambda _: plain(*problem, objective, keep_table)


def row(name, keep_table):
    command = [sys.executable, __file__, name, "table" * keep_table]
    cold = float(subprocess.run(command, check=True, capture_output=True).stdout)
    ours, theirs = solvers(name, keep_table)
    if not keep_table:
        np.testing.assert_allclose(ours(0), theirs(0), rtol=1e-11)
    warm, baseline = seconds_in_turns([ours, theirs])
    return name, "table" if keep_table else "value", baseline, cold, warm, baseline / cold, baseline / warm


if __name__ == "__main__":
    if sys.argv[1:]:
        solve, start = solvers(sys.argv[1], bool(sys.argv[2]))[0], time.perf_counter()
        solve(0)
        print(time.perf_counter() - start)
    else:
        headers = "Problem", "For", "NumPy (s)", "Cold (s)", "Warm (s)", "Ratio, cold", "Ratio, warm"
        rows = [row(name, keep_table) for name in PROBLEMS for keep_table in (False, True)]
        print(tabulate(rows, headers, "github", floatfmt=".3g"))
