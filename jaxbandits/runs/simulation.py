"""`simulate` and `compare`: the engine's episodes, turned into results."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.core.modules import describe
from jaxbandits.engine.curves import marked_rounds
from jaxbandits.engine.loop import PATHS, Job
from jaxbandits.engine.scheduling import Planner, collect, divide
from jaxbandits.envs import Atoms, Environment, Normal
from jaxbandits.policies import BestArm, Policy
from jaxbandits.results import yardsticks
from jaxbandits.results.comparison import Comparison
from jaxbandits.results.result import Result
from jaxbandits.runtime.parts import Work

Simulation = tuple[Environment, Policy, int]  # with its horizon


def simulate(
    env: Environment,
    policy: Policy,
    *,
    horizon: int,
    repetitions: int,
    seed: int = 0,
    reward_sums: bool = False,
    paths: int = PATHS,
    yardstick: yardsticks.Kind = "best_arm",
    progress: bool = True,
) -> Result:
    """Play episodes on every core or GPU, dropping each at its ruin.

    Args:
        env, policy: the problem, and how to play it.
        horizon: rounds in an episode, up to 10^9.
        repetitions: episodes, R.
        seed: a whole number. The episodes are those of `rollout` with `jax.random.key(seed)`.
        reward_sums: also keep what each arm paid in each episode, [R, K].
        paths: how many of the first episodes keep their budget and regret over time, for plots.
        yardstick: what Eq. 2 and Eq. 3 divide by: the survival and mean budget of the "best_arm" by its mean,
            or the "optimal" ones of `BudgetOptimal`, which must be able to solve `env`.
        progress: show a bar, after a second.

    Returns:
        A `Result`: each episode's final values, and estimates with intervals.
    """
    options: dict[str, Any] = {"seed": seed, "reward_sums": reward_sums, "paths": paths, "progress": progress}
    options |= {"yardstick": yardstick}
    return compare(env, {"": policy}, horizon=horizon, repetitions=repetitions, **options)[""]


def compare(
    env: Environment,
    policies: Mapping[str, Policy],
    *,
    horizon: int,
    repetitions: int,
    seed: int = 0,
    reward_sums: bool = False,
    paths: int = PATHS,
    yardstick: yardsticks.Kind = "best_arm",
    progress: bool = True,
) -> Comparison:
    """`simulate` several policies on the same reward noise.

    Args:
        env: the problem.
        policies: each policy, by its label.
        horizon, repetitions, seed, reward_sums, paths, yardstick, progress: as in `simulate`.

    Returns:
        A `Comparison`: each label's `Result`, and their paired differences.
    """
    options = {"repetitions": repetitions, "seed": seed, "reward_sums": reward_sums, "paths": paths}
    work = comparison_work(env, policies, horizon=horizon, portable=False, yardstick=yardstick, **options)
    return work.run(progress=progress)


def check_labelled(policies: Any, name: str = "policies") -> None:
    if not isinstance(policies, Mapping) or not policies or not all(isinstance(k, str) for k in policies):
        raise ValueError(f"{name} must be a dictionary from text labels to policies, got {policies!r}")


def comparison_work(
    env: Environment, policies: Mapping[str, Policy], *, horizon: int, paths: int = PATHS, **options: Any
) -> Work:
    """`compare`, in parts. `options` are those of `simulations_work`."""
    check_labelled(policies)
    simulations = [(env, policy, horizon) for policy in policies.values()]
    return simulations_work(
        simulations, assemble_comparison, {"labels": list(policies)}, paths=paths, **options
    )


def assemble_comparison(plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]) -> Comparison:
    results = dict(numbered_results(plan, parts, origin))
    return Comparison({label: results[number] for number, label in enumerate(plan["labels"])})


def simulations_work(
    simulations: Sequence[Simulation],
    assemble: Callable[[dict[str, Any], Iterator[Any], dict[str, Any]], Any],
    more: dict[str, Any],
    *,
    portable: bool,
    mix: bool = False,
    yardstick: yardsticks.Kind = "best_arm",
    **options: Any,
) -> Work:
    """Simulations in parts, as `divide` cuts them. `options` are those of `Planner`.

    The plan holds `more`, and all that `numbered_results` needs. It holds no code, so that shards of a user's
    own classes can be merged without them.
    """
    yardsticks.check_kind(yardstick)
    planner, optimal = Planner(**options), yardstick == "optimal"
    jobs = [planner.job(*simulation) for simulation in simulations]
    problems = {(id(job.env), job.horizon): job for job in jobs}
    numbers, arms = {problem: number for number, problem in enumerate(problems)}, _Distributions()
    described = [_problem(job, arms.number(job.env), optimal) for job in problems.values()]
    # Yardsticks come first, so that each is known before the jobs that need it.
    simulated = [
        job for job in problems.values() if not optimal and yardsticks.needs_simulation(job.env, job.facts)
    ]
    jobs = [*(planner.job(job.env, BestArm(), job.horizon) for job in simulated), *jobs]
    policies = {id(job.policy): describe(job.policy) for job in jobs}
    plan = more | {
        "sizes": {"repetitions": planner.repetitions, "seed": int(options["seed"]), "yardstick": yardstick},
        "problems": described,
        "distributions": arms.tables,
        "yardsticks": len(simulated),
        "jobs": [[numbers[id(job.env), job.horizon], policies[id(job.policy)]] for job in jobs],
    }
    return Work(divide(jobs, portable=portable, mix=mix), "rounds", assemble, plan)


def _problem(job: Job, distributions: int | None, optimal: bool) -> dict[str, Any]:
    env = job.env
    settings: dict[str, Any] = {
        "env": env,
        "reward_range": env.reward_range,
        "initial_budget": env.initial_budget,
    }
    settings |= {"arm_names": env.arm_names, "means_move": job.facts.means_move, "horizon": job.horizon}
    optimum = yardsticks.optimal_curves(env, job.horizon) if optimal else None
    return {"settings": describe(settings), "distributions": distributions, "optimum": optimum}


class _Distributions:
    """Those of a run's environments, each once: the cells of a sweep often share large data."""

    def __init__(self) -> None:
        self.tables: list[dict[str, np.ndarray]] = []
        self._numbers: dict[bytes, int] = {}

    def number(self, env: Environment) -> int | None:
        if (arms := env.distributions) is None:
            return None
        table = {name: np.asarray(values) for name, values in arms._asdict().items()}
        digest = hashlib.sha256(b"".join(values.tobytes() for values in table.values())).digest()
        if digest not in self._numbers:
            self._numbers[digest] = len(self.tables)
            self.tables.append(table)
        return self._numbers[digest]


