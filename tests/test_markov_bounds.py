"""Bounds, the lookahead policy and gaps, against the exact optimum."""

import brute_force
import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

pytestmark = pytest.mark.usefixtures("unoptimised")


def wearing(seed, count=3, states=10, fee=3):
    return markov.Bandit(markov.wearing_machines(count, states, seed=seed), 0.95, fee)


def random_bandit(rng, *, pairs=False, **penalties):
    """Three arms of three states, with rewards or costs, and each penalty there or not."""
    mean = rng.choice([-5, 0, 3])
    arms = [brute_force.random_arm(rng, 3, sparse=rng.random() < 0.7, mean=mean) for _ in range(3)]

    def fees(*shape):
        return rng.exponential(1, shape) * rng.choice([0, 0.3, 3])

    switching = fees(4, 3) * (1 - np.eye(4, 3)) if pairs else fees(3)
    drawn = {"leaving_costs": fees(3), "delays": rng.integers(3, size=3) * rng.integers(2)}
    drawn["setup_costs"] = None if pairs else fees(3)
    return markov.Bandit(arms, rng.choice([0, 0.5, 0.9, 0.97]), switching, **drawn | penalties)


def optimum(bandit, risk):
    value = np.asarray(markov.solve(bandit, risk).value)
    return (value if bandit.setup_costs is None else value[0])[-1].flat[0]


@pytest.mark.parametrize("pairs", [False, True])
def test_the_optimum_lies_between_the_bounds(pairs):
    rng = np.random.default_rng(pairs)
    for _ in range(40):
        bandit = random_bandit(rng, pairs=pairs)
        risk = MeanAVaR(rng.random(), 0.95 * rng.random()) if pairs else MeanSemideviation(rng.random())
        found = markov.bounds(bandit, risk)
        assert found.low <= optimum(bandit, risk) <= found.high


def test_bounds_are_tight_where_the_relaxations_lose_nothing():
    rng, neutral = np.random.default_rng(0), MeanSemideviation(0)
    arms = [brute_force.random_arm(rng, 3) for _ in range(3)]
    ordinary = markov.Bandit(arms, 0.9, setup_costs=[1, 2, 0.5])
    assert markov.bounds(ordinary, neutral).low == pytest.approx(optimum(ordinary, neutral), rel=1e-4)
    alone, risk = markov.Bandit(arms[:1], 0.9, 2, delays=1, leaving_costs=1), MeanSemideviation(1)
    np.testing.assert_allclose(
        markov.bounds(alone, risk)[:2], brute_force.values(alone, risk)[1, 0], rtol=1e-7
    )
    free = markov.Bandit([markov.Arm(np.eye(3), np.zeros((3, 3)))] * 3, 0.9)
    np.testing.assert_allclose(markov.bounds(free, risk)[:2], 0, atol=1e-12)


def test_bounds_refuse_a_horizon():
    with pytest.raises(ValueError, match="finite horizon"):
        markov.bounds(markov.Bandit(markov.wearing_machines(2), 0.9, horizon=5), Expectation())


def test_on_wearing_machines_bounds_are_narrow_and_the_lookahead_loses_little():
    risk, widths, losses = MeanSemideviation(0.5), [], []
    for seed in range(6):
        bandit = wearing(seed)
        best, found = markov.solve(bandit, risk), markov.bounds(bandit, risk)
        assert found.low <= best.value[3, 0, 0, 0] <= found.high
        widths.append((found.high - found.low) / -best.value[3, 0, 0, 0])
        indices = markov.bandit_indices(bandit, risk)
        tables = markov.lookahead_policy(bandit, risk, indices), markov.index_policy(bandit, indices)
        losses.append([markov.assess(bandit, risk, table, best).start_gap for table in tables])
    ours, by_index = np.mean(losses, axis=0)
    assert np.mean(widths) <= 0.04
    assert ours <= 0.007 < 0.02 < by_index


