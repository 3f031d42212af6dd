"""The optimiser's steps."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxbandits.policies import Policy
from jaxbandits.runtime.workers import Workers
from jaxbandits.tuning.constraints import Constraint, Multipliers, slope_of, violation
from jaxbandits.tuning.family import Family, Recent
from jaxbandits.tuning.fields import Fields, Values
from jaxbandits.tuning.objective import Objective
from jaxbandits.tuning.tasks import Tasks, key_of
from jaxbandits.tuning.widths import narrowed

_REMEMBERED = 0.04  # the share of the steps over which a problem's recent loss is averaged


class Position(NamedTuple):
    """All that a descent needs to go on. It holds only arrays and JSON values, so it can be saved."""

    free: Values
    optimizer_state: list[Any]
    losses: Any  # [steps so far]
    visited: dict[str, Any]  # [steps so far, ...]
    estimator: str
    recent: Sequence[Any]  # a `Recent` of `Measured.values`, the loss less the problem's baseline
    noise: Sequence[Any]  # a `Recent` of the length of the loss's gradient
    multipliers: Sequence[Any]  # a `Multipliers`
    widths: Any  # [numbers], the share of the smoothing that each gets


@dataclasses.dataclass(frozen=True)
class Descent:
    """Each step follows the gradient of a family's loss on a sample of its problems."""

    optimizer: optax.GradientTransformation
    fields: Fields
    policy: Policy
    family: Family
    tasks: Tasks
    steps: int
    seed: int
    constraints: Sequence[Constraint]
    margin: float  # to keep from a bound, in standard deviations of an episode

    def start(self) -> Position:
        free, count = self.fields.inside(self.fields.free(self.policy)), len(self.family.problems)
        return Position(
            free,
            jax.tree.leaves(self.optimizer.init(free)),
            np.zeros(0, np.float32),
            {name: np.zeros((0, *value.shape), np.float32) for name, value in free.items()},
            "",
            Recent(np.zeros((count, 1 + 3 * len(self.constraints))), np.zeros(count)),
            Recent(np.zeros((count, 1)), np.zeros(count)),
            Multipliers.start(len(self.constraints)),
            np.ones(len(ravel_pytree(free)[0]), np.float32),
        )

    def go_on(self, position: Position, baselines: np.ndarray) -> Iterator[Position]:
        """The position after each further step. `baselines` are taken off the problems' losses."""
        searches = _searches_lines(self.optimizer, position.free)
        if searches and self.constraints:
            raise ValueError("an optimizer with a line search cannot keep constraints; use another")
        # A position holds views of rows that never change again.
        losses, visited = jax.tree.map(
            lambda rows: np.resize(rows, (self.steps, *rows.shape[1:])), (position.losses, position.visited)
        )
        with Workers(lambda _: None) as pool:
            for step in range(len(position.losses), self.steps):
                position, losses[step], values = self._step(pool, position, step, baselines, searches)
                for name, value in values.items():
                    visited[name][step] = value
                so_far = {name: rows[: step + 1] for name, rows in visited.items()}
                yield position._replace(losses=losses[: step + 1], visited=so_far)

    def _step(
        self, pool: Workers, at: Position, step: int, baselines: np.ndarray, searches: bool
    ) -> tuple[Position, float, Values]:
        """The next position, and the family's loss and the fields at this one."""
        recent, noise, memory = Recent(*at.recent), Recent(*at.noise), 1 - 1 / (1 + _REMEMBERED * self.steps)
        weights, uniform = self._weights(recent), np.random.default_rng([self.seed, step]).random()
        drawn, expected = self.family.draw(weights, noise.means[:, 0], uniform)
        point, values = jax.device_get(_read(self.fields, at.free))
        measured = self.tasks.measure(pool, drawn, point, at.widths, step)
        slopes, found, probes = measured.slopes, measured.values, measured.probes
        _check_finite(self.policy, step, values, found, slopes)

        # Each problem's share in each figure. Constraints ignore the emphasis.
        shares = np.repeat(self.family.shares[:, None], recent.sums.shape[1], axis=1)
        shares[:, 0] = weights
        counted = shares[drawn] / expected[:, None]
        loss = np.asarray(counted[:, 0] @ found[:, 0], np.float32)
        found[:, 0] -= baselines[drawn]
        # Taken from the recent means, the figures do not jump with the problems that were drawn.
        means = (shares * recent.means).sum(axis=0) + (counted * (found - recent.means[drawn])).sum(axis=0)
        gradients = np.einsum("pl,pln->ln", counted[:, : slopes.shape[1]], slopes)
        gradient, multipliers = self._steered(gradients, means, Multipliers(*at.multipliers))

        line = self._line(drawn, counted[:, 0], step) if searches else None
        free, leaves = _update(
            self.optimizer, self.fields, at.free, at.optimizer_state, loss, gradient.astype(np.float32), line
        )
        after = at._replace(
            free=free,
            optimizer_state=leaves,
            estimator=measured.estimator,
            recent=recent.after(drawn, found, memory),
            noise=noise.after(drawn, np.linalg.norm(slopes[:, :1], axis=-1), memory),
            multipliers=multipliers,
            widths=narrowed(at.widths, probes, noise.means[drawn, 0], self.steps) if probes else at.widths,
        )
        return after, means[0], values

    def _weights(self, recent: Recent) -> np.ndarray:
        """The worst problems are unknown until all have been played, so those yet to be played come first."""
        unplayed = recent.counts == 0
        if self.family.emphasis is not None and unplayed.any():
            return unplayed / unplayed.sum()
        return self.family.weights(recent.means[:, 0])

    def _steered(
        self, gradients: np.ndarray, means: np.ndarray, multipliers: Multipliers
    ) -> tuple[np.ndarray, Multipliers]:
        if not self.constraints:
            return gradients[0], multipliers
        _, losses, variances = means[1:].reshape(3, -1)
        violations = np.array(list(map(violation, self.constraints, losses)))
        signs = np.array([1, *map(slope_of, self.constraints)])
        margins = self.margin * np.sqrt(np.maximum(variances, 0))
        return multipliers.steer(signs[:, None] * gradients, violations + margins)

    def _line(self, drawn: np.ndarray, weights: np.ndarray, step: int) -> "_Line":
        places = np.arange(len(drawn) * self.tasks.each, dtype=np.uint32).reshape(len(drawn), -1)
        objectives = [self.tasks.objectives[problem] for problem in drawn]
        return _Line(self.policy, objectives, np.float32(weights), self.tasks.key, np.uint32(step), places)


