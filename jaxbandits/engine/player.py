"""Choosing and learning in one episode. The engine, the checker and `Agent` all go through here."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.guards import array_from, first_state, form, method_name, next_state
from jaxbandits.engine.episodes import BAD_CHOICE
from jaxbandits.engine.setup import Setup
from jaxbandits.envs.probing import means_move
from jaxbandits.numerics.hints import stored_pair
from jaxbandits.numerics.random import Random, seed_words, uniform_from_bits
from jaxbandits.policies import Step, Terms


class Player:
    """A setup's policy, given its random numbers and its rewards in the units that it expects."""

    def __init__(self, setup: Setup, words: Array | None = None) -> None:
        self.setup, self.policy, self.env = setup, setup.policy, setup.env
        self.terms = Terms.of(setup.env)._replace(means_move=means_move(setup.env))
        self.words = tuple(seed_words(setup.key) if words is None else words)

    def random(self, episode: Array, round_: Array) -> Random:
        # XLA would give work on the seed alone small GPU kernels in each round. Adding a hidden 0 fuses it.
        zero = (round_ >> 31).astype(jnp.uint32) if self.setup.backend.is_wide else np.uint32(0)
        return Random((self.words[0] + zero, self.words[1] + zero), episode, round_)

    def luck(self, random: Random) -> tuple[Array, Random]:
        """A uniform draw for the choice, and the reward's numbers. One call of the generator serves both."""

        def draw() -> tuple[Array, Array]:
            choice, reward = random.child("round").bits()
            return uniform_from_bits(choice), lax.bitcast_convert_type(reward, jnp.float32)

        uniform, word = stored_pair(draw)
        return uniform, random.child("reward")._replace(first_word=lax.bitcast_convert_type(word, jnp.uint32))

    def step(
        self, random: Random, budget: Array, observation: Any, means: Any, purpose: str = "policy"
    ) -> Step:
        if self.policy.needs_means and means is None:
            raise ValueError(
                f"a policy that ranks arms needs their means, and {type(self.env).__name__} gives none"
            )
        return Step(
            round=random.round,
            horizon=self.setup.horizon.astype(jnp.float32),
            num_arms=self.env.num_arms,
            budget=budget.astype(jnp.float32),
            random=random.child(purpose),
            observation=observation,
            terms=self.terms,
            means=means if self.policy.needs_means else None,
        )

    def start(self, random: Random, budget: Array, observation: Any, means: Any) -> Any:
        return first_state(self.policy.init(self.step(random, budget, observation, means, "prior")))

    def choose(self, state: Any, step: Step, uniform: Array) -> Array:
        """An arm, or `BAD_CHOICE`."""
        method = method_name(self.policy, "select")
        arm = array_from(method, self.policy.select(_own_copy(state), step._replace(uniform=uniform)))
        if not jnp.issubdtype(arm.dtype, jnp.integer):
            raise ValueError(f"{method} must return one integer, got {form(arm)}")
        return jnp.where((arm >= 0) & (arm < self.env.num_arms), arm.astype(jnp.int32), BAD_CHOICE)

    def learn(self, state: Any, arm: Array, reward: Any, step: Step) -> Any:
        """The state after a reward in the environment's own units."""
        if self.env.binary:
            reward = reward == self.env.reward_range[1]  # type: ignore[index]
        elif self.env.reward_range is not None:
            reward = self.terms.seen(reward)
        learnt = self.policy.update(_own_copy(state), arm, reward.astype(jnp.float32), step)
        return next_state(method_name(self.policy, "update"), learnt, state)

    def is_valid(self, reward: Array) -> Array:
        """Whether a reward is finite, and in keeping with the declared range."""
        if self.env.reward_range is None:
            return jnp.isfinite(reward)
        low, high = self.env.reward_range
        if self.env.binary:
            return (reward == low) | (reward == high)
        rounding = 2**-21 * jnp.maximum(abs(low), abs(high))
        return (reward >= low - rounding) & (reward <= high + rounding)


def _own_copy(state: Any) -> Any:
    """A method may change the containers that it is given."""
    return jax.tree.map(lambda leaf: leaf, state)
