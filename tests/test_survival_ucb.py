"""SurvivalUCB: its formula, its freedom from units, and what it is for."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.envs import Budgeted, FiniteSupport, Gambler, Gaussian
from jaxbandits.policies import SurvivalUCB

KEY, HORIZON, EPISODES = jax.random.key(0), 300, 32
FIELDS = {"bonus": 0.7, "aversion": 0.3, "reach": 0.4, "strength": 50, "spread": 0.35}


def finite(unit=1.0):
    chances = [[0.4, 0, 0, 0.6], [0, 0.3, 0.7, 0], [0.1, 0.5, 0.1, 0.3]]
    return Budgeted(FiniteSupport(unit * np.array([-4, -1, 1, 5]), chances), unit * 12)


def gaussian(unit=1.0):
    return Budgeted(Gaussian(unit * np.array([0.5, 0.25, -0.125]), unit * np.array([3, 1, 0])), unit * 9)


def played(env, policy):
    return jb.rollout(env, policy, KEY, horizon=HORIZON, repetitions=EPISODES, trajectory=True)


def scores(paid, budget, left, widest, *, bonus, aversion, reach, strength, spread):
    """The manual's formula, in float64 and in units of reward, from each arm's list of rewards."""
    n, sums = np.array([len(x) for x in paid]), np.array([sum(x) for x in paid])
    means = sums / np.maximum(n, 1)
    squares = np.array([((np.array(x) - mean) ** 2).sum() for x, mean in zip(paid, means, strict=True)])
    typical = ((spread * widest) ** 2 + (squares / (n + 1)).sum()) / (
        1 + (np.maximum(n - 1, 0) / (n + 1)).sum()
    )
    prior = np.sqrt(max((sums / (n + 1)).max(), 0) ** 2 + typical / strength)
    v = (typical + squares + 6 * n / (n + 6) * (means - prior) ** 2) / (n + 1)
    k = 6 + v / prior**2
    count, to_ruin = n + k, (reach * budget / np.sqrt(typical)) ** 4 / len(paid)
    danger = left / (left + to_ruin)
    level = np.log1p(to_ruin * danger / (len(paid) * count)) / count
    caution = danger * (np.sqrt(v / count) + aversion * v / (budget + 6 * np.sqrt(typical)))
    return (
        (sums + k * prior) / count + bonus * np.sqrt(np.maximum(v, widest**2 * level / 4) * level) - caution
    )


@pytest.mark.parametrize(
    ("env", "widest"), [(finite(), 4.5), (gaussian(), 3), (Gambler([0.4, 0.55, 0.65], 6), 1)], ids=type
)
def test_every_choice_has_the_largest_score_by_the_formula(env, widest):
    trajectory = played(env, SurvivalUCB(**FIELDS)).trajectory
    choices = 0
    for arms, rewards in zip(np.asarray(trajectory[0])[:8], np.asarray(trajectory[1], float), strict=False):
        paid, budget = [[], [], []], float(env.initial_budget)
        for t, (arm, reward) in enumerate(zip(arms[arms >= 0], rewards, strict=False)):
            expected = scores(paid, budget, HORIZON - t, widest, **FIELDS)
            assert expected[arm] >= expected.max() - 1e-5 * widest
            paid[arm].append(reward)
            budget, choices = budget + reward, choices + 1
    assert choices > 3 * HORIZON


@pytest.mark.parametrize("problem", [finite, gaussian])
@pytest.mark.parametrize("power", [-80, -7, 10, 80])
def test_a_unit_that_is_a_power_of_two_changes_no_choice(problem, power):
    found, expected = (played(problem(unit), SurvivalUCB()).trajectory[0] for unit in (2.0**power, 1.0))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("problem", [finite, gaussian])
@pytest.mark.parametrize("unit", [1e-25, 0.01, 37, 1e25])
def test_another_unit_can_tip_only_a_near_tie(problem, unit):
    found, expected = (played(problem(each), SurvivalUCB()).trajectory[0] for each in (unit, 1.0))
    assert (found == expected).all(axis=1).mean() >= 0.9


def test_stakes_of_one_which_count_as_binary_give_the_choices_of_stakes_of_two():
    wins = np.array([0.4, 0.55, 0.65])
    doubled = Budgeted(FiniteSupport([2, -2], np.stack([wins, 1 - wins], axis=1)), 12)
    found, expected = (played(env, SurvivalUCB()).trajectory[0] for env in (Gambler(wins, 6), doubled))
    np.testing.assert_array_equal(found, expected)


def test_it_survives_and_grows_where_the_richest_arm_is_the_wildest():
    study = jb.studies.read(Path(__file__).parents[1] / "experiments/ruin_while_learning.toml")
    result = jb.simulate(study.env, SurvivalUCB(), horizon=study.horizon, repetitions=20_000, progress=False)
    assert result.survival_rate().low > 0.92
    assert result.mean_budget().low > 280


@pytest.fixture(scope="module")
def agent():
    return jb.Agent(SurvivalUCB(), ["steady", "other"], reward_range=(-10, 10), budget=100, horizon=100_000)


def choices_after(agent, log, steady, other):
    """1000 choices that follow `log`, while one arm pays `steady` and the other takes `other` in turn."""

    def turn(state, _):
        arm = agent.select(state)
        reward = jax.numpy.where(arm == 0, steady, jax.numpy.array(other)[state.pulls[1] % len(other)])
        return agent.update(state, arm, reward), arm

    return np.asarray(jax.lax.scan(turn, agent.replay(agent.init(KEY), *log), length=1000)[1])


def test_an_arm_that_has_paid_only_nothing_is_tried_again_but_seldom(agent):
    arms = choices_after(agent, ([0] * 10 + [1] * 40, [0] * 10 + [1.5, -0.5] * 20), 0.0, [1.5, -0.5])
    assert 0 < (arms == 0).sum() < 100


def test_a_sure_gain_does_not_keep_it_from_a_better_arm(agent):
    arms = choices_after(agent, ([0] * 47 + [1] * 3, [0.25] * 47 + [-1] * 3), 0.25, [3.0, -1.0])
    assert (arms[-500:] == 1).mean() > 0.9


def test_it_prefers_the_calm_arm_when_poor_and_the_rich_arm_when_rich():
    agent = jb.Agent(SurvivalUCB(), ["calm", "wild", "drain"], noise=8, budget=5, horizon=2000)
    known = agent.replay(agent.init(KEY), [0, 0, 1, 1] * 200, [1.2, -0.8, 8.3, -7.7] * 200)
    rich, poor = (agent.replay(known, [2] * 200, [-loss] * 200) for loss in (0.25, 1))
    assert [agent.arm_names[agent.select(state)] for state in (rich, poor)] == ["wild", "calm"]


def test_its_scores_have_finite_slopes_from_ruin_to_riches():
    terms, pulls = jb.policies.Terms(sigma=1.0), np.array([0, 5, 1e9], np.float32)

    def total_score(policy, budget):
        extra = jax.vmap(lambda _: policy.init_extra())(pulls)
        arms = jb.policies.ArmStatistics(pulls, 0 * pulls, pulls, np.arange(3), extra)
        step = jb.policies.Step(np.int32(9), np.float32(9), 3, budget, None, terms=terms)
        return policy.score(arms, step._replace(summary=policy.summarize(arms, step))).sum()

    budgets = np.array([-1, 0, 1e-30, 1, 1e30], np.float32)
    found = jax.jit(jax.vmap(jax.value_and_grad(total_score), (None, 0)))(SurvivalUCB(), budgets)
    assert np.isfinite(jax.tree.leaves(found)).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [("bonus", -1), ("aversion", np.nan), ("reach", 0), ("strength", 0), ("spread", [1, 2])],
)
def test_a_bad_field_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        SurvivalUCB(**{name: value})


def test_it_needs_a_budget_and_a_horizon():
    with pytest.raises(ValueError, match="Gaussian has no budget"):
        jb.simulate(Gaussian([0, 1]), SurvivalUCB(), horizon=5, repetitions=2)
    with pytest.raises(ValueError, match="give the agent a horizon"):
        jb.Agent(SurvivalUCB(), 2, budget=5)