class _Line(NamedTuple):
    """A step's loss as a function, for an optimiser that searches along a line."""

    policy: Policy
    objectives: list[Objective]
    weights: Any
    key: Array
    step: Any
    places: Any  # [objectives, tasks]

    def loss(self, fields: Fields, free: Values) -> Array:
        policy = fields.put(self.policy, fields.inside(free))

        def mean(objective: Objective, places: Array) -> Array:
            alone = eqx.tree_at(lambda each: each.loss, objective, objective.loss.each[0])  # type: ignore[attr-defined]
            return lax.map(lambda place: alone(policy, key_of(self.key, self.step, place)), places).mean()

        return (self.weights * jnp.stack(list(map(mean, self.objectives, self.places)))).sum()


def _searches_lines(optimizer: optax.GradientTransformation, free: Values) -> bool:
    """Whether it calls the loss's function."""
    calls = []

    def loss(free: Values) -> Array:
        calls.append(free)
        return ravel_pytree(free)[0].sum()

    update = optax.with_extra_args_support(optimizer).update
    value = jnp.float32(0)
    jax.eval_shape(lambda x: update(x, optimizer.init(x), x, value=value, grad=x, value_fn=loss), free)
    return bool(calls)


@functools.partial(jax.jit, static_argnums=0)
def _read(fields: Fields, free: Values) -> tuple[Array, Values]:
    return ravel_pytree(free)[0], fields.values(free)


@eqx.filter_jit
def _update(
    optimizer: optax.GradientTransformation,
    fields: Fields,
    free: Values,
    leaves: list[Any],
    loss: Any,
    flat_gradient: Any,
    line: _Line | None,
) -> tuple[Values, list[Any]]:
    gradient = ravel_pytree(free)[1](flat_gradient)
    state = jax.tree.unflatten(jax.tree.structure(optimizer.init(free)), leaves)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient,
        state,
        free,
        value=loss,
        grad=gradient,
        value_fn=line and functools.partial(line.loss, fields),
    )
    return fields.inside(optax.apply_updates(free, updates)), jax.tree.leaves(state)


def _check_finite(policy: Policy, step: int, values: Values, found: np.ndarray, slopes: np.ndarray) -> None:
    names = [name for name, value in values.items() for _ in range(value.size)]
    broken = [f"gradient in {names[i]}" for i in np.flatnonzero(~np.isfinite(slopes).all(axis=(0, 1)))]
    if broken or not np.isfinite(found).all():
        what = broken[0] if np.isfinite(found).all() else "loss, or a score,"
        at = ", ".join(f"{name} = {value:g}" for name, value in values.items() if not value.ndim)
        raise ValueError(f"the {what} of {type(policy).__name__} is not finite at step {step + 1} ({at})")
