"""Estimates of a loss's gradient. Autodiff through a simulation sees neither choices nor ruin."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxbandits.core.tracing import depends_on, operations_reached
from jaxbandits.engine.episodes import BAD_CHOICE
from jaxbandits.engine.rollout import play_until_ruin
from jaxbandits.engine.rules import Pull, Rules, State
from jaxbandits.engine.setup import Packed
from jaxbandits.policies.index import Proposal, chances_of, draw, is_plain, propose
from jaxbandits.runtime.backend import current_backend
from jaxbandits.tuning.fields import Values, count, shrinkage
from jaxbandits.tuning.losses import Loss, Losses

_MOST_FORWARD = 12  # numbers whose derivatives are carried forward; more are taken in reverse, round by round
_EPISODES_A_DIRECTION = 512
_CONTINUOUS = "celu", "elu", "hard_tanh", "leaky_relu", "selu"  # of jax.nn: they compare, but never jump


class Trial(NamedTuple):
    """A simulation as a function of the coordinates being tuned."""

    pack: Callable[[Values, Array], Packed]
    key: Array
    repetitions: int
    loss: Loss | Losses  # several give their values and gradients a first axis

    def rules(self, free: Values) -> Rules:
        return Rules(self.pack(free, self.key).unpack())


class Probes(NamedTuple):
    """The pairs of points that smoothing compared."""

    directions: Array  # [pairs, numbers], of length 1
    differences: Array  # [pairs, ...], of the loss


def by_smoothing(trial: Trial, free: Values, width: Array) -> tuple[Array, Values, Probes]:
    """The gradient of the loss averaged over a ball, from pairs of opposite points on its surface.

    Both points of a pair play the same episodes. The value is the mean loss over all the points.
    With a `width` for each number, the ball is stretched along the axes.
    """
    centre, unravel = ravel_pytree(free)
    directions = -(-trial.repetitions // _EPISODES_A_DIRECTION)
    episodes = -(-trial.repetitions // directions)
    keys = jax.random.split(trial.key, directions + 1)
    unit = jax.random.normal(keys[0], (directions, len(centre)), jnp.float32)
    unit /= jnp.linalg.norm(unit, axis=1, keepdims=True)
    radius = width * shrinkage(free) * len(centre) ** 0.5

    def loss_at(point: tuple[Array, Array]) -> Array:
        packed = trial.pack(unravel(centre + radius * point[0]), point[1])
        return trial.loss.parts(play_until_ruin(packed, episodes, luck_by_pull=True)[0]).mean(axis=-1)

    points = jnp.concatenate([unit, -unit]), jnp.concatenate([keys[1:], keys[1:]])
    losses = current_backend().map(loss_at, points)
    differences = losses[:directions] - losses[directions:]
    flat = jnp.tensordot(differences, unit, (0, 0), precision="highest") / (2 * radius * directions)
    gradient = (jax.vmap(unravel) if flat.ndim > 1 else unravel)(len(centre) * flat)
    return losses.mean(axis=0), gradient, Probes(unit, differences)


def by_score(trial: Trial, free: Values) -> tuple[Array, Values]:
    """The gradient of the loss itself: its covariance with the gradient of the choices' log-probability.

    Each episode's baseline is the mean loss of the others, which leaves the estimate unbiased.
    """

    def carried_forward(free: Values) -> tuple[Array, Any]:
        return play_until_ruin(trial.pack(free, trial.key), trial.repetitions, _with_log_probability)[::-1]

    def in_reverse(rules: Rules, state: State, round_: Array) -> tuple[State, Pull, Values]:
        proposal, pull_back = jax.vjp(lambda free: _propose(trial.rules(free), state, round_), free)
        after, pull = _play(rules, state, round_, proposal)
        (slopes,) = pull_back(
            jax.grad(lambda proposal: _log_probability(rules, proposal, pull.arm))(proposal)
        )
        # An infinite score settles the choice, whatever singular slope another score has.
        settled = jnp.isposinf(proposal.scores).any()
        return (
            after,
            pull,
            jax.tree.map(lambda slope: jnp.where(settled & jnp.isnan(slope), 0, slope), slopes),
        )

    if count(free) <= _MOST_FORWARD or depends_on(lambda free: _second_round(trial, free)[1].policy, free):
        scores, episodes = jax.jacfwd(carried_forward, has_aux=True)(free)
    else:
        episodes, scores = play_until_ruin(trial.pack(free, trial.key), trial.repetitions, in_reverse)
    parts = trial.loss.parts(episodes)
    weights = (parts - parts.mean(axis=-1, keepdims=True)) / (trial.repetitions - 1)
    return parts.mean(axis=-1), jax.tree.map(
        lambda score: jnp.tensordot(weights, score, 1, precision="highest"), scores
    )


def why_not_by_score(trial: Trial, free: Values) -> str | None:
    """The reason why `by_score` would miss part of the gradient, if there is one."""
    policy: Any = trial.rules(free).setup.policy
    if not is_plain(policy):
        return "it is not an index policy, so the probabilities of its choices are unknown"

    def proposal(free: Values) -> Proposal:
        return _propose(*_second_round(trial, free), jnp.int32(1))

    if not policy.softmax and depends_on(lambda free: proposal(free).scores, free):
        return "it plays the largest of scores that depend on the fields"
    for name, value in free.items():

        def slope(tangent: Array, name: str = name, value: Array = value) -> Array:
            return jax.jvp(lambda x: chances_of(policy, proposal(free | {name: x})), (value,), (tangent,))[1]

        if not depends_on(slope, value):
            return f"the probabilities of its choices have no derivative in {name}"
    return None


def may_jump(trial: Trial, free: Values) -> bool:
    """Whether a field meets a threshold. `by_score` would miss a jump there, but a kink does no harm."""
    reached = operations_reached(
        lambda free: _propose(*_second_round(trial, free), jnp.int32(1)), free, _CONTINUOUS
    )
    return bool(reached & {"lt", "le", "gt", "ge", "floor", "ceil", "round", "sign", "argmax", "argmin"})


def _propose(rules: Rules, state: State, round_: Array) -> Proposal:
    return propose(rules.setup.policy, state.policy, rules.step(state, round_))  # type: ignore[arg-type]


def _play(rules: Rules, state: State, round_: Array, proposal: Proposal) -> tuple[State, Pull]:
    """The round, without working out its proposal again."""

    def choose(records: Any, step: Any, uniform: Array) -> Array:
        arm = draw(rules.setup.policy, lax.stop_gradient(proposal), uniform)  # type: ignore[arg-type]
        return jnp.where(arm < len(proposal.scores), arm, BAD_CHOICE)

    return rules.play(state, round_, choose)


def _with_log_probability(rules: Rules, state: State, round_: Array) -> tuple[State, Pull, Array]:
    proposal = _propose(rules, state, round_)
    after, pull = _play(rules, state, round_, proposal)
    return after, pull, _log_probability(rules, proposal, pull.arm)


def _log_probability(rules: Rules, proposal: Proposal, arm: Array) -> Array:
    """An episode that is over counts as pulling the first arm."""
    return jnp.log(chances_of(rules.setup.policy, proposal, jnp.maximum(arm, 0)))  # type: ignore[arg-type]


def _second_round(trial: Trial, free: Values) -> tuple[Rules, State]:
    """A fresh episode, but with the policy's state as one update leaves it."""
    rules, zero = trial.rules(free), jnp.int32(0)
    state = rules.start(jnp.uint32(0))
    return rules, state._replace(policy=rules.player.learn(state.policy, zero, zero, rules.step(state, zero)))
