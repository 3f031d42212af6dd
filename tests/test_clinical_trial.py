"""Beta priors under risk and a switching cost: the index, and the policy that follows it."""

import jax
import numpy as np
import pytest
from brute_force import one_step

import jaxbandits as jb
from jaxbandits.risk import MeanSemideviation

DISCOUNT, FEE = 0.8, 0.15


def worth(a, b, risk, rate, depth=45):
    """The cost of playing on against `rate`, by backward induction."""
    values = np.zeros(depth + 1)
    for pulls in reversed(range(depth)):
        ahead, chances = DISCOUNT * np.minimum(values, 0), (a + np.arange(pulls + 1)) / (a + b + pulls)
        values = rate + np.array(
            [
                one_step(risk, np.array([ahead[i + 1] - 1, ahead[i]]), np.array([p, 1 - p]))
                for i, p in enumerate(chances)
            ]
        )
    return values[0]


@pytest.mark.parametrize("fee", [0, FEE, 4])
def test_at_the_index_entering_ties_with_retiring(fee):
    risk = MeanSemideviation(0.75)
    index = float(jb.markov.bernoulli_index(3, 2, DISCOUNT, risk, fee))
    assert fee + worth(3, 2, risk, index) == pytest.approx(0, abs=2e-4)


def test_the_policy_plays_the_largest_of_stay_and_switch():
    risk, env = MeanSemideviation(0.75), jb.envs.Bernoulli([0.4, 0.5, 0.6])
    policy = jb.policies.Gittins(DISCOUNT, risk=risk, switching_cost=FEE)
    trajectory = jb.rollout(
        env, policy, jax.random.key(0), horizon=40, repetitions=16, trajectory=True
    ).trajectory
    pulled = np.asarray(trajectory.arm)[..., None] == np.arange(3)
    won = np.asarray(trajectory.reward)[..., None] > 0
    wins, losses = (x.cumsum(axis=1) - x for x in (pulled & won, pulled & ~won))
    last = np.roll(pulled, 1, axis=1) & (np.arange(40) > 0)[:, None]

    def shortfall(risk, fee):
        stay, switch = (jb.markov.bernoulli_index(1 + wins, 1 + losses, DISCOUNT, risk, s) for s in (0, fee))
        indices = np.where(last, stay, switch)
        return (indices.max(axis=-1).ravel() - indices[pulled]).max()

    assert shortfall(risk, FEE) < 4e-4
    assert shortfall(risk, 0) > 0.01
    assert shortfall(MeanSemideviation(0), FEE) > 0.002
