"""A check of a user's own policy, environment or risk measure against what the library assumes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.fields import Parameterized
from jaxbandits.core.modules import given
from jaxbandits.core.tracing import fingerprint, holds_users_code
from jaxbandits.engine.packing import one_round, pack
from jaxbandits.engine.rollout import rollout
from jaxbandits.engine.rules import Rules
from jaxbandits.engine.setup import Packed
from jaxbandits.envs import Environment, Gambler
from jaxbandits.envs.probing import pay
from jaxbandits.policies import Policy, Uniform
from jaxbandits.risk import RiskMeasure
from jaxbandits.risk.checking import check_measure
from jaxbandits.storage.tables import Table

_TRACES = 8  # a hidden coin gives the same program this often in a row once in 128 times
_DRAWS = 2000
_REPETITIONS = 16
_METHODS = frozenset(
    "init select update score index exploration summarize init_extra update_extra init_memory update_memory "  # noqa: SIM905
    "step episode_means observe outcomes".split()
)


def check(*subjects: Environment | Policy | RiskMeasure, horizon: int = 200) -> Table:
    """Check a class of your own. A fault raises ValueError, which names the method.

    Args:
        *subjects: a policy, an environment, one of each, or a risk measure. A policy alone meets three
            `Gambler` arms, and an environment alone meets `Uniform`.
        horizon: rounds in the episodes that are tried.

    Returns:
        A table of what held.
    """
    if len(subjects) == 1 and isinstance(subjects[0], RiskMeasure):
        return check_measure(subjects[0])
    envs = [subject for subject in subjects if isinstance(subject, Environment)]
    policies = [subject for subject in subjects if isinstance(subject, Policy)]
    if not subjects or max(len(envs), len(policies)) > 1 or len(envs) + len(policies) < len(subjects):
        raise TypeError(
            f"check takes an instance of a policy, an environment, each, or a risk measure; got {subjects!r}"
        )
    env = envs[0] if envs else Gambler([0.4, 0.5, 0.7], budget=20)  # type: ignore[arg-type]
    policy, key = policies[0] if policies else Uniform(), jax.random.key(0)

    jax.eval_shape(one_round, pack(_watched(env), _watched(policy), key, horizon))
    _check_rewards(pack(env, Uniform(), key, horizon), int(horizon))
    _check_episodes(env, policy, horizon)
    found = {
        "shapes": "each method returns the right shape, and states keep their form",
        "purity": f"each method traces to the same program {_TRACES} times",
        "rewards": "finite, and in keeping with the declared range, support and means, early and late",
        "valid arms": f"in {_REPETITIONS} episodes of {horizon} rounds",
        "jit and vmap": "over episodes and keys",
    }
    notes = [f"{type(policy).__name__} on {type(env).__name__} passed."]
    return Table([{"check": name, "held": text} for name, text in found.items()], notes=notes)


class _MethodError(ValueError):
    """It names its method already."""


def _watched(module: Any) -> Any:
    """A copy of which each method that the user wrote checks itself, when the engine first calls it."""
    if not isinstance(module, Parameterized) or not holds_users_code(module):
        return module
    cls = type(module)
    own = {name: getattr(cls, name, None) for name in _METHODS}
    methods = {
        name: _checking(f"{cls.__name__}.{name}", method)
        for name, method in own.items()
        if inspect.isfunction(method) and not method.__module__.startswith("jaxbandits.")
    }
    watched: Any = object.__new__(type(cls.__name__, (cls,), methods))
    vars(watched).update(vars(module) | {name: _watched(value) for name, value in given(module).items()})
    return watched


def _checking(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    unchecked = [True]

    @functools.wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        def run() -> Any:
            # Containers are copied, as in the engine, so a method may change those that it is given.
            return method(*jax.tree.map(lambda leaf: leaf, arguments), **keywords)

        try:
            if unchecked and unchecked.pop() and len({fingerprint(run) for _ in range(_TRACES)}) > 1:
                raise _MethodError(
                    f"{name} is not pure: equal calls differ, and jit would freeze one of them. Draw numbers "
                    "from the Random that it is given, and keep what changes in its state"
                )
            return method(*arguments, **keywords)
        except _MethodError:
            raise
        except jax.errors.JAXTypeError as error:
            raise _MethodError(
                f"{name} does not work under jit: it needs the value of an array. Use jnp.where in place of "
                f"if, and jax.numpy in place of numpy and math. JAX says: {str(error).splitlines()[0]}"
            ) from error
        except Exception as error:
            raise _MethodError(f"{name} failed with {type(error).__name__}: {error}") from error

    return checked


def _check_rewards(packed: Packed, horizon: int) -> None:
    """Pull each arm of many episodes, at the start and after random pulls, and see the raw rewards."""
    env = packed.unpack().env
    name = type(env).__name__

    def pulls(number: Array, rounds: Array) -> tuple[Array, Array | None]:
        rules = Rules(packed.unpack())
        state = jax.lax.fori_loop(0, rounds, lambda t, state: rules.play(state, t)[0], rules.start(number))
        random, arms = rules.player.random(number, rounds), jnp.arange(env.num_arms, dtype=jnp.int32)
        return jax.vmap(lambda arm: pay(env, state.env, arm, random)[1])(arms), rules.means(state.env)

    for rounds, when in ((0, "first pulls of it"), (horizon - 1, f"pulls of it in round {horizon}")):
        rewards, means = jax.jit(jax.vmap(pulls, (0, None)))(
            np.arange(_DRAWS, dtype=np.uint32), np.int32(rounds)
        )
        _check_declared(env, np.asarray(rewards, np.float32))
        if means is None:
            continue
        errors = np.asarray(rewards, float) - np.asarray(means, float)
        spread = np.ptp(np.asarray(env.reward_range or errors, float))
        # Six standard errors, room for outcomes too rare to have been seen, and rounding.
        allowed = 6 * errors.std(axis=0) / _DRAWS**0.5 + 20 * spread / _DRAWS + 1e-5 * np.abs(means).max()
        for arm in np.flatnonzero(~(np.abs(errors.mean(axis=0)) <= allowed))[:1]:
            raise ValueError(
                f"{name} gives arm {env.arm_names[arm] if env.arm_names else arm} a mean of "
                f"{np.mean(means[:, arm]):.4g}, and {_DRAWS} {when} paid {np.mean(rewards[:, arm]):.4g} on "
                "average" + "; where means move, give them by episode_means(state)" * (rounds > 0)
            )


def _check_declared(env: Environment, rewards: np.ndarray) -> None:
    faults = {"is not finite": ~np.isfinite(rewards)}
    if env.reward_range is not None:
        low, high = np.asarray(env.reward_range, np.float32)
        faults[f"is outside its reward_range, {low:g} to {high:g}"] = (rewards < low) | (rewards > high)
    if env.support is not None:
        faults["is not in its support"] = ~np.isin(rewards, np.asarray(env.support, np.float32))
    for fault, where in faults.items():
        if where.any():
            raise ValueError(f"{type(env).__name__}.step paid {rewards[where][0]:g}, which {fault}")


def _check_episodes(env: Environment, policy: Policy, horizon: int) -> None:
    play = functools.partial(rollout, env, policy, horizon=horizon, repetitions=_REPETITIONS)
    try:
        jax.eval_shape(jax.vmap(play), jax.random.split(jax.random.key(0), 2))
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            f"{type(policy).__name__}.prepare or a validate method does not work under jit: it needs the "
            f"value of an array. JAX says: {str(error).splitlines()[0]}"
        ) from error
    play(jax.random.key(0))
