"""Each baseline and risk-aware policy against its formula, worked out in float64 from the raw rewards."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.numerics.random import Random, seed_words

HORIZON, ARMS, SEED = 400, 3, 4
VALUES, LOW, SPAN = np.array([-2, -0.5, 0.25, 1, 3]), -2, 5
CHANCES = [[0.02, 0.2, 0.4, 0.38, 0], [0.2, 0.2, 0.1, 0.2, 0.3], [0.05, 0.15, 0.4, 0.3, 0.1]]
FINITE = jb.envs.Budgeted(jb.envs.FiniteSupport(VALUES, CHANCES), budget=6)
NORMAL = jb.envs.Gaussian([1.0, 1.5, 1.2], [0.5, 2.0, 1.0])
COINS = jb.envs.Gambler([0.5, 0.6, 0.55], budget=8)


class Turn(NamedTuple):
    """One arm at one round."""

    paid: np.ndarray
    others: list  # what every arm has paid
    t: int
    ranks: np.ndarray  # [stream, 2]: the ranks of the arm's normal draws, then those of its children

    n = property(lambda self: len(self.paid))
    x = property(lambda self: (self.paid - LOW) / SPAN)
    level = property(lambda self: np.log(self.t) / self.n)


def cvar(values, weights, tail):
    """By Rockafellar and Uryasev's maximum, which needs no sorting."""
    return (values - np.maximum(values[:, None] - values, 0) @ weights / weights.sum() / tail).max()


def imed(a):
    best, p = max((paid.mean() - LOW) / SPAN for paid in a.others), a.x.mean()
    return -a.n * (special.rel_entr(p, best) + special.rel_entr(1 - p, 1 - best)) - np.log(a.n)


