"""The talk's study: index policies against the exact optimum, on random instances."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbandits import markov
from jaxbandits.core.modules import describe, label_of
from jaxbandits.markov.exact import check_problem
from jaxbandits.markov.fixed_points import raise_if_failed
from jaxbandits.markov.instances import Instances, random_instances
from jaxbandits.results.intervals import mean_of
from jaxbandits.risk import RiskMeasure
from jaxbandits.runs.index_policies import assess_all, labelled_indices, methods_for, with_fees_ignored
from jaxbandits.runtime.backend import current_backend
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Part, Work
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table

AXES = "risk", "sigma", "discount", "switching_cost", "policy"
_STATES_IN_A_CALL = 2**16  # on a CPU
_BYTES_OF_A_STATE = 128  # of one table; an accelerator takes a block of them


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SwitchingResults(files.Saved):
    """Each array has shape [risk, sigma, discount, switching_cost, policy, instance]."""

    kind = "switching"

    axes: dict[str, list]  #: the labels along each of the first five axes
    gap: np.ndarray
    absolute_gap: np.ndarray
    agreement: np.ndarray
    settings: dict[str, Any]

    def table(self, by: Sequence[str] = AXES) -> Table:
        """A row for each combination of the axes `by`. Means and worst cases run over all other axes."""
        kept = [AXES.index(name) for name in by]
        rows = []
        for position in np.ndindex(*(self.gap.shape[axis] for axis in kept)):
            gap, absolute, agreement = (
                np.moveaxis(x, kept, range(len(kept)))[position].reshape(-1, x.shape[-1])
                for x in (self.gap, self.absolute_gap, self.agreement)
            )
            # Cells share their random numbers, so only instances are independent.
            rows.append(
                {name: self.axes[name][i] for name, i in zip(by, position, strict=True)}
                | {"mean_gap_percent": mean_of(100 * gap.mean(axis=0)), "worst_gap_percent": 100 * gap.max()}
                | {"mean_absolute_gap": mean_of(absolute.mean(axis=0)), "worst_absolute_gap": absolute.max()}
                | {"agreement_percent": mean_of(100 * agreement.mean(axis=0))}
            )
        return Table(rows)

    def __repr__(self) -> str:
        return str(self.table(["policy"]))

    def _repr_html_(self) -> str:
        return self.table(["policy"]).to_html()


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None, None))
def _assess_instances(instances: Instances, discount: float, risk: RiskMeasure) -> markov.Assessment:
    bandit = instances.bandit(discount)
    return assess_all(bandit, risk, _policies(bandit, risk), markov.solve(bandit, risk))


def _policies(bandit: markov.Bandit, risk: RiskMeasure) -> dict[str, list[markov.Indices]]:
    return with_fees_ignored(labelled_indices(bandit, risk, methods_for(bandit, delayed=False)))


def switching_work(
    risks: Sequence[RiskMeasure],
    *,
    sigma: Sequence[float],
    discount: Sequence[float],
    switching_cost: Sequence[float],
    instances: int,
    **problem: Any,
) -> Work:
    """Assessing every index policy in every cell. `problem` holds further keywords of `random_instances`."""
    example = Instances(*(x[0] for x in random_instances(1, **problem))).bandit(discount[0])
    for risk in risks:
        check_problem(example, risk)
    labels: list[str] = []
    jax.eval_shape(lambda: labels.extend(_policies(example, risks[0])))
    axes = dict(
        zip(AXES, map(list, (map(label_of, risks), sigma, discount, switching_cost, labels)), strict=True)
    )
    shape = (*map(len, axes.values()), instances)
    numbers = 3 * np.prod(shape, dtype=float) + 20 * instances * sum(
        arm.transitions.size for arm in example.arms
    )
    check_memory(8 * numbers, f"instances = {instances}")
    backend = current_backend()
    states = backend.block_bytes // _BYTES_OF_A_STATE if backend.is_wide else _STATES_IN_A_CALL
    size = min(instances, max(1, states // example.joint_states))

    @functools.lru_cache(maxsize=2)
    def draw(s: int, c: int) -> Instances:
        return random_instances(instances, sigma=sigma[s], switching_cost=switching_cost[c], **problem)

    def assess(cell: tuple[int, ...], first: int) -> tuple[tuple[int, ...], int, np.ndarray]:
        r, s, d, c = cell
        chosen = Instances(*(x.take(range(first, first + size), axis=0, mode="clip") for x in draw(s, c)))
        *measures, converged = _assess_instances(chosen, float(discount[d]), risks[r])
        raise_if_failed(converged, f"an instance with discount {discount[d]}", measures[0].dtype)
        return cell, first, np.array(measures, np.float32).swapaxes(1, 2)[..., : instances - first]

    # Cells that share their instances are neighbours, so that these are drawn once.
    cells = sorted(itertools.product(*map(range, shape[:4])), key=lambda cell: cell[1::2])
    parts = [
        Part.whole(f"cell {cell} from {first}", min(size, instances - first), assess, cell, first)
        for cell, first in itertools.product(cells, range(0, instances, size))
    ]
    settings = {"risks": describe(risks), "instances": instances} | problem
    return Work(parts, "instances", assemble_switching, {"axes": axes, "settings": settings})


def assemble_switching(
    plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]
) -> SwitchingResults:
    """Join the results of `switching_work`."""
    results = np.empty((3, *map(len, plan["axes"].values()), plan["settings"]["instances"]), np.float32)
    for (r, s, d, c), first, measures in parts:
        results[:, r, s, d, c, :, first : first + measures.shape[-1]] = measures
    gap, absolute_gap, agreement = results
    return SwitchingResults(plan["axes"], gap, absolute_gap, agreement, plan["settings"] | origin)
