"""The optimiser's steps."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxbandits.policies import Policy
from jaxbandits.runtime.backend import Backend, current_backend
from jaxbandits.runtime.workers import Workers
from jaxbandits.tuning.fields import Fields, Values
from jaxbandits.tuning.objective import Objective, Slope


@functools.lru_cache(maxsize=32)  # the same object each time, so that its update compiles once
def default_optimizer(steps: int, scale: float) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(0.1 * scale, steps), b1=0.8, b2=0.95, eps=1e-12)


class Position(NamedTuple):
    """All that a descent needs to go on. It holds only arrays and JSON values, so it can be saved."""

    free: Values
    optimizer_state: list[Any]
    losses: Any  # [steps so far]
    visited: dict[str, Any]  # [steps so far, ...]
    estimator: str


class Descent(eqx.Module):
    """A step follows the mean gradient of `objectives`, each on episodes of its own."""

    optimizer: optax.GradientTransformation
    fields: Fields
    policy: Policy
    objectives: list[Objective]
    key: Array

    def start(self) -> Position:
        free = self.fields.inside(self.fields.free(self.policy))
        visited = {name: np.zeros((0, *value.shape), np.float32) for name, value in free.items()}
        return Position(
            free, jax.tree.leaves(self.optimizer.init(free)), np.zeros(0, np.float32), visited, ""
        )

    def go_on(self, position: Position, steps: int) -> Iterator[Position]:
        """The position after each further step, up to `steps` in all."""
        free, leaves, losses, visited, _ = position
        done = len(losses)
        # A position holds views of rows that never change again.
        losses, visited = jax.tree.map(
            lambda rows: np.resize(rows, (steps, *rows.shape[1:])), (losses, visited)
        )
        with Workers(lambda _: None) as pool:
            for step in range(done, steps):
                keys = _keys(self.key, step, len(self.objectives))
                slopes = list(pool.map(functools.partial(self._slope, free), self.objectives, keys))
                loss, gradient = jax.tree.map(lambda *xs: np.mean(xs, axis=0), *[each[:2] for each in slopes])
                values = jax.device_get(self.fields.values(free))
                _check_finite(self.policy, step, values, loss, gradient)
                losses[step] = loss
                for name, value in values.items():
                    visited[name][step] = value
                free, leaves = jax.device_get(self._update(free, leaves, loss, gradient, keys))
                so_far = {name: rows[: step + 1] for name, rows in visited.items()}
                yield Position(free, leaves, losses[: step + 1], so_far, slopes[0].estimator)

    def _slope(self, free: Values, objective: Objective, key: Array) -> Slope:
        return jax.device_get(
            _estimate_for(current_backend())(objective, self.policy, self.fields, free, key)
        )

    @eqx.filter_jit
    def _update(
        self, free: Values, leaves: list[Any], loss: Any, gradient: Values, keys: list[Array]
    ) -> tuple[Values, list[Any]]:
        def loss_at(free: Values) -> Array:
            policy = self.fields.put(self.policy, self.fields.inside(free))
            return jnp.stack(
                [each(policy, key) for each, key in zip(self.objectives, keys, strict=True)]
            ).mean()

        state = jax.tree.unflatten(jax.tree.structure(self.optimizer.init(free)), leaves)
        # Only optimisers that ask for them, such as line searches, use the loss and its function.
        updates, state = optax.with_extra_args_support(self.optimizer).update(
            gradient, state, free, value=loss, grad=gradient, value_fn=loss_at
        )
        return self.fields.inside(optax.apply_updates(free, updates)), jax.tree.leaves(state)


@functools.cache
def _estimate_for(backend: Backend) -> Callable[..., Slope]:
    return eqx.filter_jit(Objective.estimate, compiler_options=backend.compiler_options)  # type: ignore[call-overload]


@functools.partial(jax.jit, static_argnums=2)
def _keys(key: Array, step: int, count: int) -> list[Array]:
    return list(jax.random.split(jax.random.fold_in(key, step), count))


def _check_finite(policy: Policy, step: int, values: Values, loss: Any, gradient: Values) -> None:
    broken = [f"gradient in {name}" for name, slope in gradient.items() if not np.isfinite(slope).all()]
    if broken or not np.isfinite(loss):
        what = broken[0] if np.isfinite(loss) else "loss, or a score,"
        at = ", ".join(f"{name} = {value:g}" for name, value in values.items() if not value.ndim)
        raise ValueError(f"the {what} of {type(policy).__name__} is not finite at step {step + 1} ({at})")
