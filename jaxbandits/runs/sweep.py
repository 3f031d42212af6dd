"""`sweep`: simulations over a grid of parameters."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.core.modules import describe
from jaxbandits.envs import Environment
from jaxbandits.policies import BasePolicy
from jaxbandits.results.intervals import mean_of
from jaxbandits.results.result import Result
from jaxbandits.results.sweep import PER_EPISODE, Sweep
from jaxbandits.runs.simulation import cases_work, check_labelled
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
        policies: one policy, or labelled ones, which add a first axis named `policy`.
        over: the values of each axis, as a list or as a dictionary by label. An axis is `horizon`, or a
            parameter of the environment or of some policies: `budget`, or in full `env.budget`. Cells that
            differ only in numbers share one compiled program.
        rho, tail: they add mean-variance regret and CVaR regret, at these levels.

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
    """`sweep`, in parts. `options` are those of `cases_work`."""
    check_labelled(policies)
    grid = make_grid(env, policies, horizon, over)

    def finish(numbered: Iterator[tuple[int, Result]]) -> Sweep:
        # Each result is cut down as it arrives, so that pulls and curves do not pile up.
        finals, episodes = {}, {}
        for number, result in numbered:
            finals[number] = {
                name: result.estimate(name, **level) for name, level in result.columns(rho, tail).items()
            } | {name: mean_of(values) for name, values in result.outcomes.items()}
            episodes[number] = {name: getattr(result, name) for name in PER_EPISODE}

        def over_cells(by_case: list[Any]) -> np.ndarray:
            stacked = np.stack([by_case[number] for number in grid.cells.flat])
            return stacked.reshape(grid.cells.shape + stacked.shape[1:])

        cases, estimates = range(len(grid.cases)), {}
        for name in dict.fromkeys(name for case in cases for name in finals[case]):
            found = [finals[case].get(name, Estimate(np.nan, np.nan, np.nan)) for case in cases]
            value, low, high = (over_cells([each[i] for each in found]) for i in range(3))
            reason = " or ".join(dict.fromkeys(each.reason for each in found if each.reason))
            estimates[name] = Estimate(value, low, high, reason)
        arrays = {name: over_cells([episodes[case][name] for case in cases]) for name in PER_EPISODE}
        settings = {name: result.settings[name] for name in ("repetitions", "seed", "backend", "versions")}
        settings |= describe({"env": env, "policies": policies, "over": over})
        settings |= describe({"horizon": horizon, "rho": rho, "tail": tail})
        return Sweep(grid.axes, estimates, settings=settings, **arrays)

    return cases_work(grid.cases, finish, stack=True, **options)
