"""The rules of one episode. Every way of simulating repeats `Rules.play`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.core.guards import array_from, first_state, form, method_name
from jaxbandits.core.tracing import holds_users_code
from jaxbandits.engine.budget import Budget
from jaxbandits.engine.episodes import BAD_CHOICE, BAD_REWARD, PLAYING, RUINED, UNUSED, Episodes
from jaxbandits.engine.player import Player
from jaxbandits.engine.setup import Setup
from jaxbandits.envs.probing import moving_parts, pay
from jaxbandits.numerics.choice import largest, look_up, with_row
from jaxbandits.numerics.folds import total
from jaxbandits.numerics.hints import stored
from jaxbandits.numerics.total import Total
from jaxbandits.policies import Step
from jaxbandits.policies.index import is_plain


class Regret(NamedTuple):
    """Sums over the rounds so far, where means move. Fixed means need only the pulls."""

    regret: Total
    best: Total
    optimal_pulls: Array
    outcomes: dict[str, Array] | None  # as they were at ruin


class State(NamedTuple):
    """An episode between two rounds."""

    number: Array
    stop: Array  # the status, except that ruin in the latest round shows only in the budget
    budget: Budget
    pulls: Array | None  # [K], unless the policy's own records count them
    reward_sums: Total | None  # [K]
    moving: Regret | None
    env: Any
    policy: Any


class Pull(NamedTuple):
    """One round. Where the episode is over, the arm is -1 and the reward 0."""

    arm: Array
    reward: Array
    budget: Array


class Rules:
    """The pure functions of one episode. Build it inside the traced function.

    With `luck_by_pull`, an arm's nth pull meets the same luck in whichever round it comes, which keeps the
    episodes of similar policies together. No number is used twice, so episodes keep their distribution.
    """

    def __init__(self, setup: Setup, *, luck_by_pull: bool = False) -> None:
        self.setup, self.env, self.player = setup, setup.env, Player(setup)
        self.means_move, self.has_ruin = self.player.terms.means_move, setup.env.initial_budget is not None
        self.luck_by_pull = luck_by_pull and not self.means_move

    def start(self, number: Array, used: Array | bool = True) -> State:
        """A fresh episode. One that is not `used` only fills a block, and never plays."""
        random, arms = self.player.random(number, jnp.int32(0)), self.env.num_arms
        env, budget = (
            first_state(self.env.init(random.child("problem"))),
            Budget.of(self.env, self.setup.units),
        )
        zero, sums = (
            Total.starting_at(jnp.float32(0)),
            jnp.zeros(arms, jnp.int32 if self.env.binary else jnp.float32),
        )
        outcomes = self._outcomes(env) if self.has_ruin else None
        return State(
            number,
            jnp.where(used, PLAYING, UNUSED).astype(jnp.int32),
            budget,
            None if is_plain(self.setup.policy) else jnp.zeros(arms, jnp.int32),
            Total.starting_at(sums) if self.setup.reward_sums else None,
            Regret(zero, zero, jnp.int32(0), outcomes) if self.means_move else None,
            env,
            self.player.start(random, budget.value(self.setup.units), self.env.observe(env), self.means(env)),
        )

    def step(self, state: State, round_: Array) -> Step:
        random, budget = self.player.random(state.number, round_), state.budget.value(self.setup.units)
        step = self.player.step(random, budget, self.env.observe(state.env), self.means(state.env))
        return step._replace(order=self.env.episode_order(state.env)) if step.means is not None else step

    def play(
        self, state: State, round_: Array, choose: Callable[..., Array] | None = None
    ) -> tuple[State, Pull]:
        """Select, pull, pay and learn. A finished episode keeps its budget, pulls and outcomes.

        XLA's CPU runtime schedules a group of up to eight kernels far more cheaply than a larger one. So the
        interaction forms one group, and the updates another. `choose` stands in for `Player.choose`.
        """
        moving, step = moving_parts(self.env), self.step(state, round_)
        arm, moved, reward = stored(lambda: self._interact(state, step, moving, choose or self.player.choose))
        env = eqx.combine(moved, state.env)
        learner = jnp.maximum(arm, 0) if state.pulls is not None else arm
        after = State(
            state.number,
            jnp.minimum(arm, PLAYING),
            state.budget.add(reward, self.setup.units, where=arm >= 0),
            None if state.pulls is None else with_row(state.pulls, arm, lambda pulls, _: pulls + 1),
            state.reward_sums
            and with_row(state.reward_sums, arm, lambda paid, _: paid.add(reward, where=True)),
            state.moving and self._add_regret(state.moving, self.means(state.env), arm, env),
            env,
            self.player.learn(state.policy, learner, reward, step),
        )
        return after, Pull(jnp.maximum(arm, -1), jnp.where(arm >= 0, reward, 0), self._budget(after))

    def _interact(self, state: State, step: Step, moving: Any, choose: Callable[..., Array]) -> Any:
        """The arm, or else the status of an episode that is over; what moves of the state; the reward."""
        uniform, random = self.player.luck(self.player.random(state.number, step.round))
        status = self.status(state)
        arm = stored(lambda: jnp.where(status == PLAYING, choose(state.policy, step, uniform), status))
        pulled, goes_on = jnp.maximum(arm, 0), arm >= 0
        if self.means_move and self.has_ruin:
            # The arms go on without a ruined gambler, as under the best of them, and so does the regret.
            pulled = jnp.where(arm == RUINED, jnp.argmax(self.means(state.env)).astype(jnp.int32), pulled)
            goes_on |= arm == RUINED
        if self.luck_by_pull:
            random = random.child(pulled)._replace(counter=look_up(self.pulls(state), pulled))
        env, reward = pay(self.env, state.env, pulled, random)
        if holds_users_code(self.env):
            arm = jnp.where((arm >= 0) & ~self.player.is_valid(reward), BAD_REWARD, arm)
        moved = jax.tree.map(
            lambda moves, new, old: jnp.where(goes_on, new, old) if moves else None, moving, env, state.env
        )
        return arm, moved, reward.astype(jnp.int32 if self.env.binary else jnp.float32)

    def _add_regret(self, sums: Regret, means: Any, arm: Array, env: Any) -> Regret:
        best, earned = largest(means), jnp.where(arm >= 0, look_up(means, jnp.maximum(arm, 0)), 0)
        outcomes = sums.outcomes and jax.tree.map(
            lambda new, old: jnp.where(arm >= 0, new, old), self._outcomes(env), sums.outcomes
        )
        regret, optimal = sums.regret.add(best - earned, where=True), (arm >= 0) & (earned == best)
        return Regret(regret, sums.best.add(best, where=True), sums.optimal_pulls + optimal, outcomes)

    def status(self, state: State) -> Array:
        return (
            jnp.where((state.stop == PLAYING) & state.budget.is_gone, RUINED, state.stop)
            if self.has_ruin
            else state.stop
        )

    def is_live(self, status: Any) -> Any:
        """Whether an episode with this status still has rounds to go through."""
        return (status == PLAYING) | ((status == RUINED) & self.means_move)

    def pulls(self, state: State) -> Array:
        return state.policy.pulls if state.pulls is None else state.pulls

    def means(self, env: Any) -> Any:
        means, method = self.env.episode_means(env), method_name(self.env, "episode_means")
        return None if means is None else array_from(method, means, (self.env.num_arms,)).astype(jnp.float32)

    def _outcomes(self, env: Any) -> dict[str, Array]:
        if not isinstance(outcomes := self.env.outcomes(env), dict):
            raise ValueError(
                f"{method_name(self.env, 'outcomes')} must return a dictionary, got {form(outcomes)}"
            )
        return first_state(outcomes)

    def _budget(self, state: State) -> Array:
        budget = state.budget.value(self.setup.units)
        return jnp.where(state.budget.is_gone, 0, budget) if self.has_ruin else budget

    def results(self, state: State, rounds: Array) -> tuple[Episodes, Array]:
        """The episode's results, were its horizon at `rounds`, and its status."""
        status, pulls, budget = self.status(state), self.pulls(state), self._budget(state)
        if state.moving:
            regret, optimal = state.moving.regret.value, state.moving.optimal_pulls
            best = state.moving.best.value / rounds.astype(jnp.float32)
        elif (means := self.means(state.env)) is None:
            regret, best, optimal = jnp.float32(jnp.nan), jnp.float32(jnp.nan), None
        else:
            best, unplayed = means.max(), (rounds - total(pulls)).astype(jnp.float32) if self.has_ruin else 0
            regret = ((best - means) * pulls).sum() + unplayed * best
            optimal = total(jnp.where(means == best, pulls, 0)).astype(jnp.int32)
        failed = (status == BAD_CHOICE) | (status == BAD_REWARD)
        impossible = jnp.iinfo(jnp.int32).min if budget.dtype == jnp.int32 else jnp.nan
        episode = Episodes(
            final_budget=jnp.where(failed, impossible, budget),
            ruined=status == RUINED,
            pulls=pulls,
            regret=jnp.where(failed, jnp.nan, regret),
            best_mean=best,
            outcomes=(state.moving and state.moving.outcomes) or self._outcomes(state.env),
            failed=failed,
            optimal_pulls=optimal,
            reward_sums=state.reward_sums and state.reward_sums.value,
        )
        return episode, status
