"""Policies that count how often an arm has paid each value, so that memory does not grow with the horizon."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.fields import derived, parameter
from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import array_module
from jaxbandits.envs import Environment
from jaxbandits.numerics import Random
from jaxbandits.numerics.folds import total
from jaxbandits.numerics.variates import gamma_from_normal
from jaxbandits.policies.base import Policy
from jaxbandits.policies.index import ArmStatistics, IndexPolicy
from jaxbandits.policies.step import Step, Terms

MOST_POINTS = 1024
_UNROLLED = 16


def _grid_size(grid: Any) -> int | None:
    return None if grid is None else check_count("grid", grid, low=2, high=MOST_POINTS)


def _tail() -> Any:
    return parameter(0.1, low=0, high=1, open_low=True)


class _Histogram(IndexPolicy):
    """`arm.extra[j]` counts the rewards at `points[j]`. The points rise, and the last is 1.

    They are the environment's support. With `grid`, they are that many even steps over the range instead,
    and each reward is rounded to a neighbouring point at random, without bias.
    """

    grid: int | None = eqx.field(default=None, static=True, kw_only=True, converter=_grid_size)
    points: Any = derived()

    needs_bounded_rewards = True

    def prepare(self, env: Environment, horizon: int) -> Policy:
        super().prepare(env, horizon)
        points = self._support(env) if self.grid is None else np.linspace(0, 1, self.grid)
        return self.having(points=points)

    def _support(self, env: Environment) -> Any:
        needs, env_name = f"{type(self).__name__} counts each value that arms pay", type(env).__name__
        remedy = "give it a grid, such as grid=17, to round rewards at random to that many points"
        if env.support is None:
            raise ValueError(f"{needs}, and {env_name} declares no finite support; {remedy}")
        xp = array_module(env.support, env.reward_range)
        # In float32, as the engine rescales rewards.
        terms = Terms.for_range(*xp.asarray(env.reward_range, np.float32))
        values = xp.concatenate(
            [terms.seen(xp.asarray(env.support, np.float32).ravel()), xp.ones(1, np.float32)]
        )
        points = np.unique(values) if xp is np else jnp.unique(values, size=len(values), fill_value=1)
        if len(points) > MOST_POINTS:
            raise ValueError(f"{needs}, at most {MOST_POINTS}, and {env_name} has {len(points)}; {remedy}")
        return points

    def init_extra(self) -> Array:
        return jnp.zeros(len(self.points), jnp.int32)

    def update_extra(self, arm: ArmStatistics, reward: Array, step: Step) -> Array:
        if self.grid is not None:
            nearby = jnp.floor(reward * (self.grid - 1) + step.random.child("rounding").uniform())
            return arm.extra + (jnp.arange(self.grid) == jnp.minimum(nearby, self.grid - 1))
        cuts = jnp.pad((self.points[:-1] + self.points[1:]) / 2, 1, constant_values=(-jnp.inf, jnp.inf))
        return arm.extra + ((cuts[:-1] < reward) & (reward <= cuts[1:]))

    def tail_mean(self, weights: Array, size: Array, skipped: Any = 0.0) -> Array:
        """The mean of the lowest `size` of the points' weights, once the lowest `skipped` is at the top."""

        def climb(carry: tuple[Array, Array], point: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
            (mean, room), (gap, weight) = carry, point
            room = room - weight.astype(jnp.float32)
            # Exactly 1 below the tail, so that arms whose tails are equal tie.
            share = jnp.where(room >= size, 1, jnp.maximum(room, 0) * (1 / size))
            return (mean + gap * share, room), None

        start, points = (self.points[0], size + skipped), (jnp.diff(self.points), weights[:-1])
        return lax.scan(climb, start, points, unroll=_UNROLLED)[0][0]

    def drawn_cvar(self, shapes: Array, tail: Any, random: Random) -> Array:
        """The CVaR under Dirichlet(`shapes`) weights, as normalised Gamma draws. Shapes are whole."""

        def draw(_: None, pair: tuple[Array, Array]) -> tuple[None, tuple[Array, ...]]:
            number, both = pair
            return None, tuple(
                jnp.where(both[i] > 0, gamma_from_normal(jnp.maximum(both[i], 1).astype(jnp.float32), z), 0)
                for i, z in enumerate(random.child(number).normal_pair())
            )

        # A loop, so that compiling takes no longer for many points; in pairs, as the generator gives them.
        pairs = jnp.pad(shapes, (0, len(shapes) % 2)).reshape(-1, 2)
        _, draws = lax.scan(draw, None, (jnp.arange(len(pairs)), pairs))
        weights = jnp.stack(draws, axis=1).ravel()[: len(shapes)]
        return self.tail_mean(weights, tail * total(weights))


class MaRaB(_Histogram):
    """Plays the largest mean of the m = ceil(tail n) lowest rewards, less c sqrt(ln ceil(tail t) / m).

    After Galichet, Sebag and Teytaud (2013). The bound is a lower one: a larger `c` explores less.

    Args:
        tail: the share of the lowest rewards that counts, in (0, 1].
        c: the weight of pessimism, 0 or more.
        grid: round each reward at random to this many even points; by default, count each value paid.
    """

    tail: Array = _tail()
    c: Array = parameter(1e-3, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        # Shaded, since float32 can round a whole product such as 0.3 x 50 upwards.
        lowest, rounds = (jnp.ceil(jnp.maximum(n, 1) * self.tail * (1 - 2**-22)) for n in (arm.pulls, step.t))
        return self.tail_mean(arm.extra, lowest) - self.c * jnp.sqrt(jnp.log(rounds) / lowest)


class CVaRUCB(_Histogram):
    """Plays the largest CVaR, after moving the lowest c sqrt(ln(2 horizon^2) / 2n) of mass to the top.

    After Tamkin et al. CVaR is the mean of the lowest `tail` of the mass.

    Args:
        tail: the share of the lowest rewards that counts, in (0, 1].
        c: the weight of optimism, 0 or more.
        grid: round each reward at random to this many even points; by default, count each value paid.
    """

    tail: Array = _tail()
    c: Array = parameter(1.0, low=0)

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        optimism = self.c * jnp.sqrt(jnp.log(2 * step.horizon**2) * arm.pulls / 2)
        return self.tail_mean(arm.extra, self.tail * arm.pulls, optimism)


class CVaRThompson(_Histogram):
    """Plays the largest CVaR of a draw from Dirichlet(1 + the arm's count of each value).

    M-CVTS, from Optimal Thompson Sampling Strategies for Support-Aware CVaR Bandits, with one support for
    all arms. CVaR is the mean of the lowest `tail` of the mass.

    Args:
        tail: the share of the lowest rewards that counts, in (0, 1].
        grid: round each reward at random to this many even points; by default, count each value paid.
    """

    tail: Array = _tail()

    unpulled_first = False

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        distinct = jnp.diff(self.points, prepend=-1) > 0  # a traced support is padded with repeats
        return self.drawn_cvar(arm.extra + distinct, self.tail, step.random)


class NonParametricThompson(_Histogram):
    """Plays the largest average of the arm's rewards and the range's top, under Dirichlet(1) weights.

    After Riou and Honda. Equal rewards pool their weights, which changes no distribution.

    Args:
        grid: round each reward at random to this many even points; by default, count each value paid.
    """

    unpulled_first = False

    def score(self, arm: ArmStatistics, step: Step) -> Array:
        top = jnp.arange(len(self.points)) == jnp.argmax(self.points)
        return self.drawn_cvar(arm.extra + top, 1.0, step.random)
