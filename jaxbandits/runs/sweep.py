"""`sweep`: simulations over a grid of parameters."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jaxbandits.core.modules import describe
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.results.cells import gather
from jaxbandits.results.result import Result
from jaxbandits.results.sweep import Sweep
from jaxbandits.results.yardsticks import Kind
from jaxbandits.runs.simulation import check_labelled, numbered_results, simulations_work
from jaxbandits.runs.sweep_grid import make_grid
from jaxbandits.runtime.parts import Work

Outcomes = Mapping[str, Callable[[Result], Any]]


def sweep(
    env: Environment,
    policies: Policy | Mapping[str, Policy],
    over: Mapping[str, Any],
    *,
    horizon: int | None = None,
    repetitions: int,
    seed: int = 0,
    rho: float | None = None,
    tail: float | None = None,
    reward_sums: bool = False,
    outcomes: Outcomes | None = None,
    yardstick: Kind = "best_arm",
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
        reward_sums: as in `simulate`, for `outcomes` to read.
        outcomes: metrics of your own: by name, a function from a cell's `Result` to an array of shape [R].
        yardstick: as in `simulate`; each cell has its own.
        progress: whether to show a bar.

    Returns:
        A `Sweep`, whose arrays have an axis for each entry of `over`, in order.

    >>> from jaxbandits import envs, policies
    >>> env = envs.Gambler([0.0], budget=1)
    >>> grid = sweep(env, policies.FixedArm(0), {"budget": [5, 6]}, horizon=5, repetitions=10)
    >>> grid.estimate("survival").value
    array([0., 1.])
    """
    if outcomes is not None and not (isinstance(outcomes, Mapping) and all(map(callable, outcomes.values()))):
        raise ValueError(
            f"outcomes must be a dictionary from names to functions of a Result, got {outcomes!r}"
        )
    labelled = {type(policies).__name__: policies} if isinstance(policies, Policy) else policies
    sizes: dict[str, Any] = {"horizon": horizon, "repetitions": repetitions, "seed": seed}
    work = sweep_work(
        env,
        labelled,
        over,
        rho=rho,
        tail=tail,
        reward_sums=reward_sums,
        yardstick=yardstick,
        portable=False,
        **sizes,
    )
    work = work._replace(assemble=functools.partial(assemble_sweep, outcomes=outcomes))
    results = work.run(progress=progress)
    return results if labelled is policies else results.sel(policy=next(iter(labelled)))


def sweep_work(
    env: Environment,
    policies: Mapping[str, Policy],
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


def assemble_sweep(
    plan: dict[str, Any], parts: Iterator[Any], origin: dict[str, Any], outcomes: Outcomes | None = None
) -> Sweep:
    results = numbered_results(plan, parts, origin)
    if outcomes:
        results = ((n, r.with_outcomes(**{name: f(r) for name, f in outcomes.items()})) for n, r in results)
    return gather(results, plan["axes"], plan["cells"], plan["sizes"] | origin | plan["settings"])
