"""Gaussian, finite and resampled arms, budgets on any arms, and the regrets that weigh risk."""

import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits.envs import Budgeted, FiniteSupport, Gaussian, Resampled
from jaxbandits.numerics import Random

DATA = [[3.5, -1, 0.25, -1, 8], [2], [-4, 6, 1]]
ARM = jb.markov.Arm.from_rewards([[0.5, 0.5], [0.25, 0.75]], [[2, -1], [1, -1]])
COUNT = 40_000


def streams():
    return Random((jnp.uint32(3), jnp.uint32(5)), jnp.arange(COUNT, dtype=jnp.uint32), jnp.int32(0))


def draws(env):
    """Shape [arm, COUNT]."""

    def pull(arm, repetition):
        return env.step((), arm, streams()._replace(repetition=repetition))[1]

    pulls = jax.jit(jax.vmap(jax.vmap(pull, (None, 0)), (0, None)))
    return np.asarray(pulls(np.arange(env.num_arms), streams().repetition))


def assert_drawn_from(rewards, values, chances):
    counts = np.array([(rewards == np.float32(value)).sum() for value in values])
    assert counts.sum() == len(rewards)
    assert len(values) == 1 or stats.chisquare(counts, np.multiply(chances, len(rewards))).pvalue > 1e-4


def test_gaussian_rewards():
    for rewards, mu, sigma in zip(draws(Gaussian([-3, 10], [0.5, 4])), [-3, 10], [0.5, 4], strict=True):
        assert stats.kstest(rewards, stats.norm(mu, sigma).cdf).pvalue > 1e-4


def test_finite_rewards_of_unequal_lengths():
    values = [[5, -1, 2], [7], list(range(21))]
    chances = [[0.2, 0, 0.8], [1], np.arange(1, 22) / 231]
    env = FiniteSupport(values, chances)
    first, second, third = draws(env)
    assert_drawn_from(first, [5, 2], [0.2, 0.8])
    assert_drawn_from(second, [7], [1])
    assert_drawn_from(third, values[2], chances[2])
    np.testing.assert_allclose(env.means, [2.6, 7, 40 / 3], rtol=1e-6)
    assert env.reward_range == (-1, 20)


def test_resampled_rewards():
    env = Resampled(dict(zip("abc", DATA, strict=True)))
    for rewards, observed in zip(draws(env), DATA, strict=True):
        values, counts = np.unique(observed, return_counts=True)
        assert_drawn_from(rewards, values, counts / len(observed))
    np.testing.assert_allclose(env.means, [np.mean(observed) for observed in DATA], rtol=1e-6)


@pytest.mark.parametrize("count", [1, 7, 100_003, 2**31 - 1])
def test_whole_numbers_are_the_upper_word_of_the_product(count):
    expected = np.asarray(streams().bits()[0], np.uint64) * np.uint64(count) >> np.uint64(32)
    np.testing.assert_array_equal(streams().integer(count), expected)


def test_new_data_compile_nothing_and_their_units_change_no_choice(compilations):
    def play(data):
        return jb.simulate(Resampled(data), jb.policies.UCBV(), horizon=200, repetitions=16)

    plain, before = play(DATA), len(compilations)
    shifted, constant = play([64 + 8 * np.array(x) for x in DATA]), play([[2.5] * len(x) for x in DATA])
    assert len(compilations) == before
    np.testing.assert_array_equal(shifted.pulls, plain.pulls)
    assert (constant.final_budget == 500).all()
    assert constant.classic_regret().value == 0
    assert np.ptp(constant.pulls) == 1


def test_x64_changes_no_episode(with_x64):
    def play():
        env = Budgeted(Resampled([np.array(x) / 3 for x in DATA]), budget=2.1)
        return jb.rollout(env, jb.policies.CVaRThompson(0.7), jax.random.key(0), horizon=99, repetitions=16)

    expected = play()
    with with_x64():
        np.testing.assert_array_equal(play().final_budget, expected.final_budget)


