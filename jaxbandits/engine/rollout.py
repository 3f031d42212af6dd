"""The pure core: whole episodes as one JAX function."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.engine.blocks import block_width, state_bytes
from jaxbandits.engine.episodes import Episodes, policy_failure, summarize
from jaxbandits.engine.kernel import Block, Finals, Kernel, Pull
from jaxbandits.engine.setup import Packed, pack
from jaxbandits.envs import Environment
from jaxbandits.numerics.blocks import map_blocks
from jaxbandits.policies import BasePolicy
from jaxbandits.runtime.machine import check_memory


def rollout(
    env: Environment,
    policy: BasePolicy,
    key: Array,
    *,
    horizon: int,
    repetitions: int,
    trajectory: bool = False,
) -> Episodes:
    """Play `repetitions` episodes of `horizon` rounds. `jit`, `vmap` and `grad` go through it.

    With `key = jax.random.key(seed)` these are the episodes of `simulate(seed=seed)`. Every episode
    runs to the horizon, so `simulate` is quicker. `trajectory=True` also keeps every round.

    Choices, rewards and ruin are step functions, so `grad` sees no effect through them.
    """
    repetitions = check_count("repetitions", repetitions)
    packed = pack(env, policy, key, horizon)
    horizon = int(horizon)
    check_memory(
        repetitions * (3 * state_bytes(packed) + 24 * horizon * trajectory),
        f"a rollout with repetitions = {repetitions}, horizon = {horizon} and {env.num_arms} arms",
    )
    episodes = run_blocks(packed, horizon, repetitions, block_width(packed, repetitions), trajectory)
    if not is_traced(episodes.failed) and (failed := np.asarray(episodes.failed)).any():
        raise policy_failure(policy, np.asarray(episodes.pulls)[failed.argmax()])
    return episodes


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def run_blocks(packed: Packed, horizon: int, repetitions: int, width: int, trajectory: bool) -> Episodes:
    kernel = Kernel(packed.unpack())

    def play(carry: tuple[Block, Array], _: None) -> tuple[tuple[Block, Array], Pull | None]:
        block, round_ = carry
        block, pull = kernel.play_round(block, round_)
        return (block, round_ + 1), pull if trajectory else None

    def run_block(repetition: Array) -> tuple[Finals, Pull | None]:
        block = kernel.start(repetition, jnp.uint32(repetitions))
        (block, _), pulls = lax.scan(play, (block, jnp.int32(0)), length=horizon)
        return kernel.finals(block), pulls

    padded = jnp.arange(repetitions + -repetitions % width, dtype=jnp.uint32)
    finals, pulls = jax.tree.map(lambda x: x[..., :repetitions], map_blocks(run_block, padded, width))
    return summarize(finals, horizon)._replace(trajectory=jax.tree.map(jnp.transpose, pulls))
