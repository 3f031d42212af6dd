"""`sweep`: simulations over a grid of parameters."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy
from jaxbandits.results.intervals import Reach
from jaxbandits.results.metrics import CURVES, Levels
from jaxbandits.results.result import Result, table_columns
from jaxbandits.results.snapshot import Snapshot
from jaxbandits.results.sweep import PER_EPISODE, Sweep, padded, stacked
from jaxbandits.runs.simulation import check_labelled, numbered_results, simulations_work
from jaxbandits.runs.sweep_grid import make_grid
from jaxbandits.runtime.parts import Work


def sweep(
    env: Environment,
    policies: BasePolicy | Mapping[str, BasePolicy],
    over: Mapping[str, Any],
    *,
    horizon: int | None = None,
    repetitions: int,
    seed: int = 0,
    rho: float | None = None,
    tail: float | None = None,
    progress: bool = True,
) -> Sweep:
    """`simulate` at every combination of the values in `over`, all on the same random numbers.

    Args:
        env: the environment, before the axes change it.
        policies: one policy, or labelled ones, which add a first axis named `policy`.
        over: the values of each axis: a list, an array, or a dictionary or Series by label. An axis is
            `horizon`, or a parameter of the environment or of some policies: `budget`, or in full
            `env.budget`. Cells that differ only in numbers share one compiled program.
        horizon: rounds in an episode, unless that is an axis.
        repetitions: episodes in each cell.
        seed: a whole number. Each cell has the episodes of `simulate` with this seed.
        rho, tail: they add mean-variance regret and CVaR regret, at these levels.
        progress: whether to show a bar.

    Returns:
        A `Sweep`, whose arrays have an axis for each entry of `over`, in order.

    >>> from jaxbandits import envs, policies
    >>> env = envs.Gambler([0.0], budget=1)
    >>> grid = sweep(env, policies.FixedArm(0), {"budget": [5, 6]}, horizon=5, repetitions=10)
    >>> grid.estimate("survival").value
    array([0., 1.])
    """
    labelled = {type(policies).__name__: policies} if isinstance(policies, BasePolicy) else policies
    sizes: dict[str, Any] = {"horizon": horizon, "repetitions": repetitions, "seed": seed}
    work = sweep_work(env, labelled, over, rho=rho, tail=tail, portable=False, **sizes)
    results = work.run(progress=progress)
    return results if labelled is policies else results.sel(policy=next(iter(labelled)))


def sweep_work(
    env: Environment,
    policies: Mapping[str, BasePolicy],
    over: Mapping[str, Any],
    *,
    horizon: int | None,
    rho: float | None = None,
    tail: float | None = None,
    **options: Any,
) -> Work:
    """`sweep`, in parts. `options` are those of `simulations_work`."""
    check_labelled(policies)
    grid = make_grid(env, policies, horizon, over)
    settings = {
        "env": env,
        "policies": policies,
        "over": grid.values,
        "horizon": horizon,
        "rho": rho,
        "tail": tail,
    }
    plan = {"axes": grid.axes, "cells": grid.cells, "settings": describe(settings)}
    return simulations_work(grid.simulations, assemble_sweep, plan, mix=True, **options)


def assemble_sweep(plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any]) -> Sweep:
    # Each result is cut down as it arrives, so that pulls and curves do not pile up.
    settings = plan["sizes"] | origin | plan["settings"]
    levels = Levels(settings["rho"], settings["tail"])
    kept = {number: _Cell.of(result, levels) for number, result in numbered_results(plan, parts, origin)}
    return _joined([kept[number] for number in plan["cells"].flat], plan["axes"], settings)


class _Cell(NamedTuple):
    """What a sweep keeps of one result, by metric."""

    columns: list[str]
    estimates: dict[str, Estimate]
    episodes: dict[str, np.ndarray]
    reaches: dict[str, Reach]

    @classmethod
    def of(cls, result: Result, levels: Levels) -> "_Cell":
        snapshot, columns = Snapshot(result), table_columns([result], None, levels)
        cell = cls(columns, {}, {name: getattr(result, name) for name in PER_EPISODE}, {})
        further = ["normalized_regret", "optimal_share"] * ("regret" in columns)
        for metric in dict.fromkeys(columns + further):
            cell.estimates[metric] = snapshot.estimate(metric, **levels.of(metric))
            values, reach = snapshot.sample(metric, **levels.of(metric))
            if metric not in ("survival", "budget", "regret"):
                cell.episodes[metric] = values.astype(np.float32) if metric in CURVES else values
            if metric not in ("survival", *result.outcome_metrics):
                cell.reaches[metric] = reach
        return cell


def _joined(cells: list[_Cell], axes: dict[str, list], settings: dict[str, Any]) -> Sweep:
    shape = tuple(map(len, axes.values()))

    def by_metric(field: str, missing: Any) -> dict[str, list]:
        own = [getattr(cell, field) for cell in cells]
        names = dict.fromkeys(name for each in own for name in each)
        return {name: [each.get(name, missing) for each in own] for name in names}

    absent = Estimate(np.nan, np.nan, np.nan, "it does not apply to the environment")
    further = {name: stacked(each, shape) for name, each in by_metric("estimates", absent).items()}
    estimates = {name: further.pop(name) for name in dict.fromkeys(c for cell in cells for c in cell.columns)}
    unknown = np.full(settings["repetitions"], np.nan)
    episodes = {name: padded(each, shape) for name, each in by_metric("episodes", unknown).items()}
    reaches = {
        name: np.array(each, float).reshape(*shape, -1)
        for name, each in by_metric("reaches", Reach()).items()
    }
    arrays = {name: episodes.pop(name) for name in PER_EPISODE}
    return Sweep(
        axes, estimates, **arrays, settings=settings, further=further, episodes=episodes, reaches=reaches
    )
