"""Markov indices and exact optima beside their peers: warm, in float64, in one run.

    python experiments/benchmarks/markov.py [gittins] [optimum] [retirement] [scaling]

Our times include building and checking the arms. The peers' leave out building their models.
Every pair of answers is compared.
"""

import sys
import time

import jax
import numpy as np
from peers import bisect_retirement_index, gittins_peer, quantecon_solvers
from tabulate import tabulate
from timing import warm_seconds

import jaxbandits as jb
from jaxbandits.markov import Arm, Bandit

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


def show(rows, peer):
    rows = [(name, theirs, ours, theirs / ours) for name, theirs, ours in rows]
    print(tabulate(rows, ["", f"{peer} s", "jaxbandits s", "ratio"], "github", floatfmt=".3g"))


def gittins_row(count, size):
    transitions, costs = random_arms(count, size)
    rewards, sample = -costs[..., 0], min(count, 500)

    def one(transitions, rewards):
        return jb.markov.gittins_indices(Arm.from_rewards(transitions, rewards), 0.9)

    ours = (
        jax.jit(jax.vmap(one))
        if count > 1
        else lambda transitions, rewards: [one(transitions[0], rewards[0])]
    )
    peers = [gittins_peer(transitions[:sample], rewards[:sample], 0.9, updates) for updates in (0, "2n**0.1")]
    np.testing.assert_allclose(ours(transitions, rewards)[:sample], peers[0](0), rtol=1e-8)
    theirs = min(warm_seconds(peer) for peer in peers) * count / sample
    return f"{count} x {size} states", theirs, warm_seconds(lambda _: ours(transitions, rewards))


def gittins():
    show(
        [gittins_row(*sizes) for sizes in [(1, 1000), (1, 2000), (10_000, 4), (1, 300), (200, 30)]],
        "markovianbandit",
    )


@jax.jit
def solve_all(transitions, costs, fees, discount, risk):
    def one(transitions, costs, fees):
        bandit = Bandit([Arm(*arm) for arm in zip(transitions, costs, strict=True)], discount, fees)
        return jb.markov.solve(bandit, risk).value

    return jax.vmap(one)(transitions, costs, fees)


def instances(count, arms, size, fee):
    return *random_arms(count, arms, size), fee * np.random.default_rng(0).uniform(0.8, 1.2, (count, arms))


def optimum_rows(count, arms, size, fee=2.0, discount=0.9):
    problems, sample = instances(count, arms, size, fee), min(count, 30)
    solvers = quantecon_solvers(*(x[:sample] for x in problems), discount)
    values = solve_all(*problems, discount, RISKS["expectation"])[:sample].reshape(sample, -1)
    for solver in solvers.values():
        np.testing.assert_allclose(values, solver(0), rtol=1e-8)
    theirs, method = min((warm_seconds(solver) * count / sample, name) for name, solver in solvers.items())
    for name, risk in RISKS.items():
        ours = warm_seconds(lambda _, risk=risk: solve_all(*problems, discount, risk))
        yield f"{count} of {arms} x {size}, fee {fee:g}, beta {discount}, {name} ({method})", theirs, ours


def optimum():
    cases = [(1000, 3, 4), (1000, 3, 4, 0.0), (1000, 3, 4, 2.0, 0.99), (1, 5, 8), (1, 5, 8, 0.0), (1, 2, 60)]
    show([row for case in cases for row in optimum_rows(*case)], "QuantEcon, risk-neutral")


def retirement():
    transitions, costs = random_arms(200)
    rows = []
    for name, risk in list(RISKS.items())[1:]:

        def ours(_, risk=risk):
            return jb.markov.retirement_indices(Arm(transitions, costs), 0.9, risk, 2.0)

        # Two of the 400 roots are timed; each takes the same number of halvings.
        start = time.perf_counter()
        roots = [bisect_retirement_index(transitions, costs, 0.9, name, state=0, fee=fee) for fee in (0, 2)]
        theirs = (time.perf_counter() - start) * 200
        np.testing.assert_allclose([table[0] for table in ours(0)[:2]], roots, rtol=1e-8)
        rows.append((f"200 states, {name}", theirs, warm_seconds(ours)))
    show(rows, "NumPy bisection")


def scaling():
    risk = RISKS["semideviation"]

    def on_arm(function, size, discount=0.9):
        arm = Arm(*random_arms(size))
        return warm_seconds(lambda _: function(arm, discount))

    def retire(arm, discount):
        return jb.markov.retirement_indices(arm, discount, risk, 2.0)

    def optimum(count, size, discount=0.9):
        problems = instances(count, 3, size, 2.0)
        return warm_seconds(lambda _: solve_all(*problems, discount, risk))

    gittins = jb.markov.gittins_indices
    rows = [
        ("Gittins, 300 to 3000 states", on_arm(gittins, 300), on_arm(gittins, 3000)),
        ("retirement, 20 to 200 states", on_arm(retire, 20), on_arm(retire, 200)),
        ("retirement, 200 states, beta 0.9 to 0.99", on_arm(retire, 200), on_arm(retire, 200, 0.99)),
        ("optimum, 1000 to 10,000 instances", optimum(1000, 4), optimum(10_000, 4)),
        ("optimum, 3 x 4 to 3 x 40 states", optimum(1, 4), optimum(1, 40)),
        ("optimum, 1000 instances, beta 0.9 to 0.99", optimum(1000, 4), optimum(1000, 4, 0.99)),
        ("optimum, 1000 instances, beta 0.9 to 0.9999", optimum(1000, 4), optimum(1000, 4, 0.9999)),
    ]
    print(
        tabulate(
            [(*row, row[2] / row[1]) for row in rows], ["", "before s", "after s", "growth"], "github", ".3g"
        )
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["gittins", "optimum", "retirement", "scaling"]:
        {"gittins": gittins, "optimum": optimum, "retirement": retirement, "scaling": scaling}[part]()
        print(flush=True)
