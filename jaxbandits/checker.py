"""A check of a user's own policy or environment against what the engine assumes."""

import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.engine.batching import strong_types
from jaxbandits.engine.episodes import policy_failure
from jaxbandits.engine.rollout import rollout
from jaxbandits.engine.setup import Packed, pack
from jaxbandits.envs import Environment, Gambler
from jaxbandits.numerics import Random
from jaxbandits.numerics.random import seed_words
from jaxbandits.policies import ArmStatistics, BasePolicy, IndexPolicy, Policy, Step, Terms, Uniform
from jaxbandits.policies.base import Oracle
from jaxbandits.storage.tables import Table

_TRACES = 8  # a hidden coin gives the same program this often in a row once in 128 times
_DRAWS = 2000
_REPETITIONS = 16


def check(*subjects: Environment | BasePolicy, horizon: int = 200) -> Table:
    """Check a policy, an environment or the two together. Raises ValueError, naming the method at fault.

    A policy alone meets three `Gambler` arms, and an environment alone meets `Uniform`.
    The table lists what held.
    """
    envs = [subject for subject in subjects if isinstance(subject, Environment)]
    policies = [subject for subject in subjects if isinstance(subject, IndexPolicy | Policy)]
    if not subjects or max(len(envs), len(policies)) > 1 or len(envs) + len(policies) < len(subjects):
        raise TypeError(
            f"check takes an instance of a policy, of an environment or of each, got {subjects!r}"
        )
    env = envs[0] if envs else Gambler([0.4, 0.5, 0.7], budget=20)  # type: ignore[arg-type]
    policy = policies[0] if policies else Uniform()

    _check_declarations(env)
    packed = pack(env, policy, jax.random.key(0), horizon)
    jax.eval_shape(_check_round, packed)
    _check_draws(packed)
    _check_episodes(env, policy, horizon)
    found = {
        "shapes": "each method returns the right shape, and states keep their form",
        "purity": f"each method traces to the same program {_TRACES} times",
        "rewards": "finite, and in keeping with the declared range, support and means",
        "valid arms": f"in {2 * _REPETITIONS} episodes of {horizon} rounds",
        "jit and vmap": "over episodes and keys",
    }
    notes = [f"{type(policy).__name__} on {type(env).__name__} passed."]
    return Table([{"check": name, "held": text} for name, text in found.items()], notes=notes)


def _check_declarations(env: Environment) -> None:
    name = type(env).__name__
    check_count(f"{name}.num_arms", env.num_arms)
    if env.binary and env.reward_range is None:
        raise ValueError(f"{name} is binary, so it must declare a reward_range")
    if env.reward_range is not None:
        ends = np.asarray(env.reward_range, float)
        if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] > ends[1]:
            raise ValueError(f"{name}.reward_range must be a finite (least, greatest) or None, got {ends}")
    budget = env.initial_budget
    if budget is not None and (np.ndim(budget) or not budget > 0):
        raise ValueError(f"{name}.initial_budget must be a positive number or None, got {budget}")


def _program(function: Callable[[], Any]) -> tuple[str, list[bytes]]:
    """What `function` traces to, in a form that can be compared."""
    traced = jax.make_jaxpr(lambda: function())()  # a new function each time, or JAX would reuse its trace
    constants = [x for x in traced.consts if not is_traced(x) and jnp.issubdtype(x.dtype, jnp.number)]
    return re.sub("0x[0-9a-f]+", "", str(traced)), [np.asarray(x).tobytes() for x in constants]


def _call(owner: Any, method: str, *arguments: Any, shape: Any = None, like: Any = ...) -> Any:
    """A pure method's result, which must have this `shape`, or the form of the state that it is `like`."""
    name = f"{type(owner).__name__}.{method}"

    def run() -> Any:
        # Containers are copied, as in the engine, so a method may change those that it is given.
        return getattr(owner, method)(*jax.tree.map(lambda leaf: leaf, arguments))

    try:
        first, *others = (_program(run) for _ in range(_TRACES))
        result = strong_types(run())
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            f"{name} does not work under jit: it needs the value of an array. Use jnp.where in place of "
            f"if, and jax.numpy in place of numpy and math. JAX says: {str(error).splitlines()[0]}"
        ) from error
    except Exception as error:
        raise ValueError(f"{name} failed with {type(error).__name__}: {error}") from error
    if any(other != first for other in others):
        raise ValueError(
            f"{name} is not pure: equal calls differ, and jit would freeze one of them. Draw numbers from "
            "the Random that it is given, and keep what changes in its state"
        )
    if shape is not None and result is not None and getattr(result, "shape", None) != shape:
        raise ValueError(f"{name} must return an array of shape {shape}, got {_form(result)}")
    if like is not ...:
        _check_state(name, result, like)
    return result


