"""Markov indices and exact optima beside their peers and an earlier release: warm, in float64, in one run.

    python experiments/benchmarks/markov.py [--released CHECKOUT] [gittins] [optimum] [retirement]
    python experiments/benchmarks/markov.py [--released CHECKOUT] switching
    python experiments/benchmarks/markov.py scaling

Beside a peer, our times include building and checking the arms, and the peer's leave out building its
models. Every pair of answers is compared. `--shrink N` divides the sizes by N, to try the script out.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from markov_times import RISKS, random_arms, time_indices
from peers import gittins_peer, quantecon_solvers
from tabulate import tabulate
from timing import warm_seconds

import jaxbandits as jb
from jaxbandits.markov import Arm, Bandit

HERE = Path(__file__).resolve().parent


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
    theirs = min(warm_seconds(peer, repeats=3) for peer in peers) * count / sample
    return f"{count} x {size} states", theirs, warm_seconds(lambda _: ours(transitions, rewards))


def gittins(options):
    cases = [(1, 1000), (1, 2000), (10_000, 4), (200, 30)]
    rows = [gittins_row(*(max(min(x, 4), x // options.shrink) for x in case)) for case in cases]
    show(rows, "markovianbandit")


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
    theirs, method = min(
        (warm_seconds(solver, repeats=3, budget=0.5) * count / sample, name)
        for name, solver in solvers.items()
    )
    for name, risk in RISKS.items():
        ours = warm_seconds(lambda _, risk=risk: solve_all(*problems, discount, risk))
        yield f"{count} of {arms} x {size}, fee {fee:g}, beta {discount}, {name} ({method})", theirs, ours


def optimum(options):
    many, arms, wide = 1000 // options.shrink, max(2, 5 // options.shrink), max(5, 60 // options.shrink)
    cases = [(many, 3, 4), (many, 3, 4, 0.0), (many, 3, 4, 2.0, 0.99)]
    cases += [(1, arms, 8), (1, arms, 8, 0.0), (1, 2, wide), (1, 2, wide, 0.0)]
    show([row for case in cases for row in optimum_rows(*case)], "QuantEcon, risk-neutral")


def run_in(checkout, *arguments, **environment):
    """What Python prints, with the package of this checkout."""
    environment = os.environ | {"PYTHONPATH": str(checkout)} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.PIPE).stdout


def retirement(options):
    semi, avar = "semideviation", "mean-AVaR"
    sizes = [("dense", 400, semi), ("dense", 200, avar), ("dense", 200, semi), ("dense", 800, semi)]
    sizes += [(kind, size, semi) for kind in ("4 successors", "wearing") for size in (500, 2000)]
    cases = [(kind, size // options.shrink, risk) for kind, size, risk in sizes]
    ours = {case: time_indices(*case) for case in cases}
    labels = {case: "{1} states, {0}, {2}".format(*case) for case in cases}
    rows = [(labels[case], ours[case][0]) for case in sorted(cases)]
    print(tabulate(rows, ["retirement indices", "seconds"], "github", floatfmt=".3g"), end="\n\n")
    if options.released:
        theirs = json.loads(run_in(options.released, HERE / "markov_times.py", json.dumps(cases[:2])))
        rows = []
        for case, (seconds, indices) in zip(cases[:2], theirs, strict=True):
            np.testing.assert_allclose(ours[case][1], indices, rtol=1e-9)
            rows.append((labels[case], seconds, ours[case][0]))
        rows += [
            (f"{labels[case]}, against the first row", theirs[0][0], ours[case][0]) for case in cases[5::2]
        ]
        show(rows, "released")


def switching(options):
    """The whole command, from nothing compiled, and then with its programs kept."""
    with tempfile.TemporaryDirectory() as folder:

        def timed(checkout, name, **environment):
            out, start = Path(folder, name), time.perf_counter()
            arguments = "--quiet", "--out", out, "--set", f"instances={1000 // options.shrink}"
            run_in(checkout, "-m", "jaxbandits", "run", "switching", *arguments, **environment)
            return time.perf_counter() - start, jb.load(out / "results.npz")

        kept = {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "programs"))}
        runs = {name: timed(HERE.parents[1], name, **kept) for name in ("first run", "second run")}
        before = np.nan
        if options.released:
            before, theirs = timed(options.released, "released", JAX_ENABLE_COMPILATION_CACHE="false")
            ours = runs["first run"][1]
            shared = [ours.axes["policy"].index(label) for label in theirs.axes["policy"]]
            np.testing.assert_allclose(ours.gap[..., shared, :], theirs.gap, atol=1e-7, rtol=1e-6)
            changed = ours.agreement[..., shared, :] != theirs.agreement
            print(f"agreement differs in {changed.sum()} of {changed.size} assessments")
    show([(f"jaxbandits run switching, {name}", before, run[0]) for name, run in runs.items()], "released")


def scaling(_):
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
    parts = {part.__name__: part for part in (gittins, optimum, retirement, switching, scaling)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=["gittins", "optimum", "retirement"])
    parser.add_argument("--released", type=lambda path: Path(path).resolve())
    parser.add_argument("--shrink", type=int, default=1)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
        print(flush=True)
