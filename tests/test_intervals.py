"""Intervals hold the truth where a few episodes carry a mean, and have no width only for what cannot vary."""

import dataclasses

import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import envs, policies
from jaxbandits.results import tails
from jaxbandits.results.intervals import Reach, Sample, mean_of, rarity, wilson

RUNS = 600


def coverage(estimates, truth):
    """Among those that have an interval. The others must say why not."""
    low, high = np.transpose([estimate[1:3] for estimate in estimates])
    assert all(estimate.reason for estimate in estimates if np.isnan(estimate.low))
    assert not (low == high).any()
    return ((low <= truth) & (truth <= high))[~np.isnan(low)].mean()


PAYOFFS = {
    "equal": lambda rng, shape: np.ones(shape),
    "uniform": lambda rng, shape: rng.uniform(0, 2, shape),
    "exponential": lambda rng, shape: rng.exponential(1, shape),
}


@pytest.mark.parametrize("payoff", PAYOFFS)
@pytest.mark.parametrize("expected", [1, 2.5, 5.5, 15])
def test_a_rare_events_mean_and_its_paired_difference(payoff, expected):
    rng, shape = np.random.default_rng(0), (RUNS, 200)
    luck, chance = rng.random(shape), expected / 200
    ours = (luck < chance) * PAYOFFS[payoff](rng, shape)
    theirs = (np.abs(luck - chance) < chance / 4) * PAYOFFS[payoff](rng, shape)
    assert coverage([mean_of(values) for values in ours], chance) >= 0.9
    assert (
        coverage([Sample(a).minus(Sample(b)) for a, b in zip(ours, theirs, strict=True)], chance / 2) >= 0.9
    )


def gamblers(p, budget, horizon, count, rng):
    """A fixed arm's final budgets and pulls, in NumPy."""
    walks = budget + np.where(rng.random((count, horizon), np.float32) < p, 1, -1).cumsum(axis=1)
    alive = np.minimum.accumulate(walks, axis=1) > 0
    return walks[:, -1] * alive[:, -1], np.minimum(alive.sum(axis=1) + 1, horizon)


@pytest.mark.parametrize(("p", "count"), [(0.42, 47), (0.42, 117), (0.42, 258), (0.8, 100)])
def test_every_metric_with_few_survivors_or_few_ruined(p, count):
    budget, horizon, best = 3, 100, 0.85
    model = jb.simulate(envs.Gambler([p, best], budget), policies.FixedArm(0), horizon=horizon, repetitions=2)
    rng, results = np.random.default_rng(1), []
    for _ in range(300):
        final, pulls = gamblers(p, budget, horizon, count, rng)
        regret = horizon * (2 * best - 1) - pulls * (2 * p - 1)
        arrays = {
            "final_budget": final,
            "ruined": final == 0,
            "pulls": np.c_[pulls, 0 * pulls],
            "regret": regret,
        }
        results.append(dataclasses.replace(model, **arrays, best_mean=np.full(count, 2 * best - 1)))
    mean, survival = (
        f(np.array([p, best]), budget, horizon) for f in (jb.expected_budget, jb.survival_probability)
    )
    truths = {
        "survival": survival[0],
        "budget": mean[0],
        "regret": horizon * (2 * best - 1) - (mean[0] - budget),
        "normalized_regret": 1 - survival[0] / survival[1] * p / best,
        "relative_regret": 1 - mean[0] / mean[1],
    }
    assert min(survival[0], 1 - survival[0]) * count < 8
    for metric, truth in truths.items():
        assert coverage([result.estimate(metric) for result in results], truth) >= 0.9, metric


def test_no_survivors_leaves_a_width_in_estimates_curves_differences_and_sweeps():
    env, sizes = envs.Gambler([0.3, 0.6], 3), {"horizon": 200, "repetitions": 100}
    both = {"worst": policies.WorstArm(), "first": policies.FixedArm(0)}
    results, grid = (
        jb.compare(env, both, **sizes),
        jb.sweep(env, both, {"budget": [3]}, **sizes).sel(budget=3),
    )
    assert results["worst"].ruined.all()
    for metric, value in {"budget": 0, "normalized_regret": 1, "relative_regret": 1}.items():
        estimate = results["worst"].estimate(metric)
        assert estimate.value == value
        assert 0 < estimate.high - estimate.low < np.inf
        np.testing.assert_allclose(results["worst"].curve(metric).at(-1)[:3], estimate[:3])
        np.testing.assert_allclose(grid.sel(policy="worst").estimate(metric)[:3], estimate[:3])
        paired = results.difference("worst", "first", metric)
        assert paired.low < paired.value == 0 < paired.high
        np.testing.assert_allclose(grid.difference("worst", "first", metric)[:3], paired[:3], rtol=1e-6)


