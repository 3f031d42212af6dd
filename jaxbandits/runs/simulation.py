"""`simulate` and `compare`: the host driver's episodes, turned into results."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jaxbandits.core.modules import describe
from jaxbandits.engine.curves import marked_rounds
from jaxbandits.engine.driver import collect, divide, plan
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy, BestArm
from jaxbandits.results import yardsticks
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.result import Result
from jaxbandits.runtime.parts import Work


def simulate(
    env: Environment,
    policy: BasePolicy,
    *,
    horizon: int,
    repetitions: int,
    seed: int = 0,
    progress: bool = True,
) -> Result:
    """Play `repetitions` episodes of `horizon` rounds, on every core or GPU, dropping each at its ruin.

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
    work = comparison_work(env, policies, horizon=horizon, repetitions=repetitions, seed=seed, portable=False)
    return work.run(progress=progress)


def check_labelled(policies: Any) -> None:
    if not isinstance(policies, Mapping) or not policies or not all(isinstance(k, str) for k in policies):
        raise ValueError(f"policies must be a dictionary from text labels to policies, got {policies!r}")


def comparison_work(
    env: Environment, policies: Mapping[str, BasePolicy], *, horizon: int, **options: Any
) -> Work:
    """`compare`, in parts. `options` are those of `cases_work`."""
    check_labelled(policies)

    def finish(numbered: Iterator[tuple[int, Result]]) -> Comparison:
        results = dict(numbered)
        return Comparison({label: results[number] for number, label in enumerate(policies)})

    return cases_work([Case(env, policy, horizon) for policy in policies.values()], finish, **options)


class Case(NamedTuple):
    env: Environment
    policy: BasePolicy
    horizon: int


def cases_work(
    cases: Sequence[Case],
    finish: Callable[[Iterator[tuple[int, Result]]], Any],
    *,
    repetitions: int,
    seed: int,
    portable: bool,
    stack: bool = False,
) -> Work:
    """Simulating `cases`, as `divide` cuts them. `finish` gets their numbers and results, in any order."""
    sizes = {"repetitions": repetitions, "seed": seed}
    jobs = [plan(env, policy, horizon=horizon, **sizes) for env, policy, horizon in cases]
    envs = {(id(case.env), job.horizon): case.env for case, job in zip(cases, jobs, strict=True)}
    simulated = [problem for problem, env in envs.items() if yardsticks.needs_simulation(env)]
    # Yardsticks come first, so that each is known before the cases that need it.
    jobs = [plan(envs[problem], BestArm(), horizon=problem[1], **sizes) for problem in simulated] + jobs

    def results(parts: Iterator[Any], origin: dict[str, Any]) -> Iterator[tuple[int, Result]]:
        best_arms, marks_of = {}, functools.cache(marked_rounds)
        for number, batch in collect(jobs, parts):
            if number < len(simulated):
                best_arms[simulated[number]] = yardsticks.from_simulation(batch)
                continue
            (env, policy, _), horizon = cases[number - len(simulated)], jobs[number].horizon
            problem, marks = (id(env), horizon), marks_of(horizon)
            if problem not in best_arms:
                best_arms[problem] = yardsticks.from_formulas(env, batch, marks)
            settings = {
                "horizon": horizon,
                **{name: int(size) for name, size in sizes.items()},
                "env": describe(env),
                "reward_range": describe(env.reward_range),
                "initial_budget": describe(env.initial_budget),
                **origin,
                "policy": describe(policy),
            }
            result = Result(
                *batch.episodes[:6], marks, batch.curves, best_arms[problem], settings, env.distributions
            )
            yield number - len(simulated), result

    parts = divide(jobs, portable=portable, stack=stack)
    return Work(parts, "rounds", lambda plan, done, origin: finish(results(done, origin)))