def test_wearing_machines_follow_their_description():
    (arm,) = markov.wearing_machines(1, 10)
    rows, rewards = np.asarray(arm.transitions), -arm.move_costs
    np.testing.assert_allclose(rows[5], [0, 0, 0, 0, 0, 0.475, 0.35, 0.15, 0, 0.025])
    np.testing.assert_allclose(rows[8, 8:], [0.463, 0.537])
    np.testing.assert_allclose(rewards[:, -1], [*[-20] * 9, 0])
    assert rows[9, 9] == 1


def test_gaps_from_the_start_and_over_states_stay_finite():
    bandit, risk = wearing(0), MeanSemideviation(0.5)
    policy = np.zeros(bandit.table_shape, int)
    best, value = markov.solve(bandit, risk).value, markov.evaluate(bandit, risk, policy).value
    found = markov.assess(bandit, risk, policy, start=[2, 0, 5])
    assert found.gap == np.inf
    assert found.start_gap == pytest.approx(1 - value[3, 2, 0, 5] / best[3, 2, 0, 5])
    assert found.mean_gap == pytest.approx((value - best).mean() / np.abs(best).mean())
    with pytest.raises(ValueError, match="start must give a state of each arm"):
        markov.assess(bandit, risk, policy, start=[0, 0, 10])


def test_without_later_fees_the_lookahead_is_the_index_policy():
    rng, risk = np.random.default_rng(0), MeanSemideviation(0.5)
    for _ in range(5):
        arms = [brute_force.random_arm(rng, 3) for _ in range(3)]
        bandit = markov.Bandit(arms, 0.9, setup_costs=rng.random(3))
        indices = markov.bandit_indices(bandit, risk)
        np.testing.assert_array_equal(
            markov.lookahead_policy(bandit, risk, indices), markov.index_policy(bandit, indices)
        )


def test_the_simulated_lookahead_has_the_value_of_its_table():
    bandit, neutral = wearing(1), MeanSemideviation(0)
    env = jb.envs.Markov(bandit)
    result = jb.simulate(env, jb.policies.MarkovLookahead(neutral), horizon=200, repetitions=3000)
    costs = result.outcomes["discounted_cost"]
    exact = markov.evaluate(bandit, neutral, markov.lookahead_policy(bandit, neutral)).value[3, 0, 0, 0]
    assert abs(costs.mean() - exact) < 4 * costs.std() / len(costs) ** 0.5


def test_on_a_dozen_arms_the_lookahead_beats_the_indices():
    env = jb.envs.Markov(wearing(0, count=12))
    policies = {"ahead": jb.policies.MarkovLookahead(), "index": jb.policies.MarkovIndex()}
    results = jb.compare(env, policies, horizon=150, repetitions=500)
    assert results.difference("ahead", "index", "discounted_cost").high < 0


def test_float32_hides_no_gap():
    steady = markov.Arm.from_rewards([[0.8, 0.2], [0.6, 0.4]], np.add([4.8, 4.6], 1000))
    venture = markov.Arm.from_rewards([[0.7, 0.3], [0.5, 0.5]], np.add([[9, 3], [7, 2]], 1000))
    bandit, risk = markov.Bandit([steady, venture], 0.99, 2), MeanSemideviation(1)
    policy = markov.index_policy(bandit, markov.bandit_indices(bandit, risk))
    found = markov.assess(bandit, risk, policy)
    assert (found.absolute_gap, found.agreement) == (pytest.approx(1.556, abs=5e-4), pytest.approx(5 / 6))
    inside = jax.jit(markov.assess)(bandit, risk, policy)
    assert not inside.converged
    assert np.isnan(inside.agreement)


def test_a_simulation_tells_apart_indices_that_float32_merges():
    env = jb.envs.Markov(markov.Bandit([markov.Arm([[1]], [cost]) for cost in (1, 1 - 1e-9)], 0.9))
    episodes = jb.rollout(env, jb.policies.MarkovIndex(), jax.random.key(0), horizon=5, repetitions=1)
    assert episodes.pulls.tolist() == [[0, 5]]


def test_bernoulli_indices_are_float64_by_default(with_x64):
    ours = markov.bernoulli_index(3e7 + 1, 1e7, 0.9)
    with with_x64():
        assert ours == pytest.approx(float(markov.bernoulli_index(3e7 + 1, 1e7, 0.9)), abs=1e-14)
