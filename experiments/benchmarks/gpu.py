"""Check a GPU's results against the references, then time it beside plain JAX on the same card.

    python experiments/benchmarks/gpu.py
    python experiments/benchmarks/gpu.py --reduced --policies UCB1    # a rehearsal, on any backend

It uses the first device only. Times are warm, and ours include the work on the host. The exit status is 1
if anything failed, and 2 if time ran out; the lines come in order of importance.
"""

import argparse
import functools
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import equinox as eqx
import gpu_checks
import gpu_plain
import jax
import numpy as np
from gpu_examples import LONGEST, NO_RUIN, P, example, policy_names
from timing import warm_seconds

import jaxbandits as jb
from jaxbandits.core.precision import float64
from jaxbandits.engine import scheduling
from jaxbandits.runs.switching import switching_work
from jaxbandits.runtime.machine import describe_devices, require_backend, usable_cores
from jaxbandits.runtime.parts import Work
from jaxbandits.tuning.objective import Objective

SECONDS_ALLOWED = 465
TARGET_RATIO, TARGET_PULLS = 10, 2e10  # on an H100


class Sizes(NamedTuple):
    episodes: tuple[int, int]  # small, and enough to fill the chip
    horizon: int
    plain_horizon: int  # its rounds all cost the same, so a few give its rate
    instances: tuple[int, ...]
    instance_shape: dict[str, int]
    tuning_episodes: tuple[int, ...]
    markov_cases: int


FULL = Sizes((2000, 10**6), 5000, 50, (1000, 2**14), {"arms": 3, "states": 4}, (4096, 2**17), 3)
REDUCED = Sizes((300, 600), 100, 20, (4,), {"arms": 2, "states": 1}, (256,), 1)
seconds_of = functools.partial(warm_seconds, repeats=3, budget=0.5)


def compile_job(env, policy, repetitions, horizon):
    scheduling.compile_job(scheduling.Planner(repetitions=repetitions, seed=0).job(env, policy, horizon))


def our_rate(env, policy, repetitions, horizon):
    """Rounds of all episodes a second, counting those skipped after ruin."""
    sizes = {"horizon": horizon, "repetitions": repetitions}
    compile_job(env, policy, repetitions, horizon)
    began = time.perf_counter()
    jb.simulate(env, policy, progress=False, **sizes)
    return repetitions * horizon / (time.perf_counter() - began)


@functools.cache
def plain_rate(name, repetitions, horizon):
    play = functools.partial(gpu_plain.final_budgets, name, P, 10, horizon=horizon, repetitions=repetitions)
    return repetitions * horizon / seconds_of(play)


def beside_plain(rate, name, repetitions, sizes):
    if name not in gpu_plain.SCORES:
        return f"{rate:.3g} rounds/s"
    plain = plain_rate(name, repetitions, sizes.plain_horizon * (1 if repetitions > 10**5 else 10))
    return f"{rate:.3g} rounds/s; plain {plain:.3g}; ratio {rate / plain:.3g}"


def target(name, budget, sizes):
    rate = np.median([our_rate(*example(name, budget), sizes.episodes[1], sizes.horizon) for _ in range(3)])
    goal = f"{TARGET_PULLS:.0e} rounds/s" if budget == NO_RUIN else f"a ratio of {TARGET_RATIO}"
    return f"{beside_plain(rate, name, sizes.episodes[1], sizes)} (the target on an H100 is {goal})"


def beside_the_cpu(names, sizes):
    env, policies = jb.envs.Gambler(P, 10), {name: example(name)[1] for name in names}
    shape = {"horizon": sizes.horizon, "repetitions": sizes.episodes[0], "progress": False}
    here = seconds_of(lambda seed: jb.compare(env, policies, seed=seed, **shape))
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        cpu = seconds_of(lambda seed: jb.compare(env, policies, seed=seed, **shape))
    return f"{here:.3g} s; on this machine's CPU {cpu:.3g} s"


