"""Random numbers that keep the episodes of similar policies together."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxbandits.engine.setup import Packed
from jaxbandits.envs.wrapper import EnvironmentWrapper
from jaxbandits.numerics import Random
from jaxbandits.numerics.choice import look_up


class _ByPull(EnvironmentWrapper):
    def init(self, random: Random) -> tuple[Array, Any]:
        return jnp.zeros(self.num_arms, jnp.int32), self.env.init(random)

    def step(self, state: tuple[Array, Any], arm: Array, random: Random) -> tuple[Any, Array]:
        pulls, inner = state
        inner, reward = self.env.step(inner, arm, random.child(arm)._replace(counter=look_up(pulls, arm)))
        return (pulls + (jnp.arange(self.num_arms) == arm), inner), reward

    def episode_means(self, state: tuple[Array, Any]) -> Array | None:
        return self.env.episode_means(state[1])

    def observe(self, state: tuple[Array, Any]) -> Any:
        return self.env.observe(state[1])

    def outcomes(self, state: tuple[Array, Any]) -> dict[str, Array]:
        return self.env.outcomes(state[1])


def coupled(packed: Packed) -> Packed:
    """The same run, with an arm's nth pull meeting the same luck in whichever round it comes.

    No number is used twice, so the episodes keep their distribution. With luck by the round, one different
    choice would hand all later luck to other arms.
    """
    setup = packed.unpack()
    return Packed.of(dataclasses.replace(setup, env=_ByPull(setup.env)))
