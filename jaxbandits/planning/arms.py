"""An environment's arms as lists of moves. An arm with a fixed distribution is a chain of one state."""

from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.ranges import check_count
from jaxbandits.core.tracing import is_traced
from jaxbandits.envs import Atoms, Budgeted, Environment, Markov, Shuffled
from jaxbandits.envs.markov import fees_of
from jaxbandits.envs.probing import means_move
from jaxbandits.envs.units import units_of
from jaxbandits.markov import Arm


class Moves(NamedTuple):
    """One arm's moves that can happen, each once, in order of origin. The arrays have shape [moves]."""

    size: int
    origins: np.ndarray
    targets: np.ndarray
    rewards: np.ndarray
    chances: np.ndarray

    @classmethod
    def merged(cls, size: int, *columns: Any) -> "Moves":
        """From origins, targets, rewards and chances that may repeat, or have no chance."""
        origins, targets, rewards, chances = (x.ravel() for x in np.broadcast_arrays(*columns))
        order = np.lexsort((rewards, targets, origins))
        keys = [x[order[chances[order] > 0]] for x in (origins, targets, rewards, chances)]
        firsts = np.flatnonzero(np.append(True, np.diff(keys[:3]).any(axis=0)))
        origins, targets, rewards = (x[firsts] for x in keys[:3])
        chances = np.add.reduceat(keys[3].astype(float), firsts)
        return cls(size, origins, targets, rewards, chances / np.bincount(origins, chances)[origins])

    @property
    def mean(self) -> float:
        """The mean reward, with all states counting alike."""
        return float(self.chances @ self.rewards) / self.size


class KnownArms(NamedTuple):
    """All that a plan depends on. Amounts are in units of reward, or on a `Lattice` in its steps."""

    arms: list[Moves]
    fees: np.ndarray  # [K + 1 arms last played, K, first entry or later]; one row of 0 for fixed arms
    start: tuple[int, ...]
    budget: float
    rounds: int  # those in which anything moves
    units: float  # see `units_of`
    shuffled: bool

    @property
    def sizes(self) -> list[int]:
        return [arm.size for arm in self.arms]

    @property
    def rewards(self) -> np.ndarray:
        return np.concatenate([arm.rewards for arm in self.arms])


def known_arms(env: Environment, horizon: int, who: str) -> KnownArms:
    """Raises ValueError, in the name of `who`, unless the arms and the budget can be known."""
    if not isinstance(env, Environment):
        raise TypeError(f"env must be an Environment, such as jb.envs.Gambler(...), got {env!r}")
    if is_traced(env, horizon):
        raise ValueError(f"{who} is solved on the host, so the environment and the horizon cannot be traced")
    env.validate()
    if env.initial_budget is None:
        raise ValueError(f"{who} weighs a budget against ruin, and {type(env).__name__} has no budget")
    rounds, shuffled = check_count("horizon", horizon), False
    inner: Any = env
    # A subclass with a `step` of its own may pay otherwise than what it wraps.
    while type(inner).step in (Budgeted.step, Shuffled.step):
        inner, shuffled = inner.env, shuffled or isinstance(inner, Shuffled)
    if type(inner).step is Markov.step and not shuffled:
        bandit = inner.bandit.prepare()
        arms, fees = list(map(_moves_of, bandit.arms)), np.asarray(fees_of(bandit), float)
        start, rounds = tuple(np.asarray(inner.start).tolist()), min(rounds, bandit.horizon or rounds)
    else:
        arms = _fixed_arms(inner, who)
        fees, start = np.zeros((1, len(arms), 2)), (0,) * len(arms)
    # Through text, so that float32's 0.35 reads 0.35.
    budget = float(str(np.asarray(env.initial_budget)))
    return KnownArms(arms, fees, start, budget, rounds, units_of(env), shuffled)


def _moves_of(arm: Arm) -> Moves:
    groups = []
    for states, successors, chances, costs in arm.groups():
        origins = np.arange(arm.size) if states is None else states
        targets = np.arange(arm.size)[:, None] if successors is None else successors
        columns = origins, targets, -np.asarray(costs, float), np.asarray(chances, float)
        groups.append([x.ravel() for x in np.broadcast_arrays(*map(np.asarray, columns))])
    return Moves.merged(arm.size, *map(np.concatenate, zip(*groups, strict=True)))


def _fixed_arms(env: Environment, who: str) -> list[Moves]:
    name, atoms = type(env).__name__, env.distributions
    if atoms is None and env.binary and env.means is not None:
        low, high = env.reward_range  # type: ignore[misc]
        wins = (np.asarray(env.means, float) - low) / (high - low)
        atoms = Atoms.from_rows([low, high], np.stack([1 - wins, wins], axis=1))
    if not isinstance(atoms, Atoms) or means_move(env):
        raise ValueError(
            f"{who} needs Markov arms, or arms that pay finitely many values with fixed, known chances, and "
            f"those of {name} are neither. A class of your own gives them as Atoms, in `distributions`"
        )
    arms, values, chances = np.asarray(atoms.arm), *(np.asarray(x, float) for x in atoms[1:])
    sums = np.bincount(arms, chances)
    if len(sums) != env.num_arms or not np.allclose(sums, 1) or (chances < 0).any():
        raise ValueError(f"{name}.distributions must give each of {env.num_arms} arms chances that sum to 1")
    if not np.isfinite(values).all():
        raise ValueError(f"{name}.distributions must have finite values")
    each_arms = np.split(np.argsort(arms, kind="stable"), np.bincount(arms).cumsum()[:-1])
    return [Moves.merged(1, 0, 0, values[own], chances[own]) for own in each_arms]
