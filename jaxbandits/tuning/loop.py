"""`tune`: a descent along an objective's gradients, and scores before and after it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import optax

from jaxbandits.core.modules import describe
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy
from jaxbandits.results.intervals import mean_of
from jaxbandits.results.result import Result
from jaxbandits.runs.simulation import Case, cases_work
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.parts import Part, Report, Work, computing, origin
from jaxbandits.tuning.descent import Descent, Position, default_optimizer
from jaxbandits.tuning.fields import Fields, Values, leaves_by_name, shrinkage, with_values
from jaxbandits.tuning.losses import Goal
from jaxbandits.tuning.objective import Estimator, Objective
from jaxbandits.tuning.tuned import History, Tuned

_EPISODES_A_TASK = 2048  # on a CPU; fixed, so that the number of cores changes no result


def tune(
    env: Environment | Sequence[Environment],
    policy: BasePolicy,
    *,
    horizon: int | Sequence[int],
    objective: Goal = "regret",
    fields: str | Iterable[str] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    repetitions: int = 4096,
    evaluation_repetitions: int = 20_000,
    estimator: Estimator = "auto",
    smoothing: float = 0.2,
    seed: int = 0,
    progress: bool = True,
) -> Tuned:
    """Lower a policy's loss by stochastic gradient descent. `Objective` explains the loss and estimators.

    Args:
        env, horizon: a problem, or lists of problems whose mean loss is to be lowered.
        fields: names such as "alpha" or "policy.alpha"; by default, every real-valued field.
        optimizer: it moves unbounded coordinates, such as a positive field's logarithm, so every field
            stays in its range. By default, Adam with a rate that decays from 0.1.
        repetitions: fresh episodes of each problem at each step.
        evaluation_repetitions: episodes of each problem for the scores before and after. They are those
            of `simulate(seed=seed)`, which no step has seen.
    """
    sizes = {"steps": steps, "repetitions": repetitions, "evaluation_repetitions": evaluation_repetitions}
    options: dict[str, Any] = {"objective": objective, "estimator": estimator, "smoothing": smoothing}
    return tuning_work(env, policy, horizon, fields, optimizer, seed=seed, **sizes, **options).run(
        progress=progress
    )


def tuning_work(
    env: Any,
    policy: BasePolicy,
    horizon: Any,
    fields: Any,
    optimizer: Any,
    *,
    steps: int,
    repetitions: int,
    evaluation_repetitions: int,
    seed: int,
    **options: Any,
) -> Work:
    """`tune`, as one part that can be resumed. `options` are those of `Objective`."""
    steps, problems = check_count("steps", steps, high=10**7), _problems(env, horizon)
    repetitions = check_count("repetitions", repetitions, low=2)
    episodes = check_count("evaluation_repetitions", evaluation_repetitions)
    tasks = 1 if current_backend().is_wide else -(-repetitions // _EPISODES_A_TASK)
    objectives = [
        Objective(each, horizon=h, repetitions=-(-repetitions // tasks), **options) for each, h in problems
    ]
    _scoring(objectives, [policy, policy], episodes, seed)  # so that it is refused now, and not at the end
    chosen = Fields.of(policy, fields)
    optimizer = optimizer or default_optimizer(steps, shrinkage(chosen.free(policy)))
    descent = Descent(optimizer, chosen, policy, objectives * tasks, key_from_seed(seed))
    scoring_steps = -(-episodes // repetitions)  # its share of the progress bar

    def tuned_at(free: Values) -> BasePolicy:
        return with_values(policy, jax.tree.map(lambda value: value.astype(float), chosen.values(free)))

    def compute(saved: Any, report: Report) -> tuple[Position, np.ndarray]:
        position = first = descent.start() if saved is None else Position(*saved)
        for position in descent.go_on(first, steps):
            report(1, position)
        scoring = _scoring(objectives, [policy, tuned_at(position.free)], episodes, seed)
        share = scoring_steps / sum(part.size for part in scoring.parts)
        with computing(scoring.parts, lambda rounds: report(share * rounds, position)) as results:
            return position, scoring.assemble(scoring.plan, results, origin())

    def assemble(plan: None, results: Iterator[Any], origin: dict[str, Any]) -> Tuned:
        ((saved, (before, after)),) = results
        end = Position(*saved)
        settings = {"problems": problems, "policy": policy, "steps": steps, "repetitions": repetitions}
        found = {"estimator": end.estimator, "loss": objectives[0].loss.label}
        start = {name: leaf for name, leaf in leaves_by_name(policy).items() if name in end.free}
        return Tuned(
            tuned_at(end.free),
            jax.device_get(chosen.values(end.free)),
            History(end.losses, end.visited),
            mean_of(before),
            mean_of(after),
            mean_of(after - before),
            describe(
                {
                    **settings,
                    "start": start,
                    "evaluation_repetitions": episodes,
                    "seed": seed,
                    **options,
                    **found,
                    **origin,
                }
            ),
        )

    return Work([Part(f"{steps} steps", steps + scoring_steps, compute)], "steps", assemble)


def _scoring(objectives: list[Objective], policies: list[BasePolicy], episodes: int, seed: int) -> Work:
    """Its result has shape [policies, episodes]: each episode's part in the mean loss over the problems."""

    def finish(results: Iterator[tuple[int, Result]]) -> np.ndarray:
        parts = np.zeros((len(policies), episodes))
        for number, result in results:
            problem, policy = divmod(number, len(policies))
            parts[policy] += objectives[problem].loss.parts_of(result)
        return parts / len(objectives)

    cases = [Case(each.env, policy, int(each.horizon)) for each in objectives for policy in policies]
    return cases_work(cases, finish, repetitions=episodes, seed=seed, portable=True)


def _problems(env: Any, horizon: Any) -> list[tuple[Environment, int]]:
    envs = list(env) if isinstance(env, Sequence) else [env]
    horizons = np.atleast_1d(Range(1, whole=True, ndim=(0, 1)).check("horizon", horizon))
    if not envs or (len(envs) != len(horizons) and 1 not in (len(envs), len(horizons))):
        raise ValueError(f"got {len(envs)} environments for {len(horizons)} horizons")
    return [
        (envs[i % len(envs)], int(horizons[i % len(horizons)])) for i in range(max(len(envs), len(horizons)))
    ]
