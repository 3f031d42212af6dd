"""Estimates of a loss's gradient. Autodiff through a simulation sees neither choices nor ruin."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxbandits.engine.kernel import Block, Kernel, Pull
from jaxbandits.engine.players import IndexPlayer, Proposal
from jaxbandits.engine.setup import Packed
from jaxbandits.engine.stages import play_in_stages
from jaxbandits.runtime.backend import current_backend
from jaxbandits.tuning.fields import Values, count, shrinkage
from jaxbandits.tuning.losses import Loss

_MOST_FORWARD = 12  # numbers whose derivatives are carried forward; more are taken in reverse, round by round
_EPISODES_A_DIRECTION = 512


class Run(NamedTuple):
    """A simulation as a function of the coordinates being tuned."""

    pack: Callable[[Values, Array], Packed]
    key: Array
    repetitions: int
    loss: Loss

    def kernel(self, free: Values) -> Kernel:
        return Kernel(self.pack(free, self.key).unpack())


def by_smoothing(run: Run, free: Values, width: Array) -> tuple[Array, Values]:
    """The gradient of the loss averaged over a ball, from pairs of opposite points on its surface.

    Both points of a pair play the same episodes. The value is the mean loss over all the points.
    """
    centre, unravel = ravel_pytree(free)
    directions = -(-run.repetitions // _EPISODES_A_DIRECTION)
    episodes = -(-run.repetitions // directions)
    keys = jax.random.split(run.key, directions + 1)
    unit = jax.random.normal(keys[0], (directions, len(centre)), jnp.float32)
    unit /= jnp.linalg.norm(unit, axis=1, keepdims=True)
    radius = width * shrinkage(free) * len(centre) ** 0.5

    def loss_at(point: tuple[Array, Array]) -> Array:
        packed = run.pack(unravel(centre + radius * point[0]), point[1])
        return run.loss.parts(play_in_stages(packed, episodes, luck_by_pull=True)[0]).mean()

    points = jnp.concatenate([unit, -unit]), jnp.concatenate([keys[1:], keys[1:]])
    losses = current_backend().map(loss_at, points)
    slopes = (losses[:directions] - losses[directions:]) / (2 * radius)
    return losses.mean(), unravel(len(centre) * (slopes[:, None] * unit).mean(axis=0))


def by_score(run: Run, free: Values) -> tuple[Array, Values]:
    """The gradient of the loss itself: its covariance with the gradient of the choices' log-probability.

    Each episode's baseline is the mean loss of the others, which leaves the estimate unbiased.
    """

    def carried_forward(free: Values) -> tuple[Array, Any]:
        return play_in_stages(run.pack(free, run.key), run.repetitions, _with_log_probability)[::-1]

    def in_reverse(kernel: Kernel, block: Block, round_: Array) -> tuple[Block, Pull, Values]:
        def one_episode(block: Block, arm: Array) -> Values:
            block = jax.tree.map(lambda leaf: leaf[..., None], block)

            def log_probability(free: Values) -> tuple[Array, Array]:
                proposal = run.kernel(free).propose(block, round_)
                return _log_probability(kernel, proposal, round_, arm[None])[0], proposal.scores

            slopes, scores = jax.grad(log_probability, has_aux=True)(free)
            # An infinite score settles the choice, whatever singular slope another score has.
            settled = jnp.isposinf(scores).any()
            return jax.tree.map(lambda slope: jnp.where(settled & jnp.isnan(slope), 0, slope), slopes)

        after, pull = kernel.play_round(block, round_)
        return after, pull, jax.vmap(one_episode, in_axes=-1, out_axes=-1)(block, pull.arm)

    if count(free) <= _MOST_FORWARD or _depends(lambda free: _second_round(run, free)[1].policy_state, free):
        scores, episodes = jax.jacfwd(carried_forward, has_aux=True)(free)
        scores = jax.tree.map(lambda score: jnp.moveaxis(score, 0, -1), scores)
    else:
        episodes, scores = play_in_stages(run.pack(free, run.key), run.repetitions, in_reverse)
    parts = run.loss.parts(episodes)
    weights = (parts - parts.mean()) / (run.repetitions - 1)
    return parts.mean(), jax.tree.map(lambda score: jnp.dot(score, weights, precision="highest"), scores)


def why_not_by_score(run: Run, free: Values) -> str | None:
    """The reason why `by_score` would miss part of the gradient, if there is one."""
    player = run.kernel(free).player
    if not isinstance(player, IndexPlayer):
        return "it is not an index policy, so the probabilities of its choices are unknown"

    def scores(free: Values) -> Array:
        kernel, block = _second_round(run, free)
        return kernel.propose(block, jnp.int32(1)).scores

    def log_probability(free: Values) -> Array:
        kernel, block = _second_round(run, free)
        return _log_probability(kernel, kernel.propose(block, jnp.int32(1)), jnp.int32(1), block.stop)

    if not player.policy.softmax and _depends(scores, free):
        return "it plays the largest of scores that depend on the fields"
    for name, value in free.items():

        def slope(tangent: Array, name: str = name, value: Array = value) -> Array:
            return jax.jvp(lambda x: log_probability(free | {name: x}), (value,), (tangent,))[1]

        if not _depends(slope, value):
            return f"the probabilities of its choices have no derivative in {name}"
    return None


def _with_log_probability(kernel: Kernel, block: Block, round_: Array) -> tuple[Block, Pull, Array]:
    proposal = kernel.propose(block, round_)
    after, pull = kernel.play_round(block, round_, lax.stop_gradient(proposal))
    return after, pull, _log_probability(kernel, proposal, round_, pull.arm)


def _log_probability(kernel: Kernel, proposal: Proposal, round_: Array, arm: Array) -> Array:
    """An episode that is over counts as pulling the first arm."""
    assert isinstance(kernel.player, IndexPlayer)
    return kernel.player.log_probability(proposal, jnp.maximum(arm, 0), kernel.setup.backend.keeper(round_))


def _second_round(run: Run, free: Values) -> tuple[Kernel, Block]:
    """A fresh block, but with the policy's state as one update leaves it."""
    kernel = run.kernel(free)
    block = kernel.start(jnp.arange(1), jnp.uint32(1))
    pulled = block.pulls == 0
    step = kernel.step(block, jnp.int32(0), "policy")
    state = kernel.player.update(block.policy_state, block.pulls, block.stop, pulled, block.stop, step)
    return kernel, block._replace(policy_state=state)


def _depends(function: Callable[[Any], Any], argument: Any) -> bool:
    """Whether any operation leads from the argument to the result: `vmap` refuses to share it if so."""
    try:
        jax.eval_shape(jax.vmap(function, out_axes=None), jax.tree.map(lambda x: x[None], argument))
    except ValueError:
        return True
    return False
