"""The talk's study: index policies against the exact optimum, on random instances."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits import markov
from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.markov.entry import users_code
from jaxbandits.markov.exact import check_problem
from jaxbandits.markov.fixed_points import raise_if_failed
from jaxbandits.markov.instances import Instances, random_instances
from jaxbandits.markov.lookahead import make_plan, table_of
from jaxbandits.results.intervals import Reach, Sample
from jaxbandits.risk import RiskMeasure
from jaxbandits.runs.index_policies import (
    FEES_IGNORED,
    LOOKAHEAD,
    METHOD_LABELS,
    NEUTRAL,
    RETIREMENT,
    index_tables,
    methods_for,
    risk_labels,
)
from jaxbandits.runtime.backend import Backend, current_backend
from jaxbandits.runtime.machine import check_memory
from jaxbandits.runtime.parts import Part, Work
from jaxbandits.storage import files
from jaxbandits.storage.tables import Table

AXES = "risk", "sigma", "discount", "switching_cost", "policy"
_MEASURES = "gap", "absolute_gap", "agreement", "start_gap", "mean_gap"
_STATES_IN_A_CALL = 2**16  # on a CPU
_BYTES_OF_A_STATE = 128  # of one table; an accelerator takes a block of them
_HEADINGS = {
    "mean_gap_percent": "mean worst-state gap (%)",
    "start_gap_percent": "mean start gap (%)",
    "gap_over_states_percent": "mean gap over states (%)",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SwitchingResults(files.Saved):
    """A `markov.Assessment` of each policy on each instance.

    Each array has shape [risk, sigma, discount, switching_cost, policy, instance].

    Attributes:
        axes: the labels along each of the first five axes.
        gap: the relative gap in the instance's worst state.
        absolute_gap: the largest gap, in the units of the costs.
        agreement: the share of states in which the action is optimal.
        settings: what the study was run with.
        start_gap: the relative gap before the first play, from states 0; None in files from version 0.1.
        mean_gap: the gap averaged over states, relative to their mean value; likewise.
    """

    kind = "switching"

    axes: dict[str, list]
    gap: np.ndarray
    absolute_gap: np.ndarray
    agreement: np.ndarray
    settings: dict[str, Any]
    start_gap: np.ndarray | None = None
    mean_gap: np.ndarray | None = None

    def table(self, by: Sequence[str] = AXES) -> Table:
        """Means and worst cases over instances, and over all axes that are not in `by`.

        Args:
            by: names of axes.

        Returns:
            A row for each combination of them. `mean_gap_percent` is the mean of each instance's worst state.
        """
        if unknown := [name for name in by if name not in AXES]:
            raise ValueError(f"by must name axes from {', '.join(AXES)}, got {unknown[0]!r}")
        kept = [AXES.index(name) for name in by]
        arrays = self.gap, self.absolute_gap, self.agreement, self.start_gap, self.mean_gap
        rows, largest = [], self.absolute_gap.max()
        for position in np.ndindex(*(self.gap.shape[axis] for axis in kept)):
            gap, absolute, agreement, *others = (
                np.moveaxis(x, kept, range(len(kept)))[position].reshape(-1, x.shape[-1])
                for x in arrays
                if x is not None
            )
            rows.append(
                {name: self.axes[name][i] for name, i in zip(by, position, strict=True)}
                | {"mean_gap_percent": _mean(100 * gap, 100), "worst_gap_percent": 100 * gap.max()}
                | {"mean_absolute_gap": _mean(absolute, largest), "worst_absolute_gap": absolute.max()}
                | {"agreement_percent": _mean(100 * agreement, 100)}
                | {key: _mean(100 * x, 100) for key, x in zip(list(_HEADINGS)[1:], others, strict=False)}
            )
        return Table(rows, _HEADINGS)

    def __repr__(self) -> str:
        return str(self.table(["policy"]))

    def _repr_html_(self) -> str:
        return self.table(["policy"]).to_html()


def _mean(values: np.ndarray, most: float) -> Estimate:
    """Of [cells, instances]. Cells share their random numbers, so only instances are independent."""
    return Sample(values.mean(axis=0), Reach(0, max(most, values.max()))).mean()


@functools.cache
def _over_instances(function: Callable[..., Any], backend: Backend, code: tuple) -> Callable[..., Any]:
    """`function(each, shared)`, compiled for a worker and the user's `code`, over `each`'s first axis."""
    return jax.jit(jax.vmap(function, in_axes=(0, None)), compiler_options=backend.compiler_options)


@functools.cache
def _over_fees(function: Callable[..., Any], backend: Backend, code: tuple = ()) -> Callable[..., Any]:
    """The same for `Instances` whose fees have a further first axis, which results merge with the second.

    What does not depend on the fees, such as the risks in RASI, is found once.
    """
    nested = jax.vmap(jax.vmap(function, in_axes=(0, None)), in_axes=(Instances(None, None, 0), None))  # type: ignore[arg-type]

    def merged(instances: Instances, shared: Any) -> Any:
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), nested(instances, shared))

    return jax.jit(merged, compiler_options=backend.compiler_options)


def _neutral_table(instance: Instances, discount: Array) -> Array:
    bandit = instance.bandit(discount)
    return markov.index_policy(bandit, markov.bandit_indices(bandit))


def _solve(instance: Instances, shared: tuple, lookahead: bool = False) -> tuple:
    """The optimum, the table of each policy that heeds risk, and whether all converged."""
    bandit, risk = instance.bandit(shared[0]), shared[1]
    methods: list[Any] = methods_for(bandit, delayed=False)
    indices = {METHOD_LABELS[method]: markov.bandit_indices(bandit, risk, method) for method in methods}
    tables, optimum = index_tables(bandit, indices), markov.solve(bandit, risk)
    if lookahead:
        tables[LOOKAHEAD] = table_of(bandit, make_plan(bandit, risk, indices[RETIREMENT]))
    converged = jnp.stack([each.converged for arms in indices.values() for each in arms]).all()
    return optimum, {label: x.astype(jnp.int8) for label, x in tables.items()}, converged & optimum.converged


_solve_with_lookahead = functools.partial(_solve, lookahead=True)


def _assess(case: tuple, shared: tuple) -> markov.Assessment:
    (instance, optimum, table), (discount, risk) = case, shared
    return markov.assess(instance.bandit(discount), risk, table, optimum)


def _assess_tables(
    instances: Instances, optimum: Any, tables: np.ndarray, shared: tuple, code: tuple
) -> np.ndarray:
    """[measure, policy, fees x instances] for tables [policy, fees x instances, ...].

    Most tables are the optimal one or another policy's, so only the rest are evaluated.
    """
    every = np.concatenate([optimum.policy[None], tables], dtype=np.int8)
    flat, count = every.reshape(*every.shape[:2], -1), every.shape[1]
    same_as = np.stack([(flat[: i + 1] == table).all(axis=2).argmax(axis=0) for i, table in enumerate(flat)])
    policies, numbers = np.nonzero(same_as == np.arange(len(every))[:, None])
    measures = np.zeros((len(_MEASURES), *same_as.shape), np.float32)
    measures[_MEASURES.index("agreement"), 0] = 1
    size = count if current_backend().is_wide else -(-count // 8)
    for first in range(count, len(policies), size):
        policy, number = (x.take(range(first, first + size), mode="clip") for x in (policies, numbers))
        fee, instance = np.divmod(number, len(instances.costs))
        arms = instances.transitions[instance], instances.costs[instance]
        problems = (
            Instances(*arms, instances.switching_costs[fee, instance]),
            type(optimum)(*(x[number] for x in optimum)),
        )
        found = _over_instances(_assess, current_backend(), code)((*problems, every[policy, number]), shared)
        raise_if_failed(found.converged, f"an instance with discount {shared[0]}", found.gap.dtype)
        measures[:, policy, number] = [getattr(found, name) for name in _MEASURES]
    return np.take_along_axis(measures, same_as[None], axis=1)[:, 1:]


def switching_work(
    risks: Sequence[RiskMeasure],
    *,
    sigma: Sequence[float],
    discount: Sequence[float],
    switching_cost: Sequence[float],
    instances: int,
    lookahead: bool = False,
    **problem: Any,
) -> Work:
    """Assessing every policy in every cell. `problem` holds further keywords of `random_instances`."""
    example = Instances(*(x[0] for x in random_instances(1, **problem))).bandit(discount[0])
    for risk in risks:
        check_problem(example, risk)
    averse = [METHOD_LABELS[method] for method in methods_for(example, delayed=False)]
    labels = [*averse, NEUTRAL, *(label + FEES_IGNORED for label in averse), *[LOOKAHEAD] * lookahead]
    axes = dict(
        zip(AXES, map(list, (risk_labels(risks), sigma, discount, switching_cost, labels)), strict=True)
    )
    shape = (*map(len, axes.values()), instances)
    drawn = 20 * instances * sum(size**2 for size in example.sizes)
    check_memory(8 * (5 * np.prod(shape, dtype=float) + drawn), f"instances = {instances}", host_only=True)
    backend, codes = current_backend(), [users_code((example, risk)) for risk in risks]
    states = backend.block_bytes // _BYTES_OF_A_STATE if backend.is_wide else _STATES_IN_A_CALL
    most = max(1, states // (example.joint_states * len(switching_cost)))
    size = math.ceil(instances / math.ceil(instances / most))

    @functools.lru_cache(maxsize=2)
    def draw(s: int) -> list[Instances]:
        return [
            random_instances(instances, sigma=sigma[s], switching_cost=c, **problem) for c in switching_cost
        ]

    @functools.lru_cache(maxsize=2 * backend.workers)
    def shared_by_risks(s: int, d: int, first: int) -> tuple[Instances, Array]:
        numbers, by_fee = np.arange(first, first + size).clip(max=instances - 1), draw(s)
        fees = np.stack([each.switching_costs[numbers] for each in by_fee])
        chosen = Instances(by_fee[0].transitions[numbers], by_fee[0].costs[numbers], fees)
        return chosen, _over_fees(_neutral_table, backend)(chosen, float(discount[d]))

    def assess(cell: tuple[int, ...], first: int) -> tuple[tuple[int, ...], int, np.ndarray]:
        r, s, d = cell
        (chosen, neutral), shared = shared_by_risks(s, d, first), (float(discount[d]), risks[r])
        solve = _over_fees(_solve_with_lookahead if lookahead else _solve, backend, codes[r])
        optimum, tables, converged = jax.device_get(solve(chosen, shared))
        raise_if_failed(converged, f"an instance with discount {discount[d]}", optimum.value.dtype)
        stacked = np.stack([neutral if label == NEUTRAL else tables[label] for label in labels])
        measures = _assess_tables(chosen, optimum, stacked, shared, codes[r]).reshape(
            len(_MEASURES), len(labels), -1, size
        )
        return cell, first, measures.swapaxes(1, 2)[..., : instances - first]

    # Parts that share their instances are neighbours. Classes of measure take turns, so that workers
    # compile different programs at the start.
    turns = sorted(range(len(risks)), key=lambda r: sum(type(x) is type(risks[r]) for x in risks[:r]))
    parts = []
    for s, d, first, r in itertools.product(*map(range, shape[1:3]), range(0, instances, size), turns):
        count = min(size, instances - first) * len(switching_cost)
        parts.append(Part.whole(f"cells {(r, s, d)} from {first}", count, assess, (r, s, d), first))
    settings = {"risks": describe(risks), "instances": instances} | problem
    return Work(parts, "instances", assemble_switching, {"axes": axes, "settings": settings})


def assemble_switching(
    plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]
) -> SwitchingResults:
    """Join the results of `switching_work`."""
    results = np.empty(
        (len(_MEASURES), *map(len, plan["axes"].values()), plan["settings"]["instances"]), np.float32
    )
    for (r, s, d), first, measures in parts:
        results[:, r, s, d, :, :, first : first + measures.shape[-1]] = measures
    arrays = dict(zip(_MEASURES, results, strict=True))
    return SwitchingResults(plan["axes"], settings=plan["settings"] | origin, **arrays)