def policy_speed(name, repetitions, sizes):
    """With nobody ruined. Slow policies stop at a shorter horizon."""
    env, policy = example(name)
    for share in (25, 5, 1):
        horizon = min(sizes.horizon // share, LONGEST.get(name, sizes.horizon))
        rate = our_rate(env, policy, repetitions, horizon)
        if repetitions * horizon / rate > 0.5:
            break
    return f"{beside_plain(rate, name, repetitions, sizes)}; {env.num_arms} arms, {horizon} rounds"


def other_block(factor, sizes):
    job = scheduling.Planner(repetitions=sizes.episodes[1], seed=0).job(*example("UCB1"), sizes.horizon)
    job = job._replace(width=int(job.width * factor))
    work = Work(scheduling.divide([job], portable=False), "rounds", lambda plan, parts, origin: list(parts))
    seconds = seconds_of(lambda _: work.run(progress=False))
    return f"{job.repetitions * job.horizon / seconds:.3g} rounds/s in blocks of {job.width}"


def rollout_speed(sizes):
    """The kernel in one call, with no curves and no host loop."""
    play = functools.partial(
        jb.rollout, *example("UCB1"), horizon=sizes.horizon, repetitions=sizes.episodes[1]
    )
    seconds = seconds_of(lambda seed: play(jax.random.key(seed)))
    return f"{sizes.episodes[1] * sizes.horizon / seconds:.3g} rounds/s"


def markov_speed(count, sizes):
    risk, instances = (
        jb.risk.MeanSemideviation(1.0),
        jb.markov.random_instances(count, **sizes.instance_shape),
    )
    solve = jax.jit(jax.vmap(lambda instance: jb.markov.solve(instance.bandit(0.9), risk).value))
    plain = functools.partial(gpu_plain.optimal_values, instances, 0.9, 1.0)
    np.testing.assert_allclose(solve(instances), plain(), rtol=1e-8)
    ours, theirs = seconds_of(lambda _: solve(instances)), seconds_of(lambda _: plain())
    return f"{count / ours:.3g} instances/s; plain {count / theirs:.3g}; ratio {theirs / ours:.3g}"


def study_speed(count, sizes):
    """One cell: every index, its policy's value, and the optimum."""
    cell = {"sigma": [1], "discount": [0.9], "switching_cost": [2], **sizes.instance_shape}
    work = switching_work([jb.risk.MeanSemideviation(1.0)], instances=count, **cell)
    return f"{count / seconds_of(lambda _: work.run(progress=False)):.3g} instances/s"


def tuning_speed(repetitions, sizes):
    shape = {"horizon": 4 * sizes.plain_horizon, "repetitions": repetitions}
    objective, policy = Objective(jb.envs.Bernoulli(P), **shape), jb.policies.Boltzmann()
    slope = eqx.filter_jit(eqx.filter_grad(objective))
    ours = seconds_of(lambda seed: slope(policy, jax.random.key(seed)))
    theirs = seconds_of(functools.partial(gpu_plain.boltzmann_gradient, policy.temperature, P, **shape))
    return f"{ours:.3g} s a gradient; plain {theirs:.3g}; ratio {theirs / ours:.3g}"


def compile_all(names, sizes, device):
    """On every core, while nothing is being timed."""

    def compile_one(name):
        with jax.default_device(device):
            for count in sizes.episodes:
                horizon = min(sizes.horizon // 25, LONGEST.get(name, sizes.horizon))
                compile_job(*example(name), count, horizon)

    with ThreadPoolExecutor(min(8, usable_cores())) as pool:
        list(pool.map(compile_one, names))
    return f"{len(names)} policies"


def in_float64(function, *arguments):
    with float64():
        return function(*arguments)


def steps(names, sizes, device):
    """Each is a label, a function and its arguments."""
    small, large = sizes.episodes
    learners = [name for name in gpu_checks.LEARNERS if name in names]
    headline = [name for name in ("UCB1", "Thompson") if name in names]
    yield "compile", compile_all, learners, sizes, device
    yield "check BestArm", gpu_checks.best_arm, large
    yield from ((f"check {name}", gpu_checks.learner, name, large) for name in learners)
    yield from (
        (f"check {name}'s episodes", gpu_checks.same_episodes, name, small, large) for name in headline
    )
    yield from ((f"check plain {name}", gpu_checks.plain_learner, name, small) for name in headline)
    yield "check precision", gpu_checks.full_precision
    yield f"UCB1, {large} episodes, nobody ruined", target, "UCB1", NO_RUIN, sizes
    yield from ((f"{name}, {large} episodes of the paper", target, name, 10, sizes) for name in learners)
    yield "the paper's experiment", beside_the_cpu, learners, sizes
    yield from (
        (f"check Markov {i}", in_float64, gpu_checks.markov_case, i) for i in range(sizes.markov_cases)
    )
    for count in sizes.instances:
        yield f"Markov optimum, {count} instances", in_float64, markov_speed, count, sizes
        yield f"Markov study, {count} instances", in_float64, study_speed, count, sizes
    yield from (
        (f"tuning step, {count} episodes", tuning_speed, count, sizes) for count in sizes.tuning_episodes
    )
    yield "compile", compile_all, [name for name in names if name not in learners], sizes, device
    for name in names:
        yield from (
            (f"{name}, {count} episodes", policy_speed, name, count, sizes) for count in sizes.episodes
        )
    if sizes is FULL:
        yield "UCB1 by rollout", rollout_speed, sizes
        yield from ((f"UCB1, block size x {factor}", other_block, factor, sizes) for factor in (0.25, 4))


def give_up():
    print(f"Stopped after {SECONDS_ALLOWED} s; the rest is unmeasured.", flush=True)
    os._exit(2)  # a compilation or a kernel cannot be interrupted


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reduced", action="store_true", help="tiny sizes, and no need of a GPU")
    parser.add_argument(
        "--policies", nargs="+", choices=policy_names(), default=policy_names(), metavar="NAME"
    )
    arguments = parser.parse_args(argv)
    try:
        require_backend(None if arguments.reduced else "gpu")
    except ValueError as error:
        parser.exit(1, f"{error}\n")
    alarm, began, failures = threading.Timer(SECONDS_ALLOWED, give_up), time.monotonic(), 0
    alarm.daemon = True
    alarm.start()
    with jax.default_device(device := jax.local_devices()[0]):
        print(f"jax {jax.__version__} on {describe_devices()}")
        for label, function, *given in steps(
            arguments.policies, REDUCED if arguments.reduced else FULL, device
        ):
            try:
                outcome = function(*given)
            except Exception:  # the card may be lent only once, so go on to the other lines
                outcome, failures = f"FAILED\n{traceback.format_exc()}", failures + 1
            print(f"[{time.monotonic() - began:3.0f} s] {label}: {outcome}", flush=True)
    alarm.cancel()
    print(f"{failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
