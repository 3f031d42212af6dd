"""What the Markov benchmark measures against."""

import functools
import math

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

with np.errstate():  # the import changes NumPy's error settings
    import markovianbandit


def gittins_peer(transitions, rewards, discount, updates):
    def run(_):
        # A model caches its indices, so each run needs new ones.
        models = map(markovianbandit.rested_bandit_from_P1_R1, transitions, rewards)
        with np.errstate(all="ignore"):
            return [model.gittins_indices(discount, number_of_updates=updates) for model in models]

    return run


def joint_problems(transitions, costs, fees, discount):
    """The bandit as a DiscreteDP over (arm last played, each arm's state): sparse, and dense if small."""
    arms, size, _ = transitions.shape
    states = (arms + 1) * size**arms
    moves, rewards = [], []
    for arm in range(arms):
        before, after = size**arm, size ** (arms - arm - 1)
        to_arm = np.zeros((arms + 1, arms + 1))
        to_arm[:, arm] = 1
        factors = to_arm, sparse.eye(before), transitions[arm], sparse.eye(after)
        moves.append(functools.reduce(lambda a, b: sparse.kron(a, b, "csr"), factors))
        mean_cost = np.tile(np.repeat((transitions[arm] * costs[arm]).sum(axis=1), after), before)
        rewards.append(-(mean_cost + fees[arm] * (np.arange(arms + 1) != arm)[:, None]).ravel())
    state, action = np.divmod(np.arange(states * arms), arms)
    moves, rewards = sparse.vstack(moves, "csr")[action * states + state], np.stack(rewards, axis=1)
    problems = {"sparse": DiscreteDP(rewards.ravel(), moves, discount, state, action)}
    if states <= 1000:
        problems["dense"] = DiscreteDP(rewards, moves.toarray().reshape(states, arms, states), discount)
    return problems


def quantecon_solvers(transitions, costs, fees, discount):
    """A function for each form and method of DiscreteDP, which solves all the instances."""
    problems = [
        joint_problems(*instance, discount) for instance in zip(transitions, costs, fees, strict=True)
    ]
    # Policy iteration factorises the joint matrix, which takes minutes beyond this size.
    methods = ["vi", "mpi"] + ["pi"] * (math.prod(problems[0]["sparse"].Q.shape) < 1e8)

    def solver(form, method):
        return lambda _: [-p[form].solve(method, epsilon=1e-8, max_iter=10**5).v for p in problems]

    return {f"{form} {method}": solver(form, method) for form in problems[0] for method in methods}
