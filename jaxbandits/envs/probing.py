"""What an environment does not declare, found by tracing it or by pulling its arms."""

import operator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.guards import array_from, first_state, form, method_name, next_state
from jaxbandits.core.tracing import depends_on
from jaxbandits.envs.base import Environment
from jaxbandits.numerics import Random

_PAIRS = 4096


def _random(episode: Any) -> Random:
    return Random((jnp.uint32(0), jnp.uint32(0)), jnp.asarray(episode, jnp.uint32), jnp.int32(0))


def _first_state(env: Environment, episode: Any = 0) -> Any:
    return first_state(env.init(_random(episode).child("problem")))


def pay(env: Environment, state: Any, arm: Array, random: Random) -> tuple[Any, Array]:
    """`env.step`, checked. It gets its own containers, since it may change them in place."""
    method, stepped = method_name(env, "step"), env.step(jax.tree.map(lambda leaf: leaf, state), arm, random)
    if not isinstance(stepped, tuple | list) or len(stepped) != 2 or jnp.ndim(stepped[1]):
        raise ValueError(f"{method} must return the state and one reward, got {form(stepped)}")
    return next_state(method, stepped[0], state), array_from(method, stepped[1])


def has_means(env: Environment) -> bool:
    """Whether regret has anything to be measured against."""
    return env.means is not None or jax.eval_shape(lambda: env.episode_means(_first_state(env))) is not None


def outcome_names(env: Environment) -> list[str]:
    return list(jax.eval_shape(lambda: env.prepare().outcomes(_first_state(env.prepare()))))


def moving_parts(env: Environment) -> Any:
    """For each array of the state, whether a step replaces it."""
    found = []

    def probe(arm: Array) -> None:
        state = _first_state(env)
        moved = map(
            operator.is_not, jax.tree.leaves(pay(env, state, arm, _random(0))[0]), jax.tree.leaves(state)
        )
        found.append(jax.tree.unflatten(jax.tree.structure(state), moved))

    jax.eval_shape(probe, np.int32(0))
    return found[0]


def means_move(env: Environment) -> bool:
    """Whether the arms' means read a part of the state that a step replaces."""
    if type(env).episode_means is Environment.episode_means:
        return False
    moving = moving_parts(env)

    def means(moved: Any) -> Any:
        return env.episode_means(eqx.combine(moved, eqx.filter(_first_state(env), moving, inverse=True)))

    return depends_on(means, eqx.filter(jax.eval_shape(lambda: _first_state(env)), moving))


def noise_of(env: Environment) -> Array:
    """The scale of the noise in unbounded rewards, above 0.

    Unless it is declared, it is measured on pairs of first pulls, with fixed random numbers. It is then
    rounded to ten steps a decade, so that a standard deviation of 1 counts as 1 exactly.
    """
    if env.noise is not None:
        return jnp.where(env.noise > 0, env.noise, 1).astype(jnp.float32)

    def two_pulls(episode: Array) -> Array:
        state, arm = _first_state(env, episode), episode % env.num_arms
        pulls = [pay(env, state, arm, _random(episode).child(i)) for i in (0, 1)]
        return jnp.asarray([reward for _, reward in pulls], jnp.float32)

    first, second = jax.vmap(two_pulls, out_axes=1)(jnp.arange(_PAIRS, dtype=jnp.int32))
    largest = jnp.abs(first - second).max()  # squares could leave float32's range
    noise = largest * jnp.sqrt((((first - second) / largest) ** 2).mean() / 2)
    noise = jax.lax.stop_gradient(jnp.where(largest > 0, noise, jnp.ptp(first)))
    return jnp.where(jnp.isfinite(noise) & (noise > 0), 10 ** (jnp.rint(10 * jnp.log10(noise)) / 10), 1)
