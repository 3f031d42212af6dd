"""Every public feature, cold and warm, at sizes that the code was not tuned to.

python experiments/benchmarks/survey.py [policies] [sizes] [features] [commands]
"""

import inspect
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

import jaxbandits as jb

EXPERIMENTS = Path(__file__).parents[1]


def gambler(arms, budget=20):
    return jb.envs.Gambler(np.linspace(0.42, 0.6, arms), budget)


def seconds(function):
    start = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - start


def cold_and_warm(function):
    return seconds(function), seconds(function)


def simulation(env, policy, horizon, repetitions):
    """Cold and warm seconds, and warm nanoseconds a pull."""
    results = []
    sizes = {"horizon": horizon, "repetitions": repetitions, "progress": False}
    cold, warm = cold_and_warm(lambda: results.append(jb.simulate(env, policy, **sizes).pulls.sum()))
    return cold, warm, 1e9 * warm / results[0]


def each_policy():
    """Those that need no argument and serve this problem, and the wrappers."""
    for name in jb.policies.__all__:
        cls = getattr(jb.policies, name)
        if issubclass(cls, jb.policies.IndexPolicy) and not inspect.isabstract(cls):
            yield (
                name,
                cls(jb.policies.UCB1()) if "policy" in inspect.signature(cls.__init__).parameters else cls(),
            )


def policies():
    rows = [(name, *simulation(gambler(7), policy, 3000, 3000)) for name, policy in each_policy()]
    return sorted(rows, key=lambda row: row[3]), ["7 arms, 3000 x 3000", "cold s", "warm s", "ns a pull"]


def sizes():
    ucb, thompson, generator = jb.policies.UCB1(), jb.policies.Thompson(), np.random.default_rng(0)
    arms = [jb.markov.Arm(generator.dirichlet([1] * 100, 100), generator.normal(size=100)) for _ in range(50)]
    samples = [generator.normal(size=1000 * (i + 1)) for i in range(7)]
    finite = jb.envs.Resampled([np.rint(2 * sample) for sample in samples])
    cases = {
        "2 arms": (gambler(2), ucb, 3000, 3000),
        "1000 arms": (gambler(1000, 10**4), ucb, 3000, 300),
        "1000 arms, Thompson": (gambler(1000, 10**4), thompson, 1000, 300),
        "1 episode of 3000 rounds": (gambler(7, 10**4), ucb, 3000, 1),
        "1 episode of 1e6 rounds": (gambler(7, 10**4), ucb, 10**6, 1),
        "1e6 episodes of 100 rounds": (gambler(7), ucb, 100, 10**6),
        "Shuffled": (jb.envs.Shuffled(gambler(7)), ucb, 3000, 3000),
        "RandomBernoulli": (jb.envs.RandomBernoulli(7), ucb, 3000, 3000),
        "RandomBernoulli, 100 arms": (jb.envs.RandomBernoulli(100), ucb, 1000, 1000),
        "Gaussian": (jb.envs.Gaussian(np.linspace(0, 1, 7), 1), ucb, 3000, 3000),
        "Resampled": (jb.envs.Resampled(samples), ucb, 3000, 3000),
        f"CVaRThompson, {len(np.unique(finite.support))} values": (
            finite,
            jb.policies.CVaRThompson(),
            1000,
            1000,
        ),
        "Markov, 50 arms of 100 states": (
            jb.envs.Markov(jb.markov.Bandit(arms, 0.9, 1)),
            jb.policies.MarkovIndex(),
            300,
            3000,
        ),
        "BayesOptimal, 200 rounds": (gambler(2), jb.policies.BayesOptimal(), 200, 3000),
    }
    return [(name, *simulation(*case)) for name, case in cases.items()], [
        "UCB1 unless named",
        "cold s",
        "warm s",
        "ns a pull",
    ]


def draw(plot, results):
    figure = Figure()
    plot(results, ax=figure.subplots())
    figure.savefig(io.BytesIO())


def features():
    env, ucb, quiet = gambler(7), jb.policies.UCB1(), {"progress": False}
    large = jb.simulate(env, ucb, horizon=100, repetitions=10**6, **quiet)
    axes = {"budget": list(range(1, 31)), "alpha": np.linspace(0.1, 2, 30)}
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "table of 1e6 episodes": lambda: str(large),
            "save 1e6 episodes": lambda: large.save(Path(folder, "run.npz"), overwrite=True),
            "load 1e6 episodes": lambda: jb.load(Path(folder, "run.npz")),
            "plot a curve": lambda: draw(jb.plots.curve, large),
            "plot a distribution of 1e6": lambda: draw(jb.plots.distribution, large),
            "rollout, 3000 x 3000": lambda: jb.rollout(
                env, ucb, jax.random.key(0), horizon=3000, repetitions=3000
            ),
            "sweep, 900 cells of 100 x 300": lambda: jb.sweep(
                env, ucb, axes, horizon=300, repetitions=100, **quiet
            ),
            "tune UCB1, 300 rounds": lambda: jb.tune(env, ucb, horizon=300, **quiet),
            "tune SoftElim, 300 rounds": lambda: jb.tune(env, jb.policies.SoftElim(), horizon=300, **quiet),
            "check a policy": lambda: jb.check(ucb),
        }
        return [(name, *cold_and_warm(case)) for name, case in cases.items()], ["", "cold s", "warm s"]


def commands():
    def run(*words):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "jaxbandits", "run", *words, "--out", folder]
            start = time.perf_counter()
            status = subprocess.run(command, capture_output=True, cwd=EXPERIMENTS).returncode
            return time.perf_counter() - start, status

    small = ["gambler", "--set=policies=['UCB1']", "--set=repetitions=1"]
    cases = [
        ["gambler", "--set=budget=0"],
        small,
        ["two_arms.toml"],
        ["softelim.toml"],
        ["survival_by_budget.toml"],
        ["switching"],
    ]
    return [(" ".join(words), *run(*words)) for words in cases], ["jaxbandits run", "s", "exit status"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (policies, sizes, features, commands)}
    for name in sys.argv[1:] or parts:
        print(tabulate(*parts[name](), "github", floatfmt=".3g"), end="\n\n", flush=True)