def numbered_results(
    plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]
) -> Iterator[tuple[int, Result]]:
    """Each simulation's number and result, in any order."""
    best_arms = {}
    for job, played in collect(plan["sizes"]["repetitions"], parts):
        (number, policy), episodes = plan["jobs"][job], played.episodes
        if job < plan["yardsticks"]:
            best_arms[number] = yardsticks.from_simulation(played)
            continue
        settings, table = plan["problems"][number]["settings"], plan["problems"][number]["distributions"]
        marks, arms = (
            marked_rounds(settings["horizon"]).copy(),
            None if table is None else plan["distributions"][table],
        )
        if optimum := plan["problems"][number].get("optimum"):
            best_arms[number] = yardsticks.from_curves(*optimum)
        elif number not in best_arms:
            best_arms[number] = yardsticks.from_formulas(
                settings["initial_budget"], episodes.best_mean, marks
            )
        yield (
            job - plan["yardsticks"],
            Result(
                *episodes[:6],
                marks,
                played.curves,
                best_arms[number],
                settings | plan["sizes"] | origin | {"policy": policy},
                arms and (Normal if "sigma" in arms else Atoms)(**arms),
                optimal_pulls=episodes.optimal_pulls,
                reward_sums=episodes.reward_sums,
                paths=dict(zip(("budget", "regret"), played.paths, strict=True)) if played.paths.size else {},
            ),
        )