def marab(a):
    lowest, rounds = -(-3 * a.n // 10), -(-3 * a.t // 10)
    return np.sort(a.x)[:lowest].mean() - 0.05 * np.sqrt(np.log(rounds) / lowest)


def cvar_ucb(a):
    moved = 0.5 * np.sqrt(np.log(2 * HORIZON**2) / (2 * a.n))
    cdf = np.maximum((a.paid[:, None] <= VALUES).mean(axis=0) - moved, 0)
    return cvar(VALUES, np.diff(cdf[:-1], prepend=0, append=1), 0.25) / SPAN


def dirichlet(a, prior):
    shapes = (a.paid[:, None] == VALUES).sum(axis=0) + prior
    return np.where(shapes > 0, special.gammaincinv(np.maximum(shapes, 1), a.ranks[1:].ravel()[:5]), 0)


def mean_variance_thompson(a, sigma):
    mean = a.paid.mean() + sigma * special.ndtri(a.ranks[0, 0]) / np.sqrt(a.n)
    precision = special.gammaincinv((1 + a.n) / 2, a.ranks[0, 1]) / ((sigma**2 + a.n * a.paid.var()) / 2)
    return 2 * mean - 1 / precision


def gaussian_posterior(a):
    precision = 1 / 0.7**2 + a.n / 1.5**2
    return (1 / 0.7**2 + a.paid.sum() / 1.5**2) / precision + special.ndtri(a.ranks[0, 0]) / precision**0.5


def explore_then_commit(a):
    return -a.n if a.t < 7 * ARMS else a.paid[:7].mean()


CASES = {
    "ucb_v": (
        FINITE,
        policies.UCBV(zeta=1.2, c=0.1),
        lambda a: a.x.mean() + np.sqrt(2 * a.x.var() * 1.2 * a.level) + 0.3 * 1.2 * a.level,
    ),
    "ucb_tuned": (
        FINITE,
        policies.UCBTuned(),
        lambda a: a.x.mean() + np.sqrt(a.level * min(0.25, a.x.var() + np.sqrt(2 * a.level))),
    ),
    "moss": (
        FINITE,
        policies.MOSS(),
        lambda a: a.x.mean() + np.sqrt(max(np.log(HORIZON / ARMS / a.n), 0) / a.n),
    ),
    "imed": (FINITE, policies.IMED(), imed),
    "empirical_sum": (FINITE, policies.EmpiricalSum(), lambda a: a.paid.sum()),
    "explore_then_commit": (NORMAL, policies.ExploreThenCommit(7), explore_then_commit),
    "decaying_epsilon": (NORMAL, policies.DecayingEpsilon(c=4), lambda a: a.paid.mean()),
    "gaussian_ucb": (FINITE, policies.GaussianUCB(1.5), lambda a: a.paid.mean() + 1.5 * np.sqrt(2 * a.level)),
    "gaussian_thompson": (
        NORMAL,
        policies.GaussianThompson(),
        lambda a: a.paid.mean() + 2 * special.ndtri(a.ranks[0, 0]) / np.sqrt(a.n),  # the noisiest arm's sigma
    ),
    "gaussian_prior": (FINITE, policies.GaussianThompson(1.5, 1, 0.7), gaussian_posterior),
    "mv_lcb": (
        FINITE,
        policies.MVLCB(rho=2, c=0.1),
        lambda a: (2 * a.paid.mean() - a.paid.var()) / 25 + 0.54 * np.sqrt(np.log(HORIZON) / a.n),
    ),
    "mv_thompson": (FINITE, policies.MeanVarianceThompson(rho=2), lambda a: mean_variance_thompson(a, 2.5)),
    "marab": (FINITE, policies.MaRaB(tail=0.3, c=0.05), marab),
    "cvar_ucb": (FINITE, policies.CVaRUCB(tail=0.25, c=0.5), cvar_ucb),
    "cvar_thompson": (FINITE, policies.CVaRThompson(0.25), lambda a: cvar(VALUES, dirichlet(a, 1), 0.25)),
    "non_parametric_thompson": (
        FINITE,
        policies.NonParametricThompson(),
        lambda a: np.average(VALUES, weights=dirichlet(a, VALUES == 3)),
    ),
}
FROM_A_PRIOR = "gaussian_prior", "cvar_thompson", "non_parametric_thompson"


def played(env, policy):
    """Arms and rewards of a few episodes, after checking that both ways of simulating agree on many."""
    sizes = {"horizon": HORIZON, "repetitions": 300}
    episodes = jb.rollout(env, policy, jax.random.key(SEED), **sizes, trajectory=True)
    result = jb.simulate(env, policy, seed=SEED, **sizes)
    for field in ("pulls", "final_budget", "ruined"):
        np.testing.assert_array_equal(getattr(result, field), getattr(episodes, field))
    return np.asarray(episodes.trajectory.arm)[:6], np.asarray(episodes.trajectory.reward, float)[:6]


@pytest.fixture(scope="module")
def draws():
    """Each round's uniform, [episode, round], and the ranks of normal draws, [episode, round, arm, ...]."""
    words = tuple(seed_words(jax.random.key(SEED)))
    random = Random(words, jnp.arange(6, dtype=jnp.uint32)[:, None], jnp.arange(HORIZON)[None])
    arms = [random.child("policy").child(arm) for arm in range(ARMS)]
    bits = np.array([[stream.bits() for stream in (arm, *map(arm.child, range(3)))] for arm in arms])
    uniforms = np.asarray(random.child("round").bits()[0]) / 2**32
    return uniforms, (bits.transpose(3, 4, 0, 1, 2) / 2**32 + 0.5) % 1


@pytest.mark.parametrize("name", CASES)
def test_every_step_follows_the_formula(name, draws):
    (env, policy, formula), (uniforms, ranks) = CASES[name], draws
    arms, rewards = played(env, policy)
    tolerance = 1e-3 if "thompson" in name else 1e-5  # Gamma draws are accurate to 1e-5 in rank
    assert (arms >= 0).sum() > 1000
    for episode, t in np.argwhere(arms >= 0):
        arm, paid = arms[episode, t], [rewards[episode, :t][arms[episode, :t] == i] for i in range(ARMS)]
        if name == "decaying_epsilon" and uniforms[episode, t] < (epsilon := min(1, 4 * ARMS / (t + 1))):
            assert arm == int(uniforms[episode, t] / epsilon * ARMS)
        elif name not in FROM_A_PRIOR and min(map(len, paid)) == 0:
            assert len(paid[arm]) == 0
        else:
            scores = [formula(Turn(paid[i], paid, t, ranks[episode, t, i])) for i in range(ARMS)]
            assert scores[arm] >= max(scores) - tolerance, (episode, t)


def test_uniform_play_is_uniform_and_forgetful():
    arms, _ = played(NORMAL, policies.Uniform())
    assert stats.chisquare(np.bincount((ARMS * arms[:, ::2] + arms[:, 1::2]).ravel())).pvalue > 1e-4


def step_at(t, **fields):
    return policies.Step(jnp.int32(t), jnp.float32(1000), 2, 0.0, None, **fields)


def record(successes, failures, extra=()):
    return policies.ArmStatistics(*map(jnp.float32, (successes + failures, successes, failures)), 0, extra)


def test_explore_then_commit_by_default():
    result = jb.simulate(
        jb.envs.Bernoulli([0.4, 0.6]), policies.ExploreThenCommit(), horizon=1000, repetitions=32
    )
    assert (result.pulls.min(axis=1) == 63).all()  # 500^(2/3) is 62.996


def test_ucb_tuned_narrows_for_a_steady_arm():
    arm, level = record(9000, 1000), np.log(20_000) / 10_000
    score = policies.UCBTuned().score(arm, step_at(20_000, terms=policies.Terms(binary=True)))
    assert score == pytest.approx(0.9 + np.sqrt(level * (0.09 + np.sqrt(2 * level))), abs=1e-6)


def test_imed_at_the_edges_and_at_large_counts():
    wins, losses, best = np.array(
        [[0, 3, 0, 5, 2, 499_000], [4, 0, 2, 5, 1, 501_000], [0, 1, 0.5, 1, 0.75, 0.5]]
    )
    pulls = wins + losses
    divergence = special.rel_entr(wins, pulls * best) + special.rel_entr(losses, pulls * (1 - best))
    scores = policies.IMED().score(record(wins, losses), step_at(0, summary=jnp.float32(best)))
    np.testing.assert_allclose(scores, -divergence - np.log(pulls), rtol=1e-5)


def test_variances_are_accurate_far_from_zero_and_at_large_counts():
    class Probe(policies.VariancePolicy):
        """Leaves arm 0 for good in the last round, if its variance is then what it should be."""

        expected: float
        unpulled_first = False

        def score(self, arm, step):
            right = (step.t == step.horizon - 1) & (abs(self.variance(arm, step) / self.expected - 1) < 1e-3)
            return jnp.where(arm.position == 0, 1.0 - 2 * right, 0)

    env, sizes = jb.envs.Gaussian([1e4, 0], 0.1), {"horizon": 300_000, "repetitions": 1, "trajectory": True}
    rewards = jb.rollout(env, Probe(1.0), jax.random.key(0), **sizes).trajectory.reward[0]
    assert rewards[-1] > 9000
    expected = np.asarray(rewards[:-1], float).var()
    assert jb.rollout(env, Probe(expected), jax.random.key(0), **sizes).pulls[0, 1] == 1


def test_gittins_plays_the_largest_index():
    arms, rewards = played(COINS, policies.Gittins(0.9, prior_a=2, prior_b=1.5))
    pulled = arms[..., None] == np.arange(ARMS)
    wins, losses = ((x := pulled & (rewards == sign)[..., None]).cumsum(axis=1) - x for sign in (1, -1))
    # Solved for as many counts as the table, so that the program is shared.
    sample = np.resize(np.argwhere(arms >= 0)[::3], (44 * 44 // ARMS + 1, 2)).T
    wins, losses = (np.resize(x[*sample], (44, 44)) for x in (wins, losses))
    exact = np.ravel(jb.markov.bernoulli_index(2 + wins, 1.5 + losses, 0.9, tolerance=1e-4))[:-1].reshape(
        -1, ARMS
    )
    assert (exact[np.arange(len(exact)), arms[*sample][:-1]] >= exact.max(axis=1) - 4e-4).all()


def test_gittins_indices_at_small_and_large_counts():
    wins, losses = (
        np.floor(np.exp(np.random.default_rng(0).uniform(0, np.repeat([5, 18], 22), (2, 44, 44)))) - 1
    )
    scores = jax.jit(lambda arm: policies.Gittins(0.9).prepare(COINS, 1).score(arm, None))(
        record(wins, losses)
    )
    np.testing.assert_allclose(
        scores, jb.markov.bernoulli_index(1 + wins, 1 + losses, 0.9, tolerance=1e-4), atol=2e-4
    )


def assert_same_mean(first, second):
    assert stats.ttest_ind(first, second, equal_var=False).pvalue > 1e-4


def test_pooled_weights_are_those_of_every_reward():
    """Non-parametric Thompson as published: a weight for each reward ever seen."""
    generator, count, horizon = np.random.default_rng(0), 4000, 30
    seen, rows = np.full((count, ARMS, horizon + 1), np.nan), np.arange(count)
    seen[..., 0] = VALUES.max()
    for t in range(1, horizon + 1):
        weights = generator.exponential(size=(count, ARMS, t)) * np.isfinite(seen[..., :t])
        means = np.nansum(weights * seen[..., :t], axis=-1) / weights.sum(axis=-1)
        arm = (means + 1e-9 * generator.random(means.shape)).argmax(axis=1)
        seen[rows, arm, t] = VALUES[generator.multinomial(1, np.array(CHANCES)[arm]).argmax(axis=1)]
    env = jb.envs.Budgeted(FINITE.env, budget=1000)
    pulls = jb.simulate(env, policies.NonParametricThompson(), horizon=horizon, repetitions=count).pulls
    for arm in range(ARMS):
        assert_same_mean(pulls[:, arm], np.isfinite(seen[:, arm, 1:]).sum(axis=1))


def test_a_grid_rounds_without_bias():
    policy, count = policies.CVaRUCB(grid=5).prepare(FINITE, 1), 20_000

    def counted(repetition, reward):
        step = step_at(0)._replace(random=Random((jnp.uint32(1), jnp.uint32(2)), repetition, jnp.int32(0)))
        return policy.update_extra(record(0, 0, policy.init_extra()), reward, step)

    tally = jax.jit(
        lambda x: jax.vmap(counted, (0, None))(jnp.arange(count, dtype=jnp.uint32), x).sum(axis=0)
    )
    assert tally(0.0).tolist() == [count, 0, 0, 0, 0]
    assert tally(1.0).tolist() == [0, 0, 0, 0, count]
    _, below, above, *_ = tally(0.3).tolist()
    assert below + above == count
    assert stats.binomtest(above, count, 0.2).pvalue > 1e-4


def test_a_traced_support_gives_the_same_episodes():
    env = jb.envs.Resampled([[0, 1, 1, 2], [1, 1, 2], [0, 2, 2, 2, 2]])

    def pulls(env):
        return jb.rollout(
            env, policies.CVaRThompson(0.3), jax.random.key(0), horizon=40, repetitions=16
        ).pulls

    np.testing.assert_array_equal(jax.jit(pulls)(env), pulls(env))


@pytest.mark.parametrize(("policy", "published"), [(policies.Thompson(), 28), (policies.UCB1(), 130)])
def test_bayes_regret_on_ten_uniform_arms(policy, published):
    generator, count, horizon = np.random.default_rng(0), 1000, 1000
    p, wins, pulls = generator.random((count, 10)), np.zeros((count, 10)), np.zeros((count, 10))
    rows = np.arange(count)
    for t in range(horizon):
        if isinstance(policy, policies.Thompson):
            arm = generator.beta(1 + wins, 1 + pulls - wins).argmax(axis=1)
        else:
            arm = t if t < 10 else (wins / pulls + np.sqrt(2 * np.log(t) / pulls)).argmax(axis=1)
        wins[rows, arm] += generator.random(count) < p[rows, arm]
        pulls[rows, arm] += 1
    regret = jb.simulate(jb.envs.RandomBernoulli(arms=10), policy, horizon=horizon, repetitions=5000).regret
    assert_same_mean(regret, horizon * p.max(axis=1) - (p * pulls).sum(axis=1))
    assert regret.mean() == pytest.approx(published, rel=0.05)


class Smooth(jb.envs.Environment):
    num_arms, reward_range = 2, (0, 1)

    def step(self, state, arm, random):
        return state, random.uniform()


@pytest.mark.parametrize(
    ("env", "policy", "message"),
    [
        *(
            (NORMAL, getattr(policies, name)(), f"{name} needs bounded rewards, and Gaussian")
            for name in ("BayesUCB", "UCBV", "UCBTuned", "IMED", "MaRaB", "NonParametricThompson")
        ),
        (FINITE, policies.Gittins(), "Gittins needs arms that either win or lose"),
        (Smooth(), policies.CVaRThompson(), "Smooth declares no finite support; give it a grid"),
        (jb.envs.Resampled([np.arange(2000)]), policies.CVaRUCB(), "at most 1024, and Resampled has 2000"),
        (FINITE, policies.MarkovIndex(), "needs Markov arms, and got FiniteSupport"),
    ],
)
def test_a_policy_that_cannot_serve_is_refused(env, policy, message):
    with pytest.raises(ValueError, match=message):
        jb.simulate(env, policy, horizon=1, repetitions=1)
