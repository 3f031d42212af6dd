"""From the axes of a sweep to the simulations that its cells stand for."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.modules import Path, describe, label_of, paths, replace
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.runs.simulation import Simulation
from jaxbandits.runtime.machine import check_memory

_BYTES_OF_A_CELL = 60_000  # its modules, job and curves


class Grid(NamedTuple):
    """The cells of a sweep.

    Attributes:
        axes: the labels along each axis, `policy` first.
        simulations: each once, though a policy may ignore an axis.
        cells: the number of each cell's simulation.
        values: what each label stands for, along each axis but `policy`.
    """

    axes: dict[str, list]
    simulations: list[Simulation]
    cells: np.ndarray
    values: dict[str, list]


def make_grid(
    env: Environment, policies: Mapping[str, Policy], horizon: int | None, over: Mapping[str, Any]
) -> Grid:
    if not isinstance(over, Mapping) or not over or not all(isinstance(name, str) for name in over):
        raise ValueError(f"a sweep needs a dictionary from parameter names to their values, got {over!r}")
    if horizon is None and "horizon" not in over:
        raise ValueError("a sweep needs a horizon, or an axis of horizons")
    axes, values = {"policy": list(policies)}, []
    for name, given in over.items():
        axes[name], axis_values = _labelled(name, given)
        values.append(axis_values)
    shape = tuple(map(len, axes.values()))
    check_memory(math.prod(shape) * _BYTES_OF_A_CELL, f"a sweep of {math.prod(shape)} cells", host_only=True)

    # Subject 0 is the environment; the policies follow.
    subjects = [("env", env), *(("policy", policy) for policy in policies.values())]
    targets = _targets(list(over), subjects)

    @functools.cache
    def variant(subject: int, choices: tuple[int, ...]) -> Any:
        changes = zip(targets[subject].items(), choices, strict=True)
        return replace(subjects[subject][1], {path: values[axis][i] for (path, axis), i in changes})

    numbers: dict[tuple, int] = {}
    simulations: list[Simulation] = []
    cells = np.empty(shape, int)
    for policy, *position in np.ndindex(shape):
        modules = [variant(i, tuple(position[axis] for axis in targets[i].values())) for i in (0, policy + 1)]
        chosen: Any = {name: axis[i] for name, axis, i in zip(over, values, position, strict=True)}
        simulation = modules[0], modules[1], chosen.get("horizon", horizon)
        number = numbers.setdefault(tuple(map(id, simulation)), len(simulations))
        simulations += [simulation] * (number == len(simulations))
        cells[policy, *position] = number
    return Grid(axes, simulations, cells, dict(zip(over, values, strict=True)))


def _labelled(name: str, given: Any) -> tuple[list, list]:
    """Labels and values. Numbers label themselves; anything else is given by its text."""
    # A Series is labelled by an index of text. Numbers there are positions, left over from its frame.
    if isinstance(given, Mapping) or (
        hasattr(given, "keys") and all(isinstance(k, str) for k, _ in given.items())
    ):
        labels, values = [str(label) for label, _ in given.items()], [value for _, value in given.items()]
    elif (isinstance(given, Sequence) and not isinstance(given, str)) or np.ndim(given):
        values = list(given if isinstance(given, Sequence) else np.asarray(given))
        labels = [
            label_of(value) if isinstance(value, Parameterized) else describe(value) for value in values
        ]
        if not all(type(label) in (int, float) for label in labels):
            labels = list(map(str, labels))
    else:
        raise ValueError(f"the axis {name} must be a list of values, got {given!r}")
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"the axis {name} must have one or more values, each once, got {labels}")
    return labels, values


def _targets(names: list[str], subjects: list[tuple[str, Any]]) -> list[dict[Path, int]]:
    """For each subject, the parameters that are swept, and by which axis."""
    swept = [[(root, *path) for path in paths(module)] for root, module in subjects]
    targets: list[dict[Path, int]] = [{} for _ in subjects]
    for axis, name in enumerate(names):
        if name == "horizon":
            continue
        if name == "policy":
            raise ValueError("policy is not a parameter; give the policies to compare with their labels")
        parts = tuple(name.split("."))
        # A full path names one parameter; its ending may name several.
        found = [[parts] if parts in own else [p for p in own if p[-len(parts) :] == parts] for own in swept]
        if not any(found):
            known = dict.fromkeys(".".join(path) for own in swept for path in own if path[-1] != "names")
            raise ValueError(f"cannot sweep {name}; choose from {', '.join([*known, 'horizon'])}")
        if (found[0] and any(found[1:])) or max(map(len, found)) > 1:
            meanings = dict.fromkeys(".".join(path) for own in found for path in own)
            raise ValueError(f"{name} is ambiguous; write {' or '.join(meanings)}")
        for target, own in zip(targets, found, strict=True):
            for _, *path in own:
                for other, other_axis in target.items():
                    if all(a == b for a, b in zip(path, other, strict=False)):
                        raise ValueError(f"{names[other_axis]} and {name} sweep the same parameter")
                target[tuple(path)] = axis
    return targets
