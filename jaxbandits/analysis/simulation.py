"""`simulate` and `compare`: the host driver's episodes, turned into results."""

from collections.abc import Mapping

import jax

from jaxbandits.analysis import yardsticks
from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.result import Result
from jaxbandits.engine.curves import marked_rounds
from jaxbandits.engine.driver import plan, run_jobs
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy, BestArm
from jaxbandits.progress import progress_bar
from jaxbandits.provenance import describe, versions


def simulate(
    env: Environment,
    policy: BasePolicy,
    *,
    horizon: int,
    repetitions: int,
    seed: int = 0,
    progress: bool = True,
) -> Result:
    """Play `repetitions` episodes of `horizon` rounds, on every core, dropping each at its ruin.

    The episodes are those of `rollout` with `jax.random.key(seed)`. Progress shows after a second.
    """
    return compare(env, {"": policy}, horizon=horizon, repetitions=repetitions, seed=seed, progress=progress)[
        ""
    ]


def compare(
    env: Environment,
    policies: Mapping[str, BasePolicy],
    *,
    horizon: int,
    repetitions: int,
    seed: int = 0,
    progress: bool = True,
) -> Comparison:
    """`simulate` each labelled policy, on the same reward noise."""
    if not isinstance(policies, Mapping) or not policies or not all(isinstance(k, str) for k in policies):
        raise ValueError(f"policies must be a dictionary from text labels to policies, got {policies!r}")
    sizes = {"horizon": horizon, "repetitions": repetitions, "seed": seed}
    jobs = [plan(env, policy, **sizes) for policy in policies.values()]
    sizes = {name: int(size) for name, size in sizes.items()}
    with progress_bar(len(jobs) * sizes["horizon"] * sizes["repetitions"], "rounds", show=progress) as report:
        batches = run_jobs(jobs, report)
        marks = marked_rounds(sizes["horizon"])
        if yardsticks.needs_simulation(env, batches[0]):
            best_arm = yardsticks.from_simulation(*run_jobs([plan(env, BestArm(), **sizes)], lambda _: None))
        else:
            best_arm = yardsticks.from_formulas(env, batches[0], marks)

    shared = sizes | {
        "env": describe(env),
        "reward_range": describe(env.reward_range),
        "initial_budget": describe(env.initial_budget),
        "backend": jax.default_backend(),
        "versions": versions(),
    }
    return Comparison(
        {
            label: Result(
                *batch.episodes[:6], marks, batch.curves, best_arm, shared | {"policy": describe(policy)}
            )
            for (label, policy), batch in zip(policies.items(), batches, strict=True)
        }
    )
