"""Whole episodes as one JAX function."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.engine.episodes import Episodes, raise_failure
from jaxbandits.engine.kernel import Kernel, Round, run_loop
from jaxbandits.engine.packing import block_width, facts_of, pack
from jaxbandits.engine.rules import Pull, Rules, State
from jaxbandits.engine.setup import Packed
from jaxbandits.envs import Environment
from jaxbandits.numerics.blocks import map_blocks
from jaxbandits.numerics.lanes import OverLanes
from jaxbandits.policies import FixedArm, Policy
from jaxbandits.policies.fixed import RankedArm
from jaxbandits.runtime.machine import check_memory

_REGROUP_AT = np.array([0.005, 0.015, 0.04, 0.1, 0.25, 0.5], np.float32)  # shares of the horizon

TalliedRound = Callable[[Rules, State, Array], tuple[State, Pull, Any]]  # `Rules.play`, with numbers to sum


def rollout(
    env: Environment,
    policy: Policy,
    key: Array,
    *,
    horizon: int,
    repetitions: int,
    trajectory: bool = False,
    reward_sums: bool = False,
) -> Episodes:
    """Play episodes as a pure function, for `jit` and `vmap`. `simulate` is quicker under ruin.

    Choices and ruin are step functions, so a derivative through them is an error: `Objective` estimates
    those. With a fixed arm and no budget, regret and continuous rewards have derivatives in the environment.

    Args:
        env, policy: the problem, and how to play it. Their numbers may be traced.
        key: a JAX key. With `jax.random.key(seed)` these are the episodes of `simulate(seed=seed)`.
        horizon: rounds in an episode.
        repetitions: episodes, R.
        trajectory: also keep every round's arm, reward and budget, each [R, horizon].
        reward_sums: also keep what each arm paid, [R, K].

    Returns:
        `Episodes`, of JAX arrays with a first axis of R.
    """
    repetitions = check_count("repetitions", repetitions)
    smooth = isinstance(policy, FixedArm | RankedArm) and getattr(env, "initial_budget", None) is None
    if is_traced(env, policy):
        env, policy = (env, _underivable(policy)) if smooth else _underivable((env, policy))
    packed, horizon = pack(env, policy, key, horizon, reward_sums), int(horizon)
    check_memory(
        repetitions * (3 * facts_of(packed).state_bytes + 24 * horizon * trajectory),
        f"a rollout with repetitions = {repetitions}, horizon = {horizon} and {env.num_arms} arms",
    )
    episodes, status = _to_horizon(
        packed, horizon, repetitions, block_width(packed, repetitions), trajectory, smooth
    )
    if not is_traced(status):
        raise_failure(env, policy, status, episodes.pulls)
    if smooth and is_traced(env) and env.support is not None:
        # Finitely many rewards jump with their probabilities, so a derivative of 0 would be wrong.
        return episodes._replace(
            final_budget=_with_unknown_slope(episodes.final_budget.astype(jnp.float32), env)
        )
    return episodes


def _underivable(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: _refuse_derivative(leaf) if is_traced(leaf) else leaf, tree)


@jax.custom_jvp
def _refuse_derivative(array: Array) -> Array:
    return array


@_refuse_derivative.defjvp
def _refusal(primals: Any, tangents: Any) -> Any:
    raise ValueError(
        "choices and ruin are step functions, so autodiff through rollout would miss their gradient; "
        "jb.Objective estimates gradients in a policy's fields"
    )


@eqx.filter_custom_jvp
def _with_unknown_slope(values: Array, env: Environment) -> Array:
    return values


@_with_unknown_slope.def_jvp
def _unknown_slope(primals: Any, tangents: Any) -> tuple[Array, Array]:
    change = sum(leaf.sum() for leaf in jax.tree.leaves(tangents[1]))
    return primals[0], jnp.full_like(primals[0], jnp.nan) * jnp.asarray(change, jnp.float32)


def _numbers(repetitions: int, width: int) -> Array:
    return jnp.arange(repetitions + -repetitions % width, dtype=jnp.uint32)


def _repeat(kernel: Kernel, play: Round, carry: Any, first: Array, stop: Any) -> Any:
    """`Kernel.repeat`, where no derivative is needed."""

    def loop(one_kernel: bool, carry: Any) -> Any:
        return Kernel(kernel.rules, kernel.width, one_kernel).repeat(play, carry, first, stop)

    return run_loop(kernel.backend, loop, carry)


def _public(tree: Any, repetitions: int) -> Any:
    return jax.tree.map(lambda array: jnp.moveaxis(array[..., :repetitions], -1, 0), tree)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5))
def _to_horizon(
    packed: Packed, horizon: int, repetitions: int, width: int, trajectory: bool, smooth: bool
) -> Any:
    rules = Rules(packed.unpack())
    kernel = Kernel(rules, width)

    def play(state: State, round_: Array) -> tuple[State, Pull | None]:
        state, pull = rules.play(state, round_)
        return state, pull if trajectory else None

    def play_block(numbers: Array) -> Any:
        state = kernel.form()(lambda number: rules.start(number, number < repetitions), numbers)
        if trajectory or smooth or kernel.backend.is_wide:
            state, pulls = kernel.scan(play, state, horizon)
        else:
            state, pulls = _repeat(kernel, play, state, jnp.int32(0), horizon), None
        episodes, status = kernel.read(lambda state: rules.results(state, jnp.int32(horizon)), state)
        return episodes._replace(trajectory=pulls), status

    return _public(map_blocks(play_block, _numbers(repetitions, width), width), repetitions)


def _plain_round(rules: Rules, state: State, round_: Array) -> tuple[State, Pull, Any]:
    return *rules.play(state, round_), ()


def play_until_ruin(
    packed: Packed, repetitions: int, play_round: TalliedRound = _plain_round, *, luck_by_pull: bool = False
) -> tuple[Episodes, Any]:
    """The episodes of `rollout`, and the sum of `play_round`'s numbers over each one's pulls.

    The horizon may be traced, and ruined episodes are set aside. `play_round` gives it forward derivatives.
    """
    rules, width = Rules(packed.unpack(), luck_by_pull=luck_by_pull), block_width(packed, repetitions)
    kernel, horizon, numbers = Kernel(rules, width), rules.setup.horizon, _numbers(repetitions, width)
    regroups, everyone = rules.has_ruin and len(numbers) > width, OverLanes(len(numbers))
    form, tallied = kernel.form(), play_round is not _plain_round

    def play(carry: tuple[State, Any], round_: Array) -> tuple[tuple[State, Any], None]:
        after, pull, new = play_round(rules, carry[0], round_)
        return (
            after,
            jax.tree.map(lambda old, new: old + jnp.where(pull.arm >= 0, new, 0), carry[1], new),
        ), None

    def play_between(carry: tuple[State, Any], rounds: Array) -> tuple[tuple[State, Any], None]:
        def play_block(carry: tuple[State, Any]) -> tuple[State, Any]:
            stop: Any = (
                rounds[1]
                if kernel.backend.is_wide
                else jnp.where(rules.is_live(carry[0].stop).any(), *rounds[::-1])
            )
            repeat = Kernel.repeat if tallied else _repeat
            return form.join(repeat(kernel, play, form.split(carry), rounds[0], stop))

        carry = map_blocks(play_block, carry, width)
        return _sorted(carry, ~rules.is_live(carry[0].stop)) if regroups else carry, None

    def start(number: Array) -> tuple[State, Any]:
        state = rules.start(number, number < repetitions)
        return state, jax.tree.map(
            jnp.zeros_like, jax.eval_shape(lambda: play_round(rules, state, jnp.int32(0))[2])
        )

    inner = (horizon.astype(jnp.float32) * _REGROUP_AT[: regroups * len(_REGROUP_AT)]).astype(jnp.int32)
    edges = jnp.concatenate([0 * horizon[None], inner, horizon[None]])
    carry = lax.scan(play_between, everyone(start, numbers), jnp.stack([edges[:-1], edges[1:]], axis=1))[0]
    state, sums = _sorted(carry, carry[0].number) if regroups else carry
    return _public((everyone(lambda state: rules.results(state, horizon)[0], state), sums), repetitions)


def _sorted(tree: Any, keys: Array) -> Any:
    order = jnp.argsort(keys)
    return jax.tree.map(lambda leaf: leaf.take(order, axis=-1, mode="clip"), tree)
