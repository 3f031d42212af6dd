"""A policy's loss as a function that `jax.grad` differentiates."""

import functools
from typing import Any, Literal, NamedTuple, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.ranges import Range, check_count
from jaxbandits.core.tracing import fingerprint, holds_users_code
from jaxbandits.engine.episodes import Episodes
from jaxbandits.engine.packing import facts_of, pack
from jaxbandits.engine.rollout import play_until_ruin
from jaxbandits.engine.setup import MAX_HORIZON, Packed
from jaxbandits.envs import Environment
from jaxbandits.policies import Policy
from jaxbandits.runtime.machine import check_memory
from jaxbandits.tuning.estimators import Probes, Trial, by_score, by_smoothing, may_jump, why_not_by_score
from jaxbandits.tuning.fields import Fields, Values, count, leaves_by_name
from jaxbandits.tuning.losses import Goal, Loss

Estimator = Literal["auto", "score", "smoothing"]


class Slope(NamedTuple):
    value: Array  # smoothed, if the estimator smooths
    gradient: Values
    estimator: Estimator
    probes: Probes | None = None


class Objective(eqx.Module):
    """The loss of a policy on `env`. Call it with a policy and a JAX key; `jit`, `vmap` and `grad` work.

    The value is that of `rollout`'s episodes with the same key. The gradient is an estimate, in those of
    the policy's fields that are being differentiated. It is NaN for a field on a bound of its range.

    Args:
        env: the problem.
        horizon: rounds in an episode.
        objective: "regret", "relative_regret" (Eq. 3), "survival" (the loss is the ruin rate), "budget"
            (minus the final budget), a risk measure of minus the final budget, or a function from
            `Episodes` to a loss for each. "regret" is refused where ruin would lower it.
        repetitions: episodes in each call.
        estimator: "score" is unbiased for the loss, and needs choices whose probabilities are smooth in
            the fields. "smoothing" serves any policy, and is unbiased for the loss averaged over nearby
            values of the fields. "auto" takes the first where it is valid.
        smoothing: how far "nearby" is; 0.2 is about 20% of a positive field.
    """

    env: Environment
    horizon: Array
    loss: Loss
    smoothing: Array
    repetitions: int = eqx.field(static=True)
    estimator: Estimator = eqx.field(static=True)

    def __init__(
        self,
        env: Environment,
        *,
        horizon: int,
        objective: Goal = "regret",
        repetitions: int = 4096,
        estimator: Estimator = "auto",
        smoothing: float = 0.2,
    ) -> None:
        if not isinstance(env, Environment):
            raise TypeError(f"env must be an Environment, such as jb.envs.Gambler(...), got {env!r}")
        if estimator not in get_args(Estimator):
            raise ValueError(f"estimator must be one of {', '.join(get_args(Estimator))}, got {estimator!r}")
        horizon = check_count("horizon", horizon, high=MAX_HORIZON)
        self.env, self.horizon, self.estimator = env, jnp.int32(horizon), estimator
        self.repetitions = check_count("repetitions", repetitions, low=2)
        self.smoothing = jnp.float32(Range(0, open_low=True).check("smoothing", smoothing))
        self.loss = Loss.of(objective, env, horizon)

    def __call__(self, policy: Policy, key: Array) -> Array:
        """The mean loss of `policy` over `repetitions` episodes drawn from `key`, as a float32 scalar."""
        return _differentiable(policy, self.for_policy(policy, key), key)

    def for_policy(self, policy: Policy, key: Array) -> "Objective":
        """A copy that `jit` tells apart from those made before any edit to users' code."""
        packed = self.check(policy, key)
        goal = None
        if holds_users_code(self.loss.goal):
            arrays, others = eqx.partition(self.loss, eqx.is_array)
            episodes = _episodes.eval_shape(packed, self.repetitions)
            goal = fingerprint(lambda own, each: eqx.combine(own, others).parts(each), arrays, episodes)
        loss = Loss(self.loss.goal, self.loss.best_budget, (packed.layout, goal))
        return eqx.tree_at(lambda objective: objective.loss, self, loss)

    def check(self, policy: Policy, key: Array, numbers: int = 0) -> Packed:
        """Refuse a policy that cannot serve the problem, or a size that cannot fit."""
        packed = pack(self.env, policy, key, self.horizon)  # type: ignore[arg-type]
        each = 4 * facts_of(packed).state_bytes + 16 * numbers
        check_memory(self.repetitions * each, f"an objective with repetitions = {self.repetitions}")
        return packed

    def estimate(self, policy: Policy, fields: Fields, free: Values, key: Array, widths: Any = 1.0) -> Slope:
        """The loss and its gradient in the coordinates `free`. `widths` scale the smoothing of each."""
        self.check(policy, key, count(free))
        run = self._run(policy, fields, key)
        obstacle = self.estimator == "smoothing" or why_not_by_score(run, free)
        if not obstacle and (self.estimator == "score" or not may_jump(run, free)):
            return Slope(*by_score(run, free), "score")
        if self.estimator == "score":
            raise ValueError(f"the score estimator cannot serve {type(policy).__name__}: {obstacle}")
        value, gradient, probes = by_smoothing(run, free, self.smoothing * widths)
        return Slope(value, gradient, "smoothing", probes)

    def parts(self, policy: Policy, key: Array) -> Array:
        """Each episode's part in the loss."""
        return self.loss.parts(_episodes(self.check(policy, key), self.repetitions))

    def _run(self, policy: Policy, fields: Fields, key: Array) -> Trial:
        def pack_at(free: Values, key: Array) -> Packed:
            return pack(self.env, fields.put(policy, free), key, self.horizon)  # type: ignore[arg-type]

        return Trial(pack_at, key, self.repetitions, self.loss)


