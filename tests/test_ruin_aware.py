import functools

import jax
import numpy as np
import paper
import pytest
from scipy import integrate, special, stats

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.numerics.beta_ruin import beta_above_half, beta_survival_log_odds

BUDGET, HORIZON = 7, 120
ENV = jb.envs.Gambler([0.4, 0.5, 0.55, 0.62], BUDGET)


def mean_survival(a, b, budget):
    """Eq. 1 averaged over Beta(a, b), by adaptive quadrature."""
    low, high = max(0.5, special.betaincinv(a, b, 1e-12)), special.betainccinv(a, b, 1e-12)

    def integrand(p):
        log_density = special.xlogy(a - 1, p) + special.xlog1py(b - 1, -p) - special.betaln(a, b)
        return (1 - (1 / p - 1) ** budget) * np.exp(log_density)

    bend = [np.clip(0.5 + 4 / budget, low, high)]
    return integrate.quad(integrand, low, high, points=bend, epsabs=1e-9)[0] if high > low else 0.0


def test_posterior_chances_from_no_pulls_to_a_million():
    generator = np.random.default_rng(0)
    n = np.floor(10 ** generator.uniform(0, 6, 400)) - 1
    s = np.clip(np.round(n / 2 + 1.5 * np.sqrt(n) * generator.normal(size=400)), 0, n)
    s[:100] = np.round(generator.uniform(size=100) * n[:100])
    arguments = 1 + s, 1 + n - s, np.floor(10 ** generator.uniform(0, 3, 400))
    a, b, budget = map(np.float32, arguments)
    np.testing.assert_allclose(jax.jit(beta_above_half)(a, b), stats.beta.sf(0.5, *arguments[:2]), atol=1e-5)
    log_odds = np.asarray(jax.jit(beta_survival_log_odds)(a, b, budget), float)
    assert np.isfinite(log_odds).all()
    np.testing.assert_allclose(special.expit(log_odds), np.vectorize(mean_survival)(*arguments), atol=1e-4)


def unpulled_first(formula):
    return lambda s, n, t, b: np.where(n == 0, 1e9, formula(s, np.maximum(n, 1), t, b))


def within_share(formula):
    return lambda s, n, t, b: np.where(2 * s - n > -BUDGET / 4, formula(s, n, t, b), -1e9)


def careful(formula, threshold):
    def scores(s, n, t, b):
        means = s / np.maximum(n, 1)
        return np.where((b <= threshold) & (means.max(-1, keepdims=True) > 0.5), means, formula(s, n, t, b))

    return scores


ucb1 = unpulled_first(lambda s, n, t, b: s / n + np.sqrt(2 * np.log(np.maximum(t, 1)) / n))
FORMULAS = {
    policies.GamblerUCB: unpulled_first(lambda s, n, t, b: s / n + np.sqrt(0.5 * np.log(b) / n)),
    policies.GamblerBayesUCB: lambda s, n, t, b: stats.beta.isf(1 / np.maximum(b, 2), 1 + s, 1 + n - s),
    policies.PositiveGambler: unpulled_first(
        lambda s, n, t, b: stats.beta.sf(0.5, 1 + s, 1 + n - s) + np.sqrt(2 * np.log(b) / n)
    ),
    policies.BanditGambler: unpulled_first(
        lambda s, n, t, b: np.vectorize(functools.cache(mean_survival))(1 + s, 1 + n - s, b)
    ),
    policies.Exploit: within_share(unpulled_first(lambda s, n, t, b: s / n)),
    policies.ExploitUCB: within_share(ucb1),
    lambda: policies.SafetyThreshold(policies.UCB1(), 8): careful(ucb1, 8),
}


