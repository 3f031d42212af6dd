"""A step's episodes, in tasks for the workers."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxbandits.engine.setup import Packed
from jaxbandits.policies import Policy
from jaxbandits.runtime.backend import Backend, current_backend
from jaxbandits.runtime.workers import Workers
from jaxbandits.tuning.estimators import Probes
from jaxbandits.tuning.fields import Fields
from jaxbandits.tuning.objective import Objective

# A task's size follows from the step's alone, so that the number of cores or devices changes no result.
_TASKS_A_STEP = 64
_LEAST, _MOST, _MOST_ON_A_CARD = 256, 2048, 2**17  # episodes


def tasks_for(repetitions: int, batch: int, *, pooled: bool) -> int:
    """For each problem of a step. `pooled` losses, such as risk measures, want many episodes together."""
    size = _MOST if pooled else min(max(repetitions * batch // _TASKS_A_STEP, _LEAST), _MOST)
    return -(-repetitions // (_MOST_ON_A_CARD if current_backend().is_wide else size))


@functools.partial(
    jax.tree_util.register_dataclass, data_fields=["slopes", "values", "probes"], meta_fields=["estimator"]
)
@dataclasses.dataclass
class Measured:
    """What a task found. From `Tasks.measure`, each array has a first axis of problems."""

    slopes: Any  # [losses, numbers]
    values: Any  # [losses], then each constraint's loss without smoothing, then its variance
    probes: Probes | None
    estimator: str


class Tasks:
    """Measures a policy's slopes. Problems that differ only in their numbers share a compiled program."""

    def __init__(
        self, objectives: list[Objective], policy: Policy, fields: Fields, key: Array, each: int
    ) -> None:
        self.objectives, self.key, self.each = objectives, key, each
        self._packed = [
            Packed.of((objective, policy, fields, key), lambda leaf: leaf if eqx.is_array(leaf) else None)
            for objective in objectives
        ]
        programs: dict[Hashable, int] = {}
        self._programs = [programs.setdefault(packed.program, len(programs)) for packed in self._packed]
        self._compiled: set[int] = set()

    def measure(
        self, pool: Workers, problems: np.ndarray, point: np.ndarray, widths: np.ndarray, step: int
    ) -> Measured:
        """At `point`, the flat coordinates, on fresh episodes of each of `problems`."""
        tasks, program = np.repeat(problems, self.each), _program_for(current_backend())

        def run(task: int) -> Measured:
            found = program(self._packed[tasks[task]], point, widths, np.array([step, task], np.uint32))
            return jax.tree.map(np.asarray, found)

        # One task of each new program goes first, or several workers would compile it at once.
        new = {self._programs[p]: t for t, p in enumerate(tasks) if self._programs[p] not in self._compiled}
        first = dict(zip(new.values(), pool.map(run, new.values()), strict=True))
        self._compiled.update(new)
        found = list(pool.map(lambda task: first.get(task) or run(task), range(len(tasks))))
        joined = jax.tree.map(lambda *x: np.reshape(x, (len(problems), self.each, *x[0].shape)), *found)
        slopes, values = (x.mean(axis=1, dtype=float) for x in (joined.slopes, joined.values))
        probes = jax.tree.map(lambda x: x.reshape(len(problems), -1, x.shape[-1]), joined.probes)
        return Measured(slopes, values, probes, joined.estimator)


def key_of(key: Array, step: Any, task: Any) -> Array:
    return jax.random.fold_in(jax.random.fold_in(key, step), task)


def _find(packed: Any, point: Array, widths: Array, place: Array) -> Measured:
    objective, policy, fields, key = packed.unpack()
    free, key = ravel_pytree(fields.free(policy))[1](point), key_of(key, *place)
    values, gradient, estimator, probes = objective.estimate(policy, fields, free, key, widths)
    if len(values) > 1:
        parts = objective.parts(fields.put(policy, free), key)[1:]
        values = jnp.concatenate([values, parts.mean(axis=1), parts.var(axis=1)])
    return Measured(jax.vmap(lambda slopes: ravel_pytree(slopes)[0])(gradient), values, probes, estimator)


@functools.cache
def _program_for(backend: Backend) -> Callable[..., Measured]:
    return jax.jit(_find, compiler_options=backend.compiler_options)
