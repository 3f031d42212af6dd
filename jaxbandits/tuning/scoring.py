"""Scores of whole policies on a family, from `simulate`'s episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.policies import Policy
from jaxbandits.results.intervals import Reach, Sample, averaged
from jaxbandits.runs.simulation import numbered_results, simulations_work
from jaxbandits.runtime.parts import Work, computing, origin
from jaxbandits.tuning.family import Family
from jaxbandits.tuning.losses import Losses

Scores = list[list[Sample]]  # of one policy: for each problem, the loss's sample and then each constraint's


class Standing(NamedTuple):
    """A policy on the whole family. Each sample holds every episode's part in the family's figure."""

    loss: Sample
    constraints: list[Sample]


class Scorer(NamedTuple):
    family: Family
    losses: list[Losses]  # for each problem

    def work(self, policy: Policy | Sequence[Policy], episodes: int, seed: int) -> Work:
        """Its result is the `Scores` of one policy, or of one for each problem."""

        def assemble(plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]) -> Scores:
            found = {
                number: [loss.sample_of(result) for loss in self.losses[number].each]
                for number, result in numbered_results(plan, parts, origin)
            }
            return [found[number] for number in range(len(found))]

        policies = [policy] * len(self.losses) if isinstance(policy, Policy) else policy
        simulations = [(env, p, h) for p, (env, h) in zip(policies, self.family.problems, strict=True)]
        return simulations_work(simulations, assemble, {}, repetitions=episodes, seed=seed, portable=True)

    def scores(
        self, policy: Policy | Sequence[Policy], episodes: int, seed: int, progress: Callable[[float], None]
    ) -> Scores:
        """`progress` is given shares of the whole."""
        work = self.work(policy, episodes, seed)
        size = sum(part.size for part in work.parts)
        with computing(work.parts, lambda rounds: progress(rounds / size)) as results:
            return work.assemble(work.plan, results, origin())

    def standing(self, scores: Scores, rivals: Scores | None) -> Standing:
        """`rivals` are the best rival's scores on the same episodes."""
        ours, *constraints = map(list, zip(*scores, strict=True))
        if rivals is not None:
            ours = [_less(each, theirs[0]) for each, theirs in zip(ours, rivals, strict=True)]
        weights = self.family.weights(np.array([each.values.mean() for each in ours]))
        return Standing(averaged(ours, weights), [averaged(each, self.family.shares) for each in constraints])


def mean_losses(scores: Scores) -> np.ndarray:
    return np.array([each[0].values.mean(dtype=float) for each in scores])


def _less(ours: Sample, theirs: Sample) -> Sample:
    a, b = ours.bounded, theirs.bounded
    reach = Reach(a.low - b.high, a.high - b.low, max(a.down, b.up), max(a.up, b.down))
    return Sample(np.subtract(ours.values, theirs.values, dtype=float), reach)
