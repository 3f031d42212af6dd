"""One round for a block of episodes. Every way of simulating repeats `play_round`."""

import operator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from jaxbandits.engine.batching import over_episodes, same_types, strong_types
from jaxbandits.engine.players import player_for
from jaxbandits.engine.setup import Setup
from jaxbandits.envs import Environment
from jaxbandits.numerics.choice import look_up
from jaxbandits.numerics.random import Random, seed_words, uniform_from_bits
from jaxbandits.numerics.total import Total
from jaxbandits.policies import Step, Terms

# The codes of finished episodes are negative, so that they can stand in place of an arm.
PLAYING, RUINED, FAILED, UNUSED = 0, -1, -2, -3


class Block(NamedTuple):
    """B episodes at the same round, along the last axis of every array."""

    repetition: Array  # [B]
    stop: Array  # [B]; the status, except that ruin in the latest round shows only in the budget
    budget: Total  # [B]
    pulls: Array  # [K, B]
    env_state: Any
    policy_state: Any


class Pull(NamedTuple):
    """One round of each episode. Where an episode is over, the arm is -1 and the reward 0."""

    arm: Array
    reward: Array
    budget: Array


class Finals(NamedTuple):
    """What is kept of an episode. Episodes lie along the last axis."""

    status: Array
    budget: Array
    pulls: Array
    regret: Array  # of the rounds played
    best_mean: Array
    outcomes: dict[str, Array]


