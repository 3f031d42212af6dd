"""`simulate` beside the compiled loop, in one run and with default settings.

python experiments/benchmarks/gambler.py [paper] [shapes] [arms] [memory]
"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time

import compiled_loop
import numpy as np
from tabulate import tabulate
from timing import seconds_in_turns

import jaxbandits as jb

NO_RUIN = 10**7
POLICIES = {
    "empirical_means": jb.policies.EmpiricalMeans(),
    "empirical_sum": jb.policies.EmpiricalSum(),
    "epsilon_greedy": jb.policies.EpsilonGreedy(),
    "ucb1": jb.policies.UCB1(),
    "kl_ucb": jb.policies.KLUCB(),
    "thompson": jb.policies.Thompson(),
    "bayes_ucb": jb.policies.BayesUCB(),
}
SHAPES = [  # arms, rounds, episodes, budget
    (2, 5000, 2000, 10),
    (10, 2000, 2000, NO_RUIN),
    (37, 3000, 777, 25),
    (100, 2000, 2000, 10),
    (200, 3000, 300, NO_RUIN),
    (1000, 3000, 130, NO_RUIN),
    (10, 30, 300, 10),
    (10, 50, 200_000, NO_RUIN),
    (10, 100_000, 100, NO_RUIN),
    (3, 1_000_000, 100, 10),
    (10, 200_000, 8, NO_RUIN),
]
COST = {"kl_ucb": 60, "thompson": 100, "bayes_ucb": 600}  # the baseline's nanoseconds for a score, roughly
compiled = functools.cache(compiled_loop.build)


def side_by_side(name, arms=10, horizon=5000, repetitions=2000, budget=10):
    """Warm seconds, in turns: the baseline's, and ours over fresh seeds."""
    p, sizes = (
        np.linspace(0.45, 0.55, arms),
        {"horizon": horizon, "repetitions": repetitions, "progress": False},
    )
    env, baseline = jb.envs.Gambler(p, budget), compiled(name)
    baseline(p, budget, 2, 2)
    jb.simulate(env, POLICIES[name], **sizes | {"horizon": 2})
    calls = (
        lambda _: baseline(p, budget, horizon, repetitions),
        lambda seed: jb.simulate(env, POLICIES[name], seed=seed, **sizes),
    )
    return seconds_in_turns(calls)


def ratio(name, arms, horizon, repetitions, budget):
    """The costly learners play fewer rounds where the baseline would take long, but at least 30."""
    affordable = int(3e9 / (COST.get(name, 1e-9) * arms * repetitions))
    return np.divide(*side_by_side(name, arms, min(horizon, max(affordable, 30)), repetitions, budget))


def run_command(*settings):
    """Seconds and peak gigabytes of the whole command, in a new process that compiles everything."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxbandits", "run", "gambler", "--out", folder, "--quiet"]
        start = time.perf_counter()
        process = subprocess.Popen(
            command + [f"--set={s}" for s in settings],
            stdout=subprocess.DEVNULL,
            env=os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"},
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def paper():
    times = {name: side_by_side(name) for name in POLICIES}
    times["all seven"] = tuple(np.sum(list(times.values()), axis=0))
    rows = [(name, baseline, ours, baseline / ours) for name, (baseline, ours) in times.items()]
    print(tabulate(rows, ["", "baseline s", "jaxbandits s", "ratio"], "github", floatfmt=".3g"))


def shapes():
    rows = [(*shape, *(ratio(name, *shape) for name in POLICIES)) for shape in SHAPES]
    print(tabulate(rows, ["arms", "rounds", "episodes", "budget", *POLICIES], "github", floatfmt=".2g"))


def arms():
    """A first call, compilation included, and a second."""
    rows = []
    for count in (1000, 10_000, 30_000, 100_000):
        env, row = jb.envs.Bernoulli(np.linspace(0.45, 0.55, count)), [count]
        for name, seed in itertools.product(("empirical_means", "ucb1"), (0, 1)):
            start = time.perf_counter()
            jb.simulate(env, POLICIES[name], horizon=300, repetitions=32, seed=seed, progress=False)
            row.append(time.perf_counter() - start)
        rows.append(row)
    print(
        tabulate(
            rows, ["arms", "greedy, cold s", "warm s", "UCB1, cold s", "warm s"], "github", floatfmt=".2g"
        )
    )


def memory():
    one = "policies=['UCB1']"
    runs = [(one, "horizon=1e3"), (one, "horizon=1e6"), (one, "repetitions=1e6"), ("repetitions=1e6",)]
    rows = [(" ".join(settings), *run_command(*settings)) for settings in runs]
    print(tabulate(rows, ["settings", "seconds", "peak GB"], "github", floatfmt=".3g"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["paper", "shapes", "arms", "memory"]:
        {"paper": paper, "shapes": shapes, "arms": arms, "memory": memory}[part]()
        print(flush=True)