def _form(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", tree)


def _check_state(name: str, new: Any, old: Any) -> None:
    if jax.tree.structure(new) == jax.tree.structure(old):  # type: ignore[operator]
        pairs = list(zip(jax.tree.leaves(new), jax.tree.leaves(old), strict=True))
        if all(n.shape == o.shape and jnp.promote_types(n.dtype, o.dtype) == o.dtype for n, o in pairs):
            return
    raise ValueError(
        f"{name} turns a state of {_form(old)} into {_form(new)}. A state keeps the shapes and types that "
        "it starts with, so start a float at 0.0 and not at 0"
    )


def _check_round(packed: Packed) -> None:
    """Trace one round of one episode, a method at a time."""
    setup, zero = packed.unpack(), jnp.int32(0)
    env, policy, name = setup.env, setup.policy, type(setup.env).__name__
    random = Random(tuple(seed_words(setup.key)), jnp.uint32(0), zero)  # type: ignore[arg-type]
    state = _call(env, "init", random)
    stepped = _call(env, "step", state, zero, random)
    if not isinstance(stepped, tuple) or len(stepped) != 2 or getattr(stepped[1], "shape", None) != ():
        raise ValueError(f"{name}.step must return the state and one reward, got {_form(stepped)}")
    _check_state(f"{name}.step", stepped[0], state)
    means = _call(env, "episode_means", state, shape=(env.num_arms,))
    outcomes = _call(env, "outcomes", state)
    if not isinstance(outcomes, dict) or not all(isinstance(x, Array) for x in outcomes.values()):
        raise ValueError(f"{name}.outcomes must return a dictionary of numbers, got {_form(outcomes)}")

    number, observation = jnp.float32(0), _call(env, "observe", state)
    step = Step(zero, number, env.num_arms, number, random, observation, terms=Terms.of(env))
    if isinstance(policy, IndexPolicy):
        _check_index_policy(policy, step)
    elif isinstance(policy, Oracle):
        if means is not None:  # else the engine refuses it
            _call(policy, "choose", means, shape=())
    else:
        memory = _call(policy, "init", step)
        _call(policy, "select", memory, step, shape=())
        _call(policy, "update", memory, zero, number, step, like=memory)


def _check_index_policy(policy: IndexPolicy, step: Step) -> None:
    number = step.budget
    arm = ArmStatistics(number, number, number, step.round, _call(policy, "init_extra"))
    arms = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (step.num_arms, *leaf.shape)), arm)
    step = step._replace(memory=_call(policy, "init_memory"))
    step = step._replace(summary=_call(policy, "summarize", arms, step))
    _call(policy, "score", arm, step, shape=())
    _call(policy, "exploration", step, shape=())
    _call(policy, "update_extra", arm, number, step, like=arm.extra)
    _call(policy, "update_memory", arm, number, step, like=step.memory)


def _check_draws(packed: Packed) -> None:
    """Pull each arm at the start of many episodes, and see the rewards before the engine converts them."""
    setup = packed.unpack()
    env, name = setup.env, type(setup.env).__name__

    def pull(repetition: Array, arm: Array) -> tuple[Array, Array | None]:
        random = Random(tuple(seed_words(setup.key)), repetition, jnp.int32(0))  # type: ignore[arg-type]
        state = strong_types(env.init(random.child("problem")))
        means = env.episode_means(state)
        return env.step(state, arm, random)[1], None if means is None else jnp.asarray(means)[arm]

    pulls = jax.jit(jax.vmap(jax.vmap(pull, (None, 0)), (0, None)))
    rewards, means = pulls(np.arange(_DRAWS, dtype=np.uint32), np.arange(env.num_arms, dtype=np.int32))
    _check_rewards(env, np.asarray(rewards))
    if means is None:
        return
    errors = np.asarray(rewards, float) - np.asarray(means, float)
    spread = np.ptp(np.asarray(env.reward_range or errors, float))
    # Six standard errors, room for outcomes too rare to have been seen, and rounding.
    allowed = 6 * errors.std(axis=0) / _DRAWS**0.5 + 20 * spread / _DRAWS + 1e-5 * np.abs(means).max()
    for arm in np.flatnonzero(~(np.abs(errors.mean(axis=0)) <= allowed))[:1]:
        raise ValueError(
            f"{name} gives arm {arm} a mean of {np.mean(means[:, arm]):.4g}, "
            f"and {_DRAWS} first pulls of it paid {np.mean(rewards[:, arm]):.4g} on average"
        )


def _check_rewards(env: Environment, rewards: np.ndarray) -> None:
    rewards = rewards.astype(np.float32)
    faults = {"is not finite": ~np.isfinite(rewards)}
    if env.reward_range is not None:
        low, high = np.asarray(env.reward_range, np.float32)
        faults[f"is outside its reward_range, {low:g} to {high:g}"] = (rewards < low) | (rewards > high)
    if env.support is not None:
        faults["is not in its support"] = ~np.isin(rewards, np.asarray(env.support, np.float32))
    if env.binary:
        faults["is not a whole number, as a binary reward must be"] = rewards != np.rint(rewards)
    for fault, where in faults.items():
        if where.any():
            raise ValueError(f"{type(env).__name__}.step paid {rewards[where][0]:g}, which {fault}")


def _check_episodes(env: Environment, policy: BasePolicy, horizon: int) -> None:
    def play(key: Array) -> Any:
        return rollout(env, policy, key, horizon=horizon, repetitions=_REPETITIONS, trajectory=True)

    try:
        episodes = jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0), 2))
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            f"{type(policy).__name__}.prepare or a validate method does not work under jit: it needs the "
            f"value of an array. JAX says: {str(error).splitlines()[0]}"
        ) from error
    arms, rewards, _ = map(np.asarray, episodes.trajectory)
    _check_rewards(env, rewards[arms >= 0])
    if (failed := np.asarray(episodes.failed)).any():
        raise policy_failure(policy, np.asarray(episodes.pulls)[failed][0])
