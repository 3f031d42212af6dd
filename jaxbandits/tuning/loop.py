"""`tune`: a descent along an objective's gradients, and scores before and after it."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe, label_of
from jaxbandits.core.ranges import check_count
from jaxbandits.engine.setup import key_from_seed
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.results.intervals import moments_of, student
from jaxbandits.risk import MeanAVaR, RiskMeasure
from jaxbandits.runs.simulation import check_labelled
from jaxbandits.runtime.parts import Part, Report, Work
from jaxbandits.tuning.constraints import Constraint, total_violation, verdict
from jaxbandits.tuning.descent import Descent, Position
from jaxbandits.tuning.family import Family, problems_of, shares_of
from jaxbandits.tuning.fields import Fields, Values, count, leaves_by_name, with_values
from jaxbandits.tuning.losses import Goal, Losses
from jaxbandits.tuning.objective import Estimator, Objective
from jaxbandits.tuning.optimizer import default_optimizer
from jaxbandits.tuning.scoring import Scorer, Scores, Standing, mean_losses
from jaxbandits.tuning.tasks import Tasks, tasks_for
from jaxbandits.tuning.tuned import History, Tuned, plain

_SEED_APART = 2**62  # from the scores' seed to that of the episodes which choose, where no user's will fall


def tune(
    env: Environment | Sequence[Environment],
    policy: Policy,
    *,
    horizon: int | Sequence[int],
    weights: Sequence[float] | None = None,
    objective: Goal = "regret",
    constraints: Constraint | Sequence[Constraint] = (),
    rivals: Mapping[str, Policy] | None = None,
    emphasis: RiskMeasure | None = None,
    fields: str | Iterable[str] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    batch: int = 16,
    repetitions: int | None = None,
    evaluation_repetitions: int | None = None,
    estimator: Estimator = "auto",
    smoothing: float = 0.2,
    seed: int = 0,
    progress: bool = True,
) -> Tuned:
    """Lower a policy's loss by stochastic gradient descent. `Objective` explains the loss and estimators.

    The descent's end replaces its start only if it is clearly better on episodes that no step has seen,
    or nearer to meeting the constraints. The scores that are reported come from further episodes, so that
    choice does not flatter them.

    Args:
        env, horizon: a problem, or lists of any number of them. Those with equally many arms, of one class,
            share their compiled programs.
        weights: how much each problem counts, as positive numbers; by default, equally.
        policy: where the descent starts.
        objective, estimator, smoothing: as in `Objective`.
        constraints: bounds on other metrics, such as `Constraint("survival", at_least=0.9)`.
        rivals: policies by label. A problem's loss is then the excess over the best of them on it.
        emphasis: a risk measure that joins the problems' losses, so that the worst count more. By default
            it is their mean, or with rivals `MeanAVaR(0.5, 0.9)`: half the mean, half the worst tenth.
        fields: names such as "alpha" or "policy.alpha"; by default, every real-valued field.
        optimizer: it moves unbounded coordinates, such as a positive field's logarithm, so every field
            stays in its range. By default, Adam with a decaying rate, less what noise alone would move.
        steps: updates of the optimiser.
        batch: problems that a step plays. If there are more, it draws this many.
        repetitions: fresh episodes of each of them. By default 4096, or 1024 where problems are drawn.
        evaluation_repetitions: episodes of each problem for the scores before and after, which are those
            of `simulate(seed=seed)`. The choice between start and end takes as many again. By default
            20,000, or 2000 where problems are drawn.
        seed: a whole number that fixes all episodes.
        progress: whether to show a bar.

    Returns:
        A `Tuned`, with the policy, its scores, the verdict on each constraint, and the history.
    """
    options = {name: value for name, value in locals().items() if name != "progress"}
    return tuning_work(**options).run(progress=progress)


def tuning_work(
    *,
    env: Any,
    policy: Policy,
    horizon: Any,
    weights: Any,
    objective: Goal,
    constraints: Any,
    rivals: Any,
    emphasis: Any,
    fields: Any,
    optimizer: Any,
    steps: int,
    batch: int,
    repetitions: int | None,
    evaluation_repetitions: int | None,
    seed: int,
    **options: Any,
) -> Work:
    """`tune`, as one part that can be resumed. `options` are those of `Objective`."""
    steps, problems = check_count("steps", steps, high=10**7), problems_of(env, horizon)
    batch, constraints = min(check_count("batch", batch), len(problems)), _listed(constraints)
    usual = (4096, 20_000) if batch == len(problems) else (1024, 2000)
    repetitions = check_count("repetitions", usual[0] if repetitions is None else repetitions, low=2)
    episodes = usual[1] if evaluation_repetitions is None else evaluation_repetitions
    episodes = check_count("evaluation_repetitions", episodes)
    if rivals is not None:
        check_labelled(rivals, "rivals")
        emphasis = MeanAVaR(0.5, 0.9) if emphasis is None else emphasis  # type: ignore[arg-type]
    if not isinstance(emphasis, RiskMeasure | None):
        raise ValueError(f"emphasis must be a risk measure, such as MeanAVaR(0.5, 0.9), got {emphasis!r}")

    goals, key = [objective, *(each.metric for each in constraints)], key_from_seed(seed)
    tasks = tasks_for(repetitions, batch, pooled=any(isinstance(goal, RiskMeasure) for goal in goals))

    def objective_on(env: Environment, horizon: int) -> Objective:
        sizes: dict[str, Any] = {"horizon": horizon, "repetitions": -(-repetitions // tasks)}
        each = [Objective(env, objective=goal, **sizes, **options).for_policy(policy, key) for goal in goals]
        return eqx.tree_at(lambda one: one.loss, each[0], Losses(tuple(one.loss for one in each)))

    family = Family(problems, shares_of(weights, len(problems)), emphasis, batch)
    objectives = [objective_on(*problem) for problem in problems]
    scorer = Scorer(family, [each.loss for each in objectives])  # type: ignore[misc]
    for entrant in (policy, *(rivals or {}).values()):
        scorer.work(entrant, episodes, seed)  # so that it is refused now, and not at the end
    chosen = Fields.of(policy, fields)
    descent = Descent(
        optimizer or default_optimizer(steps, count(chosen.free(policy))),
        chosen,
        policy,
        family,
        Tasks(objectives, policy, chosen, key, tasks),
        steps,
        int(seed),
        constraints,
        _margin(episodes, steps * batch * repetitions),
    )

    settings: dict[str, Any] = {"problems": problems, "policy": policy, "steps": steps, "batch": batch}
    settings |= {"repetitions": repetitions, "evaluation_repetitions": episodes, "seed": seed} | options
    settings |= {"objective": objective, "rivals": rivals, "emphasis": emphasis, "weights": weights}
    settings["loss"] = scorer.losses[0].each[0].label + " over the best rival" * (rivals is not None)
    settings["loss"] += "" if emphasis is None else f", by {label_of(emphasis)}"
    cost = -(-episodes * len(problems) // (repetitions * batch))
    tuning = _Tuning(
        descent, scorer, dict(rivals or {}), episodes, max(episodes, repetitions), cost, settings
    )
    scorings = 4 + (len(rivals) + 2 if rivals else 0)
    part = Part(f"{steps} steps", steps + scorings * cost, tuning.compute)
    return Work([part], "steps", tuning.assemble, workers=1)  # it starts workers of its own


def _listed(constraints: Any) -> list[Constraint]:
    found = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    if not all(isinstance(each, Constraint) for each in found):
        raise ValueError(
            f'constraints must be such as jb.Constraint("survival", at_least=0.9), got {constraints!r}'
        )
    return found


def _margin(scored: int, played: int) -> float:
    """Half the score's interval, and three standard errors of the score and of where the descent ends.

    Only about the last sixteenth of the episodes that it `played` settle that.
    """
    return 2 / math.sqrt(scored) + 3 * math.sqrt(1 / scored + 16 / played)


@dataclasses.dataclass(frozen=True)
class _Tuning:
    descent: Descent
    scorer: Scorer
    rivals: dict[str, Policy]
    episodes: int  # for the scores
    choosing_episodes: int
    scoring_steps: int  # the share of the progress bar that one policy's scores take
    settings: dict[str, Any]

    def compute(self, saved: Any, report: Report) -> dict[str, Any]:
        descent, state = self.descent, saved
        apart = self.choosing_episodes, (descent.seed + _SEED_APART) % 2**63

        def scores(policy: Policy | Sequence[Policy], episodes: int, seed: int) -> Scores:
            return self.scorer.scores(
                policy, episodes, seed, lambda share: report(share * self.scoring_steps, state)
            )

        if state is None:
            table = [mean_losses(scores(each, *apart)) for each in self.rivals.values()]
            state = {"rivals": np.array(table or [np.zeros(len(self.scorer.losses))])}
            state["position"] = descent.start()
        for position in descent.go_on(Position(*state["position"]), state["rivals"].min(axis=0)):
            state = state | {"position": position}
            report(1, state)
        return state | self._judged(state, lambda policy: scores(policy, *apart), scores)

    def _judged(self, state: dict[str, Any], choosing: Callable[..., Scores], scores: Callable) -> dict:
        """The choice between start and end, and their scores, as JSON values."""
        start, end = self.descent.policy, self._policy_at(Position(*state["position"]).free)
        labels = [list(self.rivals)[i] for i in state["rivals"].argmin(axis=0)] if self.rivals else []
        best, fresh = [self.rivals[label] for label in labels], (self.episodes, self.descent.seed)

        theirs = choosing(best) if best else None
        improves = self._improves(*(self.scorer.standing(choosing(each), theirs) for each in (start, end)))
        theirs, first = scores(best, *fresh) if best else None, scores(start, *fresh)
        last = scores(end, *fresh) if improves else first
        before, after = (self.scorer.standing(each, theirs) for each in (first, last))
        change = after.loss.minus(before.loss) if improves else Estimate(0, 0, 0)
        problems = {"before": mean_losses(first), "after": mean_losses(last)}
        return {
            "kept_start": not improves,
            "scores": [plain(x) for x in (before.loss.mean(), after.loss.mean(), change)],
            "constraints": [plain(each.mean()) for each in after.constraints],
            "problems": problems | ({"rival": mean_losses(theirs), "best_rival": labels} if theirs else {}),
        }

    def _improves(self, start: Standing, end: Standing) -> bool:
        before, after = (
            total_violation(self.descent.constraints, [x.values.mean() for x in each.constraints])
            for each in (start, end)
        )
        if before != after:
            return bool(after < before)
        mean, variance, _ = moments_of(np.subtract(end.loss.values, start.loss.values, dtype=float))
        return bool(student(mean, variance, len(end.loss.values)).high < 0)

    def _policy_at(self, free: Values) -> Policy:
        values = jax.tree.map(lambda value: value.astype(float), self.descent.fields.values(free))
        return with_values(self.descent.policy, values)

    def assemble(self, plan: None, results: Iterator[Any], origin: dict[str, Any]) -> Tuned:
        (found,), policy = results, self.descent.policy
        end = Position(*found["position"])
        tuned = policy if found["kept_start"] else self._policy_at(end.free)
        start = {name: leaf for name, leaf in leaves_by_name(policy).items() if name in end.free}
        before, after, change = (Estimate(*score) for score in found["scores"])
        return Tuned(
            tuned,
            {name: np.asarray(leaf) for name, leaf in leaves_by_name(tuned).items() if name in end.free},
            History(end.losses, end.visited),
            before,
            after,
            change,
            describe(self.settings | {"start": start, "estimator": end.estimator} | origin),
            found["kept_start"],
            describe(tuned, whole=True),
            list(map(verdict, self.descent.constraints, (Estimate(*x) for x in found["constraints"]))),
            found["problems"],
        )
