"""`tune`: a descent along an objective's gradients, and scores before and after it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
import optax

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.results.intervals import Sample, averaged, moments_of, student
from jaxbandits.runs.simulation import numbered_results, simulations_work
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.parts import Part, Report, Work, computing, origin
from jaxbandits.tuning.descent import Descent, Position, default_optimizer
from jaxbandits.tuning.fields import Fields, Values, leaves_by_name, shrinkage, with_values
from jaxbandits.tuning.losses import Goal
from jaxbandits.tuning.objective import Estimator, Objective
from jaxbandits.tuning.tuned import History, Tuned

_EPISODES_A_TASK = 2048  # on a CPU; fixed, so that the number of cores changes no result
_SEED_APART = 2**62  # from the scores' seed to that of the episodes which choose, where no user's will fall


def tune(
    env: Environment | Sequence[Environment],
    policy: Policy,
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

    The descent's end replaces its start only if it is clearly better on episodes that no step has seen.
    The scores that are reported come from further episodes, so that choice does not flatter them.

    Args:
        env, horizon: a problem, or lists of problems whose mean loss is to be lowered.
        policy: where the descent starts.
        objective, estimator, smoothing: as in `Objective`.
        fields: names such as "alpha" or "policy.alpha"; by default, every real-valued field.
        optimizer: it moves unbounded coordinates, such as a positive field's logarithm, so every field
            stays in its range. By default, Adam with a rate that decays from 0.1.
        steps: updates of the optimiser.
        repetitions: fresh episodes of each problem at each step.
        evaluation_repetitions: episodes of each problem for the scores before and after, which are those
            of `simulate(seed=seed)`. The choice between start and end takes as many again.
        seed: a whole number that fixes all episodes.
        progress: whether to show a bar.

    Returns:
        A `Tuned`, with the policy, its scores and the history.
    """
    sizes = {"steps": steps, "repetitions": repetitions, "evaluation_repetitions": evaluation_repetitions}
    options: dict[str, Any] = {"objective": objective, "estimator": estimator, "smoothing": smoothing}
    return tuning_work(env, policy, horizon, fields, optimizer, seed=seed, **sizes, **options).run(
        progress=progress
    )


def tuning_work(
    env: Any,
    policy: Policy,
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
    chosen, key = Fields.of(policy, fields), key_from_seed(seed)
    optimizer = optimizer or default_optimizer(steps, shrinkage(chosen.free(policy)))
    descent = Descent(optimizer, chosen, policy, [o.for_policy(policy, key) for o in objectives] * tasks, key)
    scoring_steps = -(-episodes // repetitions)  # the share of the progress bar that one scoring takes

    def tuned_at(free: Values) -> Policy:
        return with_values(policy, jax.tree.map(lambda value: value.astype(float), chosen.values(free)))

    def compute(saved: Any, report: Report) -> tuple[Position, bool, list]:
        position = first = descent.start() if saved is None else Position(*saved)
        for position in descent.go_on(first, steps):
            report(1, position)

        def scored(policies: list[Policy], episodes: int, seed: int) -> list[Sample]:
            scoring = _scoring(objectives, policies, episodes, seed)
            share = scoring_steps / sum(part.size for part in scoring.parts)
            with computing(scoring.parts, lambda rounds: report(share * rounds, position)) as results:
                return scoring.assemble(scoring.plan, results, origin())

        both = [policy, tuned_at(position.free)]
        if not _improves(*scored(both, max(episodes, repetitions), (seed + _SEED_APART) % 2**63)):
            (start,) = scored([policy], episodes, seed)
            return position, True, _plain(start.mean(), start.mean(), Estimate(0, 0, 0))
        start, end = scored(both, episodes, seed)
        return position, False, _plain(start.mean(), end.mean(), end.minus(start))

    def assemble(plan: None, results: Iterator[Any], origin: dict[str, Any]) -> Tuned:
        ((saved, kept_start, scores),) = results
        end = Position(*saved)
        tuned = policy if kept_start else tuned_at(end.free)
        start = {name: leaf for name, leaf in leaves_by_name(policy).items() if name in end.free}
        settings = {"problems": problems, "policy": policy, "steps": steps, "repetitions": repetitions}
        settings |= {"start": start, "evaluation_repetitions": episodes, "seed": seed} | options
        settings |= {"estimator": end.estimator, "loss": objectives[0].loss.label} | origin
        before, after, change = (Estimate(*score) for score in scores)
        return Tuned(
            tuned,
            {name: np.asarray(leaf) for name, leaf in leaves_by_name(tuned).items() if name in end.free},
            History(end.losses, end.visited),
            before,
            after,
            change,
            describe(settings),
            kept_start,
            describe(tuned, whole=True),
        )

    return Work([Part(f"{steps} steps", steps + 2 * scoring_steps, compute)], "steps", assemble)


def _plain(*scores: Estimate) -> list:
    """A part's result is saved as JSON."""
    return [[*map(float, score[:3]), score.reason] for score in scores]


def _improves(start: Sample, end: Sample) -> bool:
    mean, variance, _ = moments_of(np.subtract(end.values, start.values, dtype=float))
    return bool(student(mean, variance, len(end.values)).high < 0)


def _scoring(objectives: list[Objective], policies: list[Policy], episodes: int, seed: int) -> Work:
    """Its result is a sample for each policy: each episode's part in the mean loss over the problems."""

    def assemble(plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]) -> list[Sample]:
        results = numbered_results(plan, parts, origin)
        found = {n: objectives[n // len(policies)].loss.sample_of(result) for n, result in results}
        return [
            averaged([found[n] for n in range(i, len(found), len(policies))]) for i in range(len(policies))
        ]

    simulations = [(each.env, policy, int(each.horizon)) for each in objectives for policy in policies]
    return simulations_work(simulations, assemble, {}, repetitions=episodes, seed=seed, portable=True)


def _problems(env: Any, horizon: Any) -> list[tuple[Environment, int]]:
    envs = list(env) if isinstance(env, Sequence) else [env]
    horizons = np.atleast_1d(Range(1, whole=True, ndim=(0, 1)).check("horizon", horizon))
    if not envs or (len(envs) != len(horizons) and 1 not in (len(envs), len(horizons))):
        raise ValueError(f"got {len(envs)} environments for {len(horizons)} horizons")
    return [
        (envs[i % len(envs)], int(horizons[i % len(horizons)])) for i in range(max(len(envs), len(horizons)))
    ]