class Kernel:
    """The pure functions of one run. Build it inside the traced function.

    With `luck_by_pull`, an arm's nth pull meets the same luck in whichever round it comes, which keeps the
    episodes of similar policies together. No number is used twice, so episodes keep their distribution.
    """

    def __init__(self, setup: Setup, *, luck_by_pull: bool = False) -> None:
        self.setup = setup
        self.luck_by_pull = luck_by_pull
        self.env = setup.env
        self.player = player_for(setup.policy, setup.env)
        self.words = tuple(seed_words(setup.key))

    def start(self, repetition: Array, total: Array) -> Block:
        """Fresh episodes. Repetitions from `total` on only fill the block, and never play."""
        initial = self.env.initial_budget
        initial = jnp.zeros((), jnp.int32) if initial is None else initial
        whole = self.env.binary and jnp.issubdtype(initial.dtype, jnp.integer)
        round_ = jnp.int32(0)
        repetition = repetition.astype(jnp.uint32)
        random = self._random(repetition, round_).child("problem")
        block = Block(
            repetition=repetition,
            stop=jnp.where(repetition < total, PLAYING, UNUSED).astype(jnp.int32),
            budget=Total.starting_at(
                jnp.full(repetition.shape, initial, jnp.int32 if whole else jnp.float32)
            ),
            pulls=jnp.zeros((self.env.num_arms, len(repetition)), jnp.int32),
            env_state=strong_types(over_episodes(self.env.init, random)),
            policy_state=(),
        )
        step = self.step(block, round_, "prior")
        return block._replace(policy_state=self.player.init(step, self._means(block)))

    def play_round(self, block: Block, round_: Array, proposal: Any = None) -> tuple[Block, Pull]:
        """Select, pull, pay and learn. Finished episodes keep their budget, pulls and environment.

        XLA's CPU runtime schedules a group of up to eight kernels far more cheaply than a larger one.
        So the interaction forms one group, and the updates here another. A caller that has the
        round's `proposal` already passes it on.
        """
        env = self.env
        step = self.step(block, round_, "policy")
        no_reward = block.stop.astype(jnp.int32 if env.binary else jnp.float32)
        moving = self._moving(block)
        moved, fixed = eqx.partition(block.env_state, moving)
        arm, moved, reward = self.setup.backend.keeper(round_)(
            lambda: self._interact(block, round_, moving, proposal), (block.stop, moved, no_reward)
        )
        pulled = jnp.arange(env.num_arms, dtype=jnp.int32)[:, None] == arm[None]
        after = Block(
            repetition=block.repetition,
            stop=jnp.minimum(arm, PLAYING),
            budget=block.budget.add(reward, where=arm >= 0),
            pulls=block.pulls + pulled,
            env_state=eqx.combine(moved, fixed),
            policy_state=self.player.update(
                block.policy_state, block.pulls, jnp.maximum(arm, 0), pulled, _rescale(env, reward), step
            ),
        )
        return after, Pull(jnp.maximum(arm, -1), jnp.where(arm >= 0, reward, 0), self._budget(after))

    def _moving(self, block: Block) -> Any:
        """For each array of the environment's state, whether a step replaces it. The rest need no copy."""
        found = []

        def probe(state: Any, arm: Array, random: Random) -> None:
            before = jax.tree.map(lambda leaf: leaf, state)  # a step may change a container in place
            found.append(jax.tree.map(operator.is_not, self.env.step(state, arm, random)[0], before))

        random = self._random(block.repetition, jnp.int32(0))
        jax.eval_shape(
            lambda *arguments: over_episodes(probe, *arguments), block.env_state, block.stop, random
        )
        return found[0]

    def _interact(self, block: Block, round_: Array, moving: Any, proposal: Any) -> tuple[Array, Any, Array]:
        """The arm, or else the status of an episode that is over; what moves of the state; the reward."""
        env, keep = self.env, self.setup.backend.keeper(round_)
        random = self._random(block.repetition, round_)
        # One call of the generator serves both the choice among arms and the reward.
        words = keep(random.child("round").pair, jnp.stack([block.repetition] * 2, axis=1))
        proposal = self.propose(block, round_) if proposal is None else proposal

        def select() -> Array:
            arm = self.player.select(proposal, uniform_from_bits(words[:, 0]), keep)
            status = self.status(block)
            return jnp.where(
                status == PLAYING, jnp.where((arm >= 0) & (arm < env.num_arms), arm, FAILED), status
            )

        arm = keep(select, block.stop)
        random = random.child("reward")._replace(first_word=words[:, 1])
        state, reward = over_episodes(self._pay, block.env_state, block.pulls, jnp.maximum(arm, 0), random)
        state = jax.tree.map(
            lambda new, old: jnp.where(arm >= 0, new, old),
            same_types(state, block.env_state),
            block.env_state,
        )
        return arm, eqx.filter(state, moving), reward.astype(jnp.int32 if env.binary else jnp.float32)

    def _pay(self, state: Any, pulls: Array, arm: Array, random: Random) -> tuple[Any, Array]:
        if self.luck_by_pull:
            random = random.child(arm)._replace(counter=look_up(pulls, arm))
        return self.env.step(state, arm, random)

    def propose(self, block: Block, round_: Array) -> Any:
        """The policy's own work for a round."""
        step, keep = self.step(block, round_, "policy"), self.setup.backend.keeper(round_)
        return self.player.propose(block.policy_state, block.pulls, step, keep)

    def status(self, block: Block) -> Array:
        if self.env.initial_budget is None:
            return block.stop
        return jnp.where((block.stop == PLAYING) & (block.budget.value <= 0), RUINED, block.stop)

    def _budget(self, block: Block) -> Array:
        budget = block.budget.value
        return budget if self.env.initial_budget is None else jnp.maximum(budget, 0)

    def finals(self, block: Block) -> Finals:
        """The episodes' results so far."""
        means = self._means(block)
        if means is None:
            regret = best = jnp.full(block.stop.shape, jnp.nan, jnp.float32)
        else:
            best = means.max(axis=0)
            regret = ((best[None] - means) * block.pulls).sum(axis=0)
        outcomes = over_episodes(lambda state, _: self.env.outcomes(state), block.env_state, block.stop)
        return Finals(self.status(block), self._budget(block), block.pulls, regret, best, outcomes)

    def _means(self, block: Block) -> Array | None:
        return over_episodes(lambda state, _: self.env.episode_means(state), block.env_state, block.stop)

    def _random(self, repetition: Array, round_: Array) -> Random:
        return Random(self.words, repetition, round_)  # type: ignore[arg-type]

    def step(self, block: Block, round_: Array, purpose: str) -> Step:
        return Step(
            round=round_,
            horizon=self.setup.horizon.astype(jnp.float32),
            num_arms=self.env.num_arms,
            budget=block.budget.value.astype(jnp.float32),
            random=self._random(block.repetition, round_).child(purpose),
            observation=over_episodes(lambda state, _: self.env.observe(state), block.env_state, block.stop),
            terms=Terms.of(self.env),
        )


def _rescale(env: Environment, reward: Array) -> Array:
    if env.reward_range is None:
        return reward
    return (reward == env.reward_range[1]).astype(jnp.int32) if env.binary else Terms.of(env).seen(reward)
