"""Times of the Markov solvers, through names that every release has, so that two checkouts can be compared.

    python experiments/benchmarks/markov_times.py CASES

CASES is a JSON list of [kind, states, risk]. For each, it prints the seconds and some of the indices.
"""

import json
import sys
import time

import jax
import numpy as np
from scipy import sparse

import jaxbandits as jb
from jaxbandits.markov import Arm

jax.config.update("jax_enable_x64", True)
RISKS = {
    "expectation": jb.risk.Expectation(),
    "semideviation": jb.risk.MeanSemideviation(1.0),
    "mean-AVaR": jb.risk.MeanAVaR(0.5, 0.9),
}


def random_arms(*shape):
    rng = np.random.default_rng(shape)
    transitions = rng.random((*shape, shape[-1]))
    costs = rng.normal(rng.uniform(-6, -5, transitions.shape), 1)
    return transitions / transitions.sum(axis=-1, keepdims=True), costs


def scattered_arm(size):
    """Four successors for each state, drawn at random."""
    rng = np.random.default_rng(size)
    targets = np.concatenate([rng.choice(size, 4, replace=False) for _ in range(size)])
    places = np.repeat(np.arange(size), 4), targets
    chances, costs = rng.dirichlet(np.ones(4), size).ravel(), rng.normal(-5.5, 1, 4 * size)
    return Arm(*(sparse.csr_array((values, places), (size, size)) for values in (chances, costs)))


def make_arm(kind, size):
    """The arm and its discount."""
    if kind == "wearing":
        return jb.markov.wearing_machines(1, size)[0], 0.95
    return Arm(*random_arms(size)) if kind == "dense" else scattered_arm(size), 0.9


def time_indices(kind, size, risk):
    """One call, compiled ahead: some take too long to repeat. Quick ones give the median of three."""
    arguments = *make_arm(kind, size), RISKS[risk], 2.0
    program, seconds = jax.jit(jb.markov.retirement_indices).lower(*arguments).compile(), []
    while len(seconds) < 3 and sum(seconds) < 2:
        start = time.perf_counter()
        indices = jax.block_until_ready(program(*arguments))
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), np.concatenate([indices.stay[:20], indices.switch[:20]]).tolist()


if __name__ == "__main__":
    print(json.dumps([time_indices(*case) for case in json.loads(sys.argv[1])]))