def test_what_cannot_vary_has_no_width():
    sizes = {"horizon": 200, "repetitions": 100}
    sure = jb.simulate(envs.Gambler([0, 1], 3), policies.WorstArm(), **sizes)
    assert sure.mean_budget()[:3] == (0, 0, 0)
    assert sure.normalized_regret()[:3] == sure.relative_regret()[:3] == (1, 1, 1)
    safe = jb.simulate(envs.Gambler([0.4, 0.6], 1000), policies.WorstArm(), **sizes)
    assert safe.classic_regret().low == safe.classic_regret().high == pytest.approx(80)
    assert safe.mean_pulls().low.tolist() == safe.mean_pulls().high.tolist() == [200, 0]


def test_a_fixed_arm_varies_only_where_the_arms_do():
    fixed, env = policies.FixedArm(0), envs.Shuffled(envs.Bernoulli([0.5] * 9 + [0.6]))
    runs = [jb.simulate(env, fixed, horizon=10, repetitions=4, seed=seed) for seed in range(8)]
    assert any(np.ptp(run.regret) == 0 for run in runs)
    assert coverage([run.classic_regret() for run in runs], 0.9) == 1


def test_equal_values_without_bounds_keep_their_mean_and_say_why_they_have_no_interval():
    estimate = mean_of(np.full(50, 0.1))
    assert (estimate.value, np.isnan(estimate.low)) == (0.1, True)
    assert str(estimate).startswith("0.1 (no interval: every episode gave the same value")
    assert "x has no interval: every episode" in str(jb.Table([{"x": estimate}]))


@pytest.mark.parametrize("count", [10, 128, 2000])
def test_a_rates_exact_coverage_never_dips(count):
    seen, chances = (
        np.arange(min(count, 80) + 1),
        np.linspace(0.01, min(count / 2, 20), 2000)[:, None] / count,
    )
    _, low, high, _ = wilson(seen, count)
    covered = stats.binom.pmf(seen, count, chances) * ((low <= chances) & (chances <= high))
    assert covered.sum(axis=1).min() >= 0.9


def test_a_boolean_outcome_gets_wilsons_interval():
    for seen in (0, 7):
        expected = stats.binomtest(seen, 128).proportion_ci(method="wilson")
        np.testing.assert_allclose(mean_of(np.arange(128) < seen)[:3], (seen / 128, *expected), atol=1e-12)
    assert str(mean_of(np.zeros(128, bool))) == "0.000 [0.000, 0.029]"


@pytest.mark.parametrize("level", [0.02, 0.1, 0.5])
def test_quantiles_and_cvar_of_a_normal_and_of_a_budget_with_ruin(level):
    normal = np.random.default_rng(2).normal(size=(RUNS, 300))
    edge = stats.norm.ppf(level)
    assert coverage([tails.quantile(Sample(x), level) for x in normal], edge) >= 0.9
    assert coverage([tails.cvar(Sample(x), level) for x in normal], -stats.norm.pdf(edge) / level) >= 0.9
    # A fifth of the tail is ruined, and the rest is uniform from 10.
    uniform = stats.norm.cdf(normal)
    budgets = [
        Sample(x, Reach(0, 11, down=x.mean() * rarity((x == 0).sum(), 300)))
        for x in (uniform > level / 5) * (10 + uniform)
    ]
    assert coverage([tails.cvar(each, level) for each in budgets], 0.8 * (10 + 0.6 * level)) >= 0.9


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1.234e-9, 1.2e-9, 1.268e-9), "1.234e-09 [1.200e-09, 1.268e-09]"),
        ((1.234e9, 1.2e9, 1.268e9), "1.234e+09 [1.200e+09, 1.268e+09]"),
        ((1e9 + 0.5, 1e9 + 0.3, 1e9 + 0.7), "1000000000.50 [1000000000.30, 1000000000.70]"),
        ((1 + 2e-9, 1 + 1e-9, 1 + 3e-9), "1.0000000020 [1.0000000010, 1.0000000030]"),
        ((1e9 + 100,) * 3, "1000000100 [1000000100, 1000000100]"),
        ((2.5e-9,) * 3, "2.5e-09 [2.5e-09, 2.5e-09]"),
        ((0.432, 0.4104, 0.4538), "0.432 [0.410, 0.454]"),
    ],
)
def test_estimates_keep_their_digits_at_any_scale(numbers, text):
    assert str(jb.Estimate(*numbers)) == text
