"""The cost of a gradient, in forward runs of the same episodes, and its memory at two horizons.

python experiments/benchmarks/tuning.py
"""

import jax
import numpy as np
from tabulate import tabulate
from timing import warm_seconds

import jaxbandits as jb
from jaxbandits import policies

POLICIES = {
    "UCB1": policies.UCB1(),
    "Thompson": policies.Thompson(),
    "RuinAware": policies.RuinAware(),
    "EpsilonGreedy": policies.EpsilonGreedy(),
    "Boltzmann": policies.Boltzmann(),
    "SoftElim": policies.SoftElim(),
    "Exp3": policies.Exp3(),
    "Softmax(UCB1)": policies.Softmax(policies.UCB1()),
}
PROBLEMS = {
    "10 arms with ruin": jb.envs.Gambler(np.linspace(0.45, 0.55, 10), budget=10),
    "3 arms, no ruin": jb.envs.Gambler([0.4, 0.5, 0.6], budget=10**6),
}


def forward_runs(env, policy):
    """For `grad` and `value_and_grad`. The three take turns, so that a busy spell slows them alike."""
    objective = jb.Objective(env, horizon=1000, repetitions=2048)
    functions = [jax.jit(f) for f in (objective.__call__, jax.grad(objective), jax.value_and_grad(objective))]
    seconds = [
        [warm_seconds(lambda _, f=f, key=key: f(policy, key), repeats=1) for f in functions]
        for key in jax.random.split(jax.random.key(0), 15)
    ]
    forward, gradient, both = np.mean(seconds, axis=0)
    return f"{gradient / forward:.1f} ({both / forward:.1f})"


def working_megabytes(policy, horizon):
    objective = jb.Objective(PROBLEMS["10 arms with ruin"], horizon=horizon, repetitions=2048)
    program = jax.jit(jax.grad(objective)).lower(policy, jax.random.key(0)).compile()
    return program.memory_analysis().temp_size_in_bytes / 1e6


if __name__ == "__main__":
    rows = [(name, *(forward_runs(env, p) for env in PROBLEMS.values())) for name, p in POLICIES.items()]
    print(tabulate(rows, ["gradient (with value) / forward", *PROBLEMS], "github"), end="\n\n")
    rows = [
        (name, *(working_megabytes(POLICIES[name], h) for h in (100, 10**6))) for name in ("UCB1", "Exp3")
    ]
    print(tabulate(rows, ["working MB", "100 rounds", "1e6 rounds"], "github", floatfmt=".2f"))
