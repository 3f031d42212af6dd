"""`simulate` beside the compiled loop, in one run and with default settings.

python experiments/benchmarks/gambler.py [paper] [shapes] [memory]
"""

import os
import subprocess
import sys
import tempfile
import time

import compiled_loop
import numpy as np
from tabulate import tabulate
from timing import warm_seconds

import jaxbandits as jb

POLICIES = {
    "empirical_means": jb.policies.EmpiricalMeans(),
    "empirical_sum": jb.policies.EmpiricalSum(),
    "epsilon_greedy": jb.policies.EpsilonGreedy(),
    "ucb1": jb.policies.UCB1(),
    "kl_ucb": jb.policies.KLUCB(),
    "thompson": jb.policies.Thompson(),
    "bayes_ucb": jb.policies.BayesUCB(),
}
SHAPES = {
    "2 arms": {"arms": 2},
    "100 arms": {"arms": 100, "horizon": 2000},
    "no ruin": {"budget": 10_000, "horizon": 2000},
    "37 arms, 777 episodes": {"arms": 37, "repetitions": 777, "budget": 25, "horizon": 3000},
}


def side_by_side(name, arms=10, budget=10, horizon=5000, repetitions=2000):
    """Warm seconds: the baseline's, and ours over fresh seeds."""
    baseline = compiled_loop.measure(name, arms, budget, horizon, repetitions)["seconds"]
    env = jb.envs.Gambler(np.linspace(0.45, 0.55, arms), budget)
    sizes = {"horizon": horizon, "repetitions": repetitions}
    return baseline, warm_seconds(lambda seed: jb.simulate(env, POLICIES[name], seed=seed, **sizes))


def run_command(*settings):
    """Seconds and peak gigabytes of the whole command, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jaxbandits", "run", "gambler", "--out", folder, "--quiet"]
        start = time.perf_counter()
        process = subprocess.Popen(command + [f"--set={s}" for s in settings], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def paper():
    times = {name: side_by_side(name) for name in POLICIES}
    times["all seven"] = tuple(np.sum(list(times.values()), axis=0))
    times["cold command, 11 policies"] = times["all seven"][0], run_command()[0]
    rows = [(name, baseline, ours, baseline / ours) for name, (baseline, ours) in times.items()]
    print(tabulate(rows, ["", "baseline s", "jaxbandits s", "ratio"], "github", floatfmt=".3g"))


def shapes():
    rows = [(name, *(np.divide(*side_by_side(name, **s)) for s in SHAPES.values())) for name in POLICIES]
    print(tabulate(rows, ["ratio", *SHAPES], "github", floatfmt=".3g"))


def memory():
    one = "policies=['UCB1']"
    runs = [(one, "horizon=1e3"), (one, "horizon=1e6"), (one, "repetitions=1e6"), ("repetitions=1e6",)]
    rows = [(" ".join(settings), *run_command(*settings)) for settings in runs]
    print(tabulate(rows, ["settings", "seconds", "peak GB"], "github", floatfmt=".3g"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["paper", "shapes", "memory"]:
        {"paper": paper, "shapes": shapes, "memory": memory}[part]()
        print(flush=True)
