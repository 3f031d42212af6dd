"""From a user's environment and policy to what the compiled programs take."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import fingerprint, holds_users_code, is_traced
from jaxbandits.engine.kernel import LANES
from jaxbandits.engine.rules import Rules
from jaxbandits.engine.setup import MAX_HORIZON, Packed, Setup, as_32_bits, check_key
from jaxbandits.envs import Environment
from jaxbandits.envs.units import units_of
from jaxbandits.policies import Policy
from jaxbandits.runtime.backend import current_backend


class Packer:
    """Packs the jobs of one run. What they share is prepared, copied to the device and traced once."""

    def __init__(self) -> None:
        self._done: dict[Hashable, tuple[Any, Any]] = {}

    def _once(self, function: Callable[[Any], Any], argument: Any, key: Hashable = None) -> Any:
        if (key := (function, key or id(argument))) not in self._done:
            self._done[key] = argument, function(argument)  # held, so that its id is not used again
        return self._done[key][1]

    def pack(
        self, env: Environment, policy: Policy, key: Array, horizon: int, reward_sums: bool = False
    ) -> Packed:
        """Check a job's inputs, and put them in the form that the programs take."""
        if not isinstance(env, Environment):
            raise TypeError(f"env must be an Environment, such as jb.envs.Gambler(...), got {env!r}")
        if not isinstance(policy, Policy):
            raise TypeError(
                f"policy must be an instance of IndexPolicy or Policy, such as UCB1(), got {policy!r}"
            )
        prepared, units = self._once(_prepare, env)
        policy.validate()
        horizon = horizon if is_traced(horizon) else check_count("horizon", horizon, high=MAX_HORIZON)
        numbers: Any = check_key(key), horizon, units
        setup = Setup(prepared, policy.prepare(env, horizon), *numbers, current_backend(), bool(reward_sums))  # type: ignore[call-arg]
        packed = Packed.of(setup, lambda leaf: self._once(as_32_bits, leaf))
        if holds_users_code((setup.env, setup.policy)):
            return packed.with_digest(self._once(_digest, packed, packed.program))
        return packed


def pack(env: Environment, policy: Policy, key: Array, horizon: int, reward_sums: bool = False) -> Packed:
    return Packer().pack(env, policy, key, horizon, reward_sums)


def _prepare(env: Environment) -> tuple[Environment, float]:
    env.validate()
    name = type(env).__name__
    check_count(f"{name}.num_arms", env.num_arms)
    if env.binary and env.reward_range is None:
        raise ValueError(f"{name} is binary, so it must declare a reward_range")
    if env.reward_range is not None and not is_traced(env.reward_range):
        ends = np.asarray(env.reward_range, float)
        if (
            ends.shape != (2,)
            or not np.isfinite(ends).all()
            or ends[0] > ends[1]
            or (env.binary and (ends % 1).any())
        ):
            kind = "whole" if env.binary else "finite"
            raise ValueError(f"{name}.reward_range must be a {kind} (least, greatest) or None, got {ends}")
    budget = env.initial_budget
    if budget is not None and not is_traced(budget) and (np.ndim(budget) or not np.asarray(budget) > 0):
        raise ValueError(f"{name}.initial_budget must be a positive number or None, got {budget}")
    return env.prepare(), units_of(env)


def one_round(packed: Packed) -> Any:
    """Every method of the environment and the policy, as an episode calls them."""
    rules, number, round_ = Rules(packed.unpack()), jnp.uint32(0), jnp.int32(0)
    after = rules.play(rules.start(number), round_)
    return after, rules.results(after[0], round_)


def _policys_part(packed: Packed, number: Array, uniform: Array) -> Any:
    rules = Rules(packed.unpack())
    state = rules.start(number)
    step = rules.step(state, state.stop)
    arm = rules.player.choose(state.policy, step, uniform)
    return state, arm, rules.player.learn(state.policy, arm, uniform, step)


def _digest(packed: Packed) -> str:
    if holds_users_code(packed.unpack().env):
        return fingerprint(one_round, packed)
    return fingerprint(_policys_part, packed, np.uint32(0), np.float32(0))


class Facts(NamedTuple):
    state_bytes: int  # of one episode
    means_move: bool
    has_means: bool


def facts_of(packed: Packed) -> Facts:
    return _facts(packed.program)


@functools.lru_cache(maxsize=256)
def _facts(program: Any) -> Facts:
    found = []

    def start(packed: Packed) -> Any:
        rules = Rules(packed.unpack())
        state = rules.start(jnp.uint32(0))
        found.extend([rules.means_move, rules.means(state.env) is not None])
        return state

    layout, shapes = program
    state = jax.eval_shape(
        start, Packed([shape and jax.ShapeDtypeStruct(*shape) for shape in shapes], layout)
    )
    return Facts(sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)), *found)


def widest_block(packed: Packed) -> int:
    backend = packed.unpack().backend
    return 2 ** int(
        math.log2(max(LANES, min(backend.widest_block, backend.block_bytes // facts_of(packed).state_bytes)))
    )


def block_width(packed: Packed, repetitions: int) -> int:
    """A width from a short ladder, so that a new number of repetitions seldom compiles anything."""
    return min(
        packed.unpack().backend.width_for(repetitions, facts_of(packed).state_bytes), widest_block(packed)
    )