def pulls_of(policy, env=ENV, repetitions=16):
    """For every pull: the arm, and the successes, pulls, round and budget before it."""
    key = jax.random.key(0)
    episodes = jb.rollout(env, policy, key, horizon=HORIZON, repetitions=repetitions, trajectory=True)
    arm, reward, budget = (np.asarray(x) for x in episodes.trajectory)
    pulled = arm[..., None] == np.arange(env.num_arms)
    s, n = (x.cumsum(axis=1) - x for x in (pulled & (reward[..., None] == 1), pulled))
    played = arm >= 0
    assert played.sum() > 500
    return arm[played], s[played], n[played], n[played].sum(1, keepdims=True), (budget - reward)[played, None]


def assert_plays_the_largest(policy, formula):
    arm, *record = pulls_of(policy)
    scores = formula(*record)
    np.testing.assert_allclose(scores[np.arange(len(arm)), arm], scores.max(axis=1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("make", FORMULAS, ids=lambda make: type(make()).__name__)
def test_every_step_follows_the_formula(make):
    assert_plays_the_largest(make(), FORMULAS[make])


@pytest.mark.parametrize("changes", [{}, {"strength": 12, "caution": 0.3}])
def test_ruin_aware_follows_its_formula(changes):
    policy = policies.RuinAware(**changes)
    field = {name: np.asarray(value, float) for name, value in vars(policy).items()}
    wins, losses = field["scenario_strength"] * [field["scenario_mean"], 1 - field["scenario_mean"]]

    def formula(s, n, t, b):
        # The odds from whole marginal likelihoods, where the policy updates them pull by pull.
        evidence = special.betaln(wins + s[..., None], losses + (n - s)[..., None])
        evidence = (evidence - special.betaln(wins, losses)).sum(axis=1)
        chances = special.softmax(
            evidence + np.log(field["scenario_odds"] * 0.4 ** field["scenario_tilt"]), 1
        )
        m, patience = (np.prod(field[name] ** chances, 1, keepdims=True) for name in ("strength", "patience"))
        lean, caution = (
            np.sum(field[name] * chances, 1, keepdims=True)
            + field[f"{name}_growth"] * np.log((HORIZON - t + 100) / 2000)
            for name in ("lean", "caution")
        )
        to_ruin = field["reach"] * m * (b / np.sqrt(m)) ** field["budget_power"]
        rounds = 1 / (1 / to_ruin + 1 / (patience * (HORIZON - t)))
        bonus = field["bonus"] * np.sqrt(np.log1p(rounds / (n + m))) - caution * rounds / to_ruin
        return (s + m * (0.5 + lean / (2 * np.sqrt(m)))) / (n + m) + bonus / np.sqrt(n + m)

    assert_plays_the_largest(policy, formula)


def test_ruin_aware_has_a_slope_where_its_bonus_rounds_to_zero():
    policy, arm = policies.RuinAware(), policies.ArmStatistics(1e9, 6e8, 4e8, 0)
    step = policies.Step(np.int32(99), 100.0, 4, 50.0, random=None, memory=policy.init_memory())

    def score(patience):
        changed = policies.RuinAware(patience=patience)
        return changed.score(arm, step._replace(summary=changed.summarize(arm, step)))

    assert jax.grad(score)(0.01) == pytest.approx(0, abs=1e-6)


def test_ruin_aware_needs_a_value_for_each_scenario():
    with pytest.raises(ValueError, match="lean has 2 values, and scenario_mean has 8 scenarios"):
        policies.RuinAware(lean=[0.5, 1])


def test_ruin_aware_beats_the_best_of_the_papers_learners():
    both = {"ours": policies.RuinAware(), "theirs": policies.EmpiricalMeans()}
    table = jb.compare(paper.ENV, both, horizon=5000, repetitions=20_000)
    assert table.difference("ours", "theirs").high < -0.02


def test_a_softmax_over_many_arms_draws_in_proportion():
    class Graded(policies.IndexPolicy):
        unpulled_first = False

        def score(self, arm, step):
            return 1000 + arm.position / 20

    result = jb.simulate(
        jb.envs.Bernoulli([0.5] * 53), policies.Softmax(Graded(), 1.0), horizon=500, repetitions=128
    )
    expected = special.softmax(np.arange(53) / 20) * 500 * 128
    assert stats.chisquare(result.pulls.sum(axis=0), expected).pvalue > 1e-4


@pytest.mark.parametrize(
    ("env", "policy", "message"),
    [
        (jb.envs.Bernoulli([0.5]), policies.RuinAware(), "RuinAware .* has no budget"),
        (jb.envs.Bernoulli([0.5]), policies.Softmax(policies.Exploit()), "Exploit .* has no budget"),
        (ENV, policies.BayesOptimal(), "needs 2 arms, got 4"),
        (jb.envs.Gambler([0.5, 0.5], 1), policies.BayesOptimal(), r"horizon .* 400\], got 401"),
    ],
)
def test_refusals(env, policy, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(env, policy, horizon=401, repetitions=1)


def best_over_histories(objective, problems, weights, budget, rounds):
    """Expectimax over whole histories, with the prior as weights on pairs of p."""
    if budget == 0 or rounds == 0:
        return weights.sum() * (budget if objective == "budget" else budget > 0)
    return max(
        best_over_histories(objective, problems, weights * p, budget + 1, rounds - 1)
        + best_over_histories(objective, problems, weights * (1 - p), budget - 1, rounds - 1)
        for p in problems.T
    )


@pytest.mark.parametrize("objective", ["survival", "budget"])
def test_the_bayes_optimum_equals_a_search_of_all_histories(objective):
    nodes, weights = special.roots_sh_jacobi(5, 4, 2)  # integrates Beta(2, 3) exactly up to degree 9
    pairs = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    expected = best_over_histories(
        objective, pairs, np.outer(weights, weights).ravel() / weights.sum() ** 2, 2, 7
    )
    assert policies.BayesOptimal(objective, 2, 3).value(2, 7) == pytest.approx(expected, rel=1e-12)
    pairs = np.array([[0.75, 0.25], [0.0, 0.625], [0.5, 1.0]])
    expected = best_over_histories(objective, pairs, np.full(3, 1 / 3), 2, 7)
    assert policies.BayesOptimal(objective, problems=pairs).value(2, 7) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("objective", ["survival", "budget"])
def test_the_bayes_optimal_policy_attains_its_value_and_leads(objective):
    env, best = jb.envs.RandomGambler(arms=2, budget=3), policies.BayesOptimal(objective)
    table = jb.compare(env, {"best": best, "ucb": policies.UCB1()}, horizon=100, repetitions=50_000)
    values = table["best"].per_episode(objective).astype(float)
    assert values.mean() == pytest.approx(best.value(3, 100), abs=4 * stats.sem(values))
    assert table.difference("best", "ucb", objective).low > 0


def test_drawn_problems():
    env = jb.envs.RandomBernoulli(arms=3, low=0.2, high=0.7, a=2, b=0.5)
    result = jb.simulate(env, policies.FixedArm(0), horizon=400, repetitions=20_000)
    assert stats.kstest(result.best_mean, lambda x: stats.beta.cdf(x, 2, 0.5, 0.2, 0.5) ** 3).pvalue > 1e-4
    luck = result.final_budget - (400 * result.best_mean - result.regret)
    assert luck.mean() == pytest.approx(0, abs=4 * float(stats.sem(luck)))
    assert luck.std() < 10.2  # no more than a binomial's, so the rewards follow the episode's own p


def test_shuffling_puts_each_arm_anywhere():
    env = jb.envs.Shuffled(jb.envs.Gambler([0, 0, 1], budget=5))
    table = jb.compare(
        env, {"best": policies.BestArm(), "first": policies.FixedArm(0)}, horizon=9, repetitions=9000
    )
    assert (table["best"].final_budget == 14).all()
    assert stats.chisquare(table["best"].pulls.sum(axis=0) / 9).pvalue > 1e-4
    np.testing.assert_array_equal(table["first"].ruined, table["best"].pulls[:, 0] == 0)