@functools.partial(jax.jit, static_argnums=1)
def _episodes(packed: Packed, repetitions: int) -> Episodes:
    return play_until_ruin(packed, repetitions)[0]


@eqx.filter_jit
def _value(packed: Packed, repetitions: int, loss: Loss) -> Array:
    return loss.parts(_episodes(packed, repetitions)).mean()


@eqx.filter_custom_jvp
def _differentiable(policy: Policy, objective: Objective, key: Array) -> Array:
    packed = pack(objective.env, policy, key, objective.horizon)  # type: ignore[arg-type]
    return _value(packed, objective.repetitions, objective.loss)


@_differentiable.def_jvp
def _with_estimated_slope(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    policy, objective, key = primals
    if others := leaves_by_name(tangents[1]):
        raise ValueError(f"an Objective has gradients in a policy's fields only, not in {', '.join(others)}")
    moved = leaves_by_name(tangents[0])
    value, slopes = _value_and_slopes(policy, objective, key, fields=Fields.of(policy, moved))
    return value, sum((slopes[name] * moved[name].astype(jnp.float32)).sum() for name in moved)  # type: ignore[return-value]


@eqx.filter_custom_jvp
def _value_and_slopes(policy: Policy, objective: Objective, key: Array, *, fields: Fields) -> Any:
    free = fields.free(policy)
    value, gradient, estimator, _ = eqx.filter_jit(Objective.estimate)(objective, policy, fields, free, key)
    stretch = jax.jvp(fields.values, (free,), (jax.tree.map(jnp.ones_like, free),))[1]
    slopes = {
        name: jnp.where(jnp.isinf(free[name]), jnp.nan, gradient[name] / stretch[name]) for name in free
    }
    return _differentiable(policy, objective, key) if estimator == "smoothing" else value, slopes


@_value_and_slopes.def_jvp
def _no_second_derivatives(primals: tuple, tangents: tuple, **_: Any) -> None:
    raise ValueError("an Objective has first derivatives only")
