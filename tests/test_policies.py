import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import exact_kl_bound
from paper import ENV, FIXED, LEARNERS, POLICIES, P
from scipy import stats

import jaxbandits as jb
from jaxbandits.numerics.random import Random, seed_words
from jaxbandits.policies import ArmStatistics, Step

REFERENCE = json.loads((Path(__file__).parent / "reference/gambler.json").read_text())[0]


@pytest.mark.parametrize("name", LEARNERS)
def test_learners_agree_with_the_compiled_loop(name):
    result = jb.simulate(ENV, LEARNERS[name], horizon=5000, repetitions=20_000, seed=0)
    expected = REFERENCE["simulated"][name]
    rate = expected["survival"]
    rate_error = np.sqrt(rate * (1 - rate) * (1 / 20_000 + 1 / expected["repetitions"]))
    budget_error = np.hypot(stats.sem(result.final_budget), expected["final_budget_se"])
    assert result.survival_rate().value == pytest.approx(rate, abs=4 * rate_error)
    assert result.final_budget.mean() == pytest.approx(expected["final_budget"], abs=4 * budget_error)


@pytest.mark.parametrize("name", FIXED)
def test_fixed_arms_agree_with_exact_values(name):
    policy, arm = FIXED[name]
    result = jb.simulate(ENV, policy, horizon=5000, repetitions=20_000, seed=0)
    exact = REFERENCE["exact_fixed_arms"][arm]
    assert result.pulls.sum() == result.pulls[:, arm].sum()
    assert stats.binomtest(int((~result.ruined).sum()), 20_000, exact["survival"]).pvalue > 1e-4
    assert result.final_budget.mean() == pytest.approx(
        exact["final_budget"], abs=4 * stats.sem(result.final_budget) + 1e-9
    )


def ranks(random):
    """A stream's two words as float64 uniforms."""
    return [np.asarray(word, np.float64) / 2**32 for word in random.bits()]


def thompson(s, n, t, random):
    words = [
        np.stack(each, axis=-1)
        for each in zip(*[ranks(random.child("policy").child(i)) for i in range(10)], strict=True)
    ]
    wins, losses = (
        stats.gamma.ppf((u + 0.5) % 1, 1 + count) for u, count in zip(words, (s, n - s), strict=True)
    )
    return wins / (wins + losses)


def unpulled_first(formula):
    return lambda s, n, t, random: np.where(
        n == 0, 1e9, formula(s, np.maximum(n, 1), np.log(np.maximum(t, 1)))
    )