def test_a_budget_on_finite_arms_is_the_gamblers_ruin():
    env = Budgeted(FiniteSupport([-0.5, 0.5], [[0.45, 0.55]]), budget=1.25)
    result = jb.simulate(env, jb.policies.BestArm(), horizon=200, repetitions=20_000)
    exact = jb.survival_probability(0.55, 3, 200)
    assert stats.binomtest(int((~result.ruined).sum()), 20_000, exact).pvalue > 1e-4
    assert (result.final_budget[result.ruined] == 0).all()


def test_a_budget_on_markov_arms_gives_the_exact_survival():
    poor = jb.markov.Arm.from_rewards([[1]], [-5])
    env, sizes = Budgeted(jb.envs.Markov(jb.markov.Bandit([poor, ARM], 0.9, 1)), 5), {"horizon": 12}
    result = jb.simulate(env, jb.policies.MarkovIndex(), repetitions=20_000, **sizes)
    episodes = jb.rollout(env, jb.policies.MarkovIndex(), jax.random.key(0), repetitions=300, **sizes)
    np.testing.assert_array_equal(episodes.final_budget, result.final_budget[:300])

    def survival(state, budget, rounds):
        if budget <= 0 or not rounds:
            return budget > 0
        moves = zip([[0.5, 0.5], [0.25, 0.75]][state], [[2, -1], [1, -1]][state], strict=True)
        return sum(p * survival(y, budget + reward, rounds - 1) for y, (p, reward) in enumerate(moves))

    assert not result.pulls[:, 0].any()
    assert stats.binomtest(int((~result.ruined).sum()), 20_000, survival(0, 5 - 1, 12)).pvalue > 1e-4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian([0, 1], [1, 1, 1]), "sigma has 3 entries for 2 arms"),
        (lambda: Gaussian([0, 1], -1), "sigma .* got -1"),
        (lambda: FiniteSupport([0, 1], [[0.5, 0.5], [0.5, 0.6]]), "row 1 of probabilities must sum to 1"),
        (lambda: FiniteSupport([0, 1], [[1.5, -0.5]]), r"probabilities\[0, 1\] .* got -0.5"),
        (lambda: FiniteSupport([0, 1, 2], [[0.5, 0.5]]), r"\[3\] values for \[2\] probabilities"),
        (lambda: FiniteSupport([0, 1], [0.5, 0.5]), r"probabilities\[0\] must be a list"),
        (lambda: Resampled([[1], []]), r"observations\[1\] must not be empty"),
        (lambda: Resampled([[1, np.nan]]), r"observations\[0\]\[1\] .* got nan"),
        (lambda: Resampled("data.csv"), "a list of numbers for each arm"),
        (lambda: Budgeted(Gaussian([0]), 0), "budget .* above 0, got 0"),
        (lambda: Budgeted(jb.envs.Gambler([0.5], 3), 5), "Gambler has a budget already"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.fixture(scope="module")
def table():
    env = Budgeted(Resampled(DATA), budget=5)
    policies = {f"arm {i}": jb.policies.FixedArm(i) for i in (0, 1)} | {"any": jb.policies.Uniform()}
    return jb.compare(env, policies, horizon=30, repetitions=200)


def test_mean_variance_regret_is_that_of_the_pooled_rewards(table):
    result, merits = table["any"], [3 * np.mean(x) - np.var(x) for x in DATA]
    expected = []
    for pulls in result.pulls:
        pool = np.concatenate([np.tile(x, n * 15 // len(x)) for x, n in zip(DATA, pulls, strict=True)])
        played = pulls.sum()
        expected.append(
            30 * max(merits) - played * (3 * pool.mean() - pool.var()) - (30 - played) * min(merits)
        )
    assert 0 < result.ruined.sum() < 200
    interval = stats.ttest_1samp(expected, 0).confidence_interval()
    np.testing.assert_allclose(result.mean_variance_regret(rho=3)[:3], [np.mean(expected), *interval])


def test_cvar_regret_splits_an_atom_and_charges_ruin(table):
    merits = np.array([(-1 - 1 + 0.25 / 2) / 2.5, 2, (-4 + 1 / 2) / 1.5])
    result = table["any"]
    expected = 30 * 2 - result.pulls @ merits - (30 - result.pulls.sum(axis=1)) * merits[2]
    np.testing.assert_allclose(result.per_episode("cvar_regret", tail=0.5), expected)
    assert table["arm 1"].cvar_regret(0.5)[:3] == (0, 0, 0)
    assert table.difference("any", "arm 1", "cvar_regret", tail=0.5).value == pytest.approx(expected.mean())
    assert result.cvar_regret(1).value == pytest.approx(result.classic_regret().value, rel=1e-6)
    with pytest.raises(ValueError, match=r"tail must be .* got 0"):
        result.cvar_regret(0)


def test_risk_of_normal_and_two_valued_arms():
    normal = Gaussian([1, -2], [3, 0.5]).distributions
    expected = [x.expect(ub=x.ppf(0.1), conditional=True) for x in (stats.norm(1, 3), stats.norm(-2, 0.5))]
    np.testing.assert_allclose(normal.cvar(0.1), expected)
    np.testing.assert_allclose([normal.cvar(1), *normal.moments()], [[1, -2], [1, -2], [9, 0.25]])
    coins = jb.envs.Gambler([0.75, 1], budget=1).distributions
    np.testing.assert_allclose([coins.cvar(0.5), *coins.moments()], [[0, 1], [0.5, 1], [0.75, 0]])


def test_risk_regrets_are_undefined_on_shuffled_arms():
    result = jb.simulate(
        jb.envs.Shuffled(Gaussian([0, 1])), jb.policies.FixedArm(0), horizon=2, repetitions=2
    )
    assert np.isnan(result.cvar_regret(0.1).value)
    assert "no fixed distributions" in str(result.table(rho=1))


def test_risk_regrets_survive_saving(table, tmp_path):
    table.save(tmp_path / "run.npz")
    assert jb.load(tmp_path / "run.npz").table(rho=2, tail=0.3) == table.table(rho=2, tail=0.3)


STUDY = """
horizon = 30
repetitions = 200
tail = 0.5
rho = 3
policies = { any = { name = "Uniform" } }
[env]
name = "Budgeted"
budget = 5
env = { name = "Resampled", observations = { file = "données.csv" } }
"""


def test_a_study_reads_observations_and_reports_risk_regrets(table, tmp_path):
    text = "\ufeffa,b,c\r\n3.5,2,-4\r\n-1,,6\r\n0.25, ,1\r\n-1\r\n8,,\r\n\r\n"
    (tmp_path / "données.csv").write_bytes(text.encode())
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    study = jb.studies.read(tmp_path / "study.toml")
    study.report(study.run()).tables["summary"].to_csv(tmp_path / "summary.csv")
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    assert float(row["cvar_regret_high"]) == table["any"].cvar_regret(0.5).high
    assert float(row["mean_variance_regret"]) == table["any"].mean_variance_regret(3).value


def test_a_study_builds_markov_arms_and_names_policies_as_papers_do(tmp_path):
    (tmp_path / "study.toml").write_text("""
        horizon = 1
        repetitions = 1
        [env]
        name = "Budgeted"
        budget = 5
        env.name = "Markov"
        env.bandit.discount = 0.9
        env.bandit.arms = [{ transitions = [[0.5, 0.5], [0.25, 0.75]], rewards = [[2, -1], [1, -1]] }]
        [policies]
        MV-LCB = { rho = 2 }
        CVaR-UCB = { tail = 0.2, grid = 1e1 }
        UCB-V = {}
        Gittins = { discount = 0.9 }
        Explore-then-commit = { pulls = 5 }
    """)
    study = jb.studies.read(tmp_path / "study.toml")
    np.testing.assert_array_equal(study.env.env.bandit.arms[0].costs, ARM.costs)
    assert study.policies["CVaR-UCB"].grid == 10
    assert study.policies["MV-LCB"].rho == 2
