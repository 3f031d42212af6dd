"""A policy one decision at a time, for live use."""

import functools
from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbandits.core.labels import Names
from jaxbandits.core.modules import describe, label_of
from jaxbandits.core.ranges import Range, check_count
from jaxbandits.core.tracing import depends_on, is_traced
from jaxbandits.engine.budget import Budget
from jaxbandits.engine.episodes import BAD_CHOICE, RUINED
from jaxbandits.engine.packing import pack
from jaxbandits.engine.player import Player
from jaxbandits.engine.setup import MAX_HORIZON, Packed, check_key, key_from_seed
from jaxbandits.envs.live import LiveArms
from jaxbandits.numerics.random import seed_words
from jaxbandits.policies import Policy, Step
from jaxbandits.storage import files

_OUT_OF_TIME = -9


class AgentState(NamedTuple):
    """All that an `Agent` has learnt, as a tree of arrays.

    Attributes:
        round: the rewards seen, int32.
        pulls: [K], how many of them each arm paid.
        policy: the policy's own state.
        budget: the rewards so far, with the first budget; read it with `Agent.budget`.
        words, episode: where its random numbers come from.
    """

    round: Array
    pulls: Array
    policy: Any
    budget: Budget
    words: Array
    episode: Array


class Agent:
    """A policy that makes one decision at a time. Its methods are pure: they work in a loop and under `jit`.

    It chooses and learns with the engine's own code, so the same rewards and key give the same choices.

    Args:
        policy: any policy that does not need the arms' true means.
        arms: their number K, or their names.
        values: every reward that can be paid, such as `[0, 1]`.
        reward_range: in place of that, the least and the greatest reward.
        noise: in place of either, the standard deviation of unbounded rewards; 1 by default.
        horizon: the number of decisions, for a policy that plans for it.
        budget: what there is to lose, in units of reward. Once it is gone, there is no more to select.
        break_even: the mean reward above which an arm is positive: 1/2 for values of 0 and 1, else 0.
        observation: an example of the tree of arrays that `select` and `update` will show the policy.

    >>> from jaxbandits.policies import Thompson
    >>> agent = Agent(Thompson(), ["old", "new"], values=[0, 1])
    >>> state = agent.replay(agent.init(jax.random.key(0)), ["old", "new"] * 20, [0, 1] * 20)
    >>> agent.arm_names[agent.select(state)]
    'new'
    """

    def __init__(
        self,
        policy: Policy,
        arms: int | Sequence[str],
        *,
        values: Any = None,
        reward_range: Any = None,
        noise: Any = None,
        horizon: int | None = None,
        budget: Any = None,
        break_even: float | None = None,
        observation: Any = (),
    ) -> None:
        self.policy = policy
        self.arms = LiveArms.of(arms, values, reward_range, noise, budget, break_even, observation)
        self.horizon = None if horizon is None else check_count("horizon", horizon, high=MAX_HORIZON)
        self._packed = pack(self.arms, policy, key_from_seed(0), self.horizon or MAX_HORIZON)
        state = _init(self._packed, key_from_seed(0), np.uint32(0))
        self._plans = depends_on(functools.partial(_after_a_round, self._packed, state), np.int32(1))
        if horizon is None and (self._plans or not type(policy).prepare.__module__.startswith("jaxbandits.")):
            raise ValueError(
                f"{type(policy).__name__} plans for the number of decisions; give the agent a horizon"
            )

    def __repr__(self) -> str:
        return f"Agent({label_of(self.policy)}, {self.arms.names or self.arms.num_arms})"

    @property
    def arm_names(self) -> Names:
        """The K arms' names; their numbers as text, if they have none."""
        return self.arms.names or tuple(map(str, range(self.arms.num_arms)))

    def init(self, key: Array, episode: Any = 0) -> AgentState:
        """The state before any reward.

        Args:
            key: a JAX key, from which all the agent's draws follow.
            episode: which episode of `rollout` with that key has the same draws.
        """
        episode = Range(0, 2**32 - 1, whole=True).check("episode", episode)
        return _init(self._packed, check_key(key), episode.astype(np.uint32))

    def select(self, state: AgentState, observation: Any = ()) -> Array:
        """The arm to pull, as an int32 from 0 to K - 1. The same state gives the same arm.

        Ruin, a NaN score, or passing a horizon that the policy plans for is an error; under `jit`, it is -1.
        """
        arm, status = _select(self._packed, self._checked(state), self._observed(observation), self._plans)
        if not is_traced(status) and (code := int(status)) < 0:
            causes = {
                RUINED: "the agent's budget is gone",
                BAD_CHOICE: f"policy {type(self.policy).__name__} gave a NaN score, or no valid arm",
                _OUT_OF_TIME: f"{type(self.policy).__name__} planned for only {self.horizon} decisions",
            }
            raise ValueError(f"{causes[code]}, in round {int(state.round) + 1}")
        return arm

    def chances(self, state: AgentState, observation: Any = ()) -> Array:
        """Shape [K]: the probability with which `select` gives each arm, over the agent's keys.

        It is an error where the policy does not define it, as when its scores are random draws.
        """
        chances = _chances(self._packed, self._checked(state), self._observed(observation))
        if chances is None:
            raise ValueError(f"{type(self.policy).__name__} draws at random, and does not define its chances")
        return chances

    def update(self, state: AgentState, arm: Any, reward: Any, observation: Any = ()) -> AgentState:
        """The state after a reward.

        Args:
            state: the state before it.
            arm: the arm's number or name. It need not be the one selected.
            reward: in its own units. One outside the declared values or range is an error, also under `jit`.
            observation: what was seen before the pull.
        """
        arm, reward = self.arms.checked(arm, reward, ndim=0)
        return _update(self._packed, self._checked(state), arm, reward, self._observed(observation))

    def replay(self, state: AgentState, arms: Any, rewards: Any, observations: Any = ()) -> AgentState:
        """`update` for each row of a log, in order.

        Args:
            state: the state before it.
            arms, rewards: [N] each.
            observations: a tree of arrays with a first axis of N, if the policy is shown any.
        """
        log = *self.arms.checked(arms, rewards, ndim=1), self._observed(observations)
        return _replay(self._packed, self._checked(state), log)

    def budget(self, state: AgentState) -> Array:
        """The first budget, if any, plus the rewards so far, in units of reward."""
        return state.budget.value(self._packed.unpack().units)

    def save(self, state: AgentState, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write `state` as an .npz file, for `load`. An existing file is kept unless `overwrite`."""
        leaves = list(map(np.asarray, jax.tree.leaves(self._checked(state))))
        files.save_archive(
            path, "state of an agent", {"agent": self._description(), "leaves": leaves}, overwrite=overwrite
        )

    def load(self, path: str | PathLike) -> AgentState:
        """The state that `save` wrote, which must be of an agent with the same policy and arms."""
        kind, tree = files.load_archive(path)
        if kind != "state of an agent":
            raise ValueError(f"{path} holds a {kind}, not the state of an agent")
        for name, ours in self._description().items():
            if tree["agent"][name] != ours:
                raise ValueError(f"{path} is of an agent whose {name} is {tree['agent'][name]}, not {ours}")
        like, structure = jax.tree.flatten(self.init(key_from_seed(0)))
        if [(x.shape, x.dtype) for x in like] != [(x.shape, x.dtype) for x in tree["leaves"]]:
            raise ValueError(
                f"{path} holds a state of another form than {type(self.policy).__name__} now keeps"
            )
        return jax.tree.unflatten(structure, map(jnp.asarray, tree["leaves"]))

    def _description(self) -> dict[str, Any]:
        return describe(
            {"policy": self.policy, "arms": self.arms, "horizon": self.horizon if self._plans else None}
        )

    def _checked(self, state: Any) -> AgentState:
        if not isinstance(state, AgentState) or state.pulls.shape != (self.arms.num_arms,):
            raise TypeError(f"state must come from the init or update of this agent, got {state!r:.200}")
        return state

    def _observed(self, observation: Any) -> Any:
        if jax.tree.structure(observation) != jax.tree.structure(self.arms.observation):  # type: ignore[operator]
            raise ValueError(f"observation must be like {self.arms.observation!r}, got {observation!r:.200}")
        return observation


def _turn(packed: Packed, state: AgentState, observation: Any) -> tuple[Player, Step, Array]:
    player = Player(packed.unpack(), state.words)
    random = player.random(state.episode, state.round)
    step = player.step(random, state.budget.value(player.setup.units), observation, None)
    return player, step, player.luck(random)[0]


@jax.jit
def _init(packed: Packed, key: Array, episode: Array) -> AgentState:
    setup, words, zero = packed.unpack(), seed_words(key), jnp.int32(0)
    player, budget = Player(setup, words), Budget.of(setup.env, setup.units)
    policy = player.start(
        player.random(episode, zero), budget.value(setup.units), setup.env.observe(()), None
    )
    return AgentState(zero, jnp.zeros(setup.env.num_arms, jnp.int32), policy, budget, words, episode)


@functools.partial(jax.jit, static_argnums=3)
def _select(packed: Packed, state: AgentState, observation: Any, plans: bool) -> tuple[Array, Array]:
    player, step, uniform = _turn(packed, state, observation)
    status = player.choose(state.policy, step, uniform)
    if plans:
        status = jnp.where(state.round < player.setup.horizon, status, _OUT_OF_TIME)
    if player.env.initial_budget is not None:
        status = jnp.where(state.budget.is_gone, RUINED, status)
    return jnp.maximum(status, -1), status


@jax.jit
def _chances(packed: Packed, state: AgentState, observation: Any) -> Array | None:
    player, step, uniform = _turn(packed, state, observation)
    if (chances := player.policy.chances(state.policy, step)) is not None:
        return chances
    if depends_on(
        lambda luck: player.choose(state.policy, step._replace(random=luck[0]), luck[1]),
        (step.random, uniform),
    ):
        return None
    return jax.nn.one_hot(player.choose(state.policy, step, uniform), step.num_arms, dtype=jnp.float32)


@jax.jit
def _update(packed: Packed, state: AgentState, arm: Array, reward: Array, observation: Any) -> AgentState:
    player, step, _ = _turn(packed, state, observation)
    reward = reward.astype(jnp.int32 if player.env.binary else jnp.float32)
    return state._replace(
        round=state.round + 1,
        pulls=state.pulls.at[arm].add(1),
        policy=player.learn(state.policy, arm, reward, step),
        budget=state.budget.add(reward, player.setup.units, where=True),
    )


@jax.jit
def _replay(packed: Packed, state: AgentState, log: Any) -> AgentState:
    return lax.scan(lambda state, row: (_update(packed, state, *row), None), state, log)[0]


def _after_a_round(packed: Packed, state: AgentState, horizon: Array) -> Any:
    """All that the policy does in a round, as a function of the horizon."""
    setup = packed.unpack()
    packed = Packed([horizon if array is setup.horizon else array for array in packed.arrays], packed.layout)
    observation, state = (
        setup.env.observe(()),
        state._replace(policy=_init(packed, setup.key, state.episode).policy),
    )
    arm = _select(packed, state, observation, False)[0]
    return _update(packed, state, arm, jnp.float32(0), observation).policy, arm