FORMULAS = {
    "empirical_means": (unpulled_first(lambda s, n, log_t: s / n), 0),
    "epsilon_greedy": (unpulled_first(lambda s, n, log_t: s / n), 0),
    "empirical_sum": (unpulled_first(lambda s, n, log_t: 2 * s - n), 0),
    "ucb1": (unpulled_first(lambda s, n, log_t: s / n + np.sqrt(2 * log_t / n)), 1e-6),
    "kl_ucb": (unpulled_first(lambda s, n, log_t: exact_kl_bound(s / n, log_t / n)), 1e-5),
    "bayes_ucb": (lambda s, n, t, random: stats.beta.ppf(1 - 1 / (t + 1), 1 + s, 1 + n - s), 1e-4),
    "thompson": (thompson, 1e-3),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_every_step_follows_the_formula(name):
    horizon, count, key = 300, 16, jax.random.key(1)
    episodes = jb.rollout(ENV, LEARNERS[name], key, horizon=horizon, repetitions=count, trajectory=True)
    arm, reward, budget = (np.asarray(x) for x in episodes.trajectory)
    pulled = arm[..., None] == np.arange(10)
    won = pulled & (reward[..., None] == 1)
    s, n = (x.cumsum(axis=1) - x for x in (won, pulled))
    random = Random(
        tuple(seed_words(key)), jnp.arange(count, dtype=jnp.uint32)[:, None], jnp.arange(horizon)[None]
    )
    choice, luck = ranks(random.child("round"))

    formula, tolerance = FORMULAS[name]
    scores = formula(s, n, np.arange(horizon)[:, None], random)
    best = np.take_along_axis(scores, arm[..., None], axis=-1)[..., 0] >= scores.max(axis=-1) - tolerance
    if name == "epsilon_greedy":
        best = np.where(choice < 0.1, arm == np.floor(choice * 100), best)
    playing = np.column_stack([np.full(count, True), budget[:, :-1] > 0])
    assert playing.sum() > 2000
    assert best[playing].all()
    np.testing.assert_array_equal(arm >= 0, playing)
    np.testing.assert_array_equal(reward, playing * np.where(luck < P[arm], 1, -1))
    np.testing.assert_array_equal(budget, 10 + reward.cumsum(axis=1))
    np.testing.assert_array_equal(episodes.pulls, pulled.sum(axis=1))


def score_of(policy, *, successes, pulls, t):
    arm = ArmStatistics(*map(jnp.float32, (pulls, successes, pulls - successes)), position=0)
    return policy.score(arm, Step(jnp.int32(t), horizon=1000.0, num_arms=2, budget=10.0, random=None))


def test_an_idle_arms_bonus_grows():
    assert score_of(jb.policies.UCB1(), successes=0, pulls=1, t=100) == pytest.approx(3.035, abs=5e-4)


def test_kl_ucb_second_order_term():
    level = np.log(100) + 3 * np.log(np.log(100))
    expected = exact_kl_bound(np.array(0.3), level / 10)
    assert score_of(jb.policies.KLUCB(c=3), successes=3, pulls=10, t=100) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", LEARNERS)
def test_fresh_arms_are_equally_likely(name):
    pulls = jb.simulate(ENV, LEARNERS[name], horizon=1, repetitions=30_000).pulls.sum(axis=0)
    assert stats.chisquare(pulls).pvalue > 1e-4


class Favourites(jb.policies.IndexPolicy):
    scores: jax.Array
    unpulled_first = False

    def score(self, arm, step):
        return self.scores[arm.position]


@pytest.mark.parametrize(
    ("arms", "tied"), [(3, [0, 1, 2]), (5, [0, 1]), (5, [1, 4]), (101, [0, 1, 2, 50, 100])]
)
def test_tied_arms_are_equally_likely(arms, tied):
    policy = Favourites(jnp.zeros(arms).at[np.array(tied)].set(1))
    pulls = jb.simulate(jb.envs.Bernoulli([0.5] * arms), policy, horizon=200, repetitions=256).pulls.sum(
        axis=0
    )
    assert pulls[tied].sum() == pulls.sum()
    assert stats.chisquare(pulls[tied]).pvalue > 1e-4


def test_epsilon_of_one_explores_every_arm():
    result = jb.simulate(ENV, jb.policies.EpsilonGreedy(1), horizon=100, repetitions=2000)
    assert stats.chisquare(result.pulls.sum(axis=0)).pvalue > 1e-4


@pytest.mark.parametrize("name", LEARNERS)
def test_reward_coding_changes_no_action(name):
    envs = jb.envs.Gambler(P, budget=10**6), jb.envs.Bernoulli(P)
    gambler, plain = (jb.simulate(env, LEARNERS[name], horizon=400, repetitions=256) for env in envs)
    np.testing.assert_array_equal(gambler.pulls, plain.pulls)
    np.testing.assert_array_equal(gambler.final_budget - 10**6, 2 * plain.final_budget - 400)


def test_thompson_with_a_prior_below_one():
    env, prior, count = jb.envs.Bernoulli([1.0, 1.0]), 0.2, 100_000
    pulls = jb.simulate(env, jb.policies.Thompson(prior, prior), horizon=2, repetitions=count).pulls
    repeats = stats.beta.sf(
        stats.beta.ppf((np.arange(10_000) + 0.5) / 10_000, prior, 1 + prior), prior, prior
    ).mean()
    assert stats.binomtest(int((pulls.max(axis=1) == 2).sum()), count, repeats).pvalue > 1e-4


@pytest.mark.parametrize("name", POLICIES)
def test_smallest_sizes(name):
    policy = jb.policies.FixedArm(0) if name == "fixed" else POLICIES[name]
    env = jb.envs.Gambler([0.4 if name == "best_negative" else 0.6], budget=2)
    result = jb.simulate(env, policy, horizon=1, repetitions=1)
    assert result.pulls.tolist() == [[1]]
    assert "survival" in repr(result)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (jb.policies.WorstPositiveArm(), "WorstPositiveArm needs an arm .* above 0"),
        (jb.policies.BestNegativeArm(), "BestNegativeArm needs an arm .* below 0"),
        (jb.policies.FixedArm(2), "FixedArm's arm .* got 2"),
    ],
)
def test_a_missing_arm_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(jb.envs.Gambler([0.5, 0.5], budget=1), policy, horizon=1, repetitions=1)
