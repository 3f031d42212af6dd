import csv
from pathlib import Path

import equinox as eqx
import jax
import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.runs.sweep_grid import make_grid

ENV = jb.envs.Gambler([0.4, 0.5, 0.6], budget=5)
UCB1 = jb.policies.UCB1()
BUDGETS, ALPHAS = [1, 3, 10], [0.1, 2.0]
SIZES = {"horizon": 200, "repetitions": 100, "seed": 4}


@pytest.fixture(scope="module")
def grid():
    policies = {"_u $x^$": UCB1, "best": jb.policies.BestArm()}
    return jb.sweep(ENV, policies, {"budget": BUDGETS, "alpha": np.array(ALPHAS)}, **SIZES)


def assert_cell_is(cell, result):
    for name in ("final_budget", "ruined", "regret"):
        np.testing.assert_allclose(getattr(cell, name), getattr(result, name), rtol=1e-6, atol=1e-6)
    assert list(cell.estimates) == [*result.metrics, *result.outcomes]
    for metric in result.metrics:
        np.testing.assert_allclose(
            cell.estimate(metric)[:3], result.estimate(metric)[:3], rtol=1e-5, atol=1e-7
        )


def test_each_cell_is_its_own_simulation(grid):
    assert grid.axes == {"policy": ["_u $x^$", "best"], "budget": BUDGETS, "alpha": ALPHAS}
    for budget in BUDGETS:
        for alpha in ALPHAS:
            env = jb.envs.Gambler(ENV.p, budget)
            for label, policy in zip(
                grid.axes["policy"], (jb.policies.UCB1(alpha), jb.policies.BestArm()), strict=True
            ):
                assert_cell_is(
                    grid.sel(policy=label, budget=budget, alpha=alpha), jb.simulate(env, policy, **SIZES)
                )


def test_numeric_axes_compile_once(grid, compilations):
    before = len(compilations)
    wider = jb.sweep(ENV, UCB1, {"env.budget": range(1, 12), "policy.alpha": [0.1, 0.5, 2.0]}, **SIZES)
    assert len(compilations) == before
    np.testing.assert_array_equal(wider.final_budget[[0, 2, 9]][:, ::2], grid.final_budget[0])


def test_cells_of_many_blocks_and_of_other_shapes():
    problems = {"three": ENV.p, "two": [0.3, 0.7]}
    found = jb.sweep(ENV, UCB1, {"horizon": [50, 200], "p": problems}, repetitions=300)
    for horizon in (50, 200):
        for label, p in problems.items():
            expected = jb.simulate(jb.envs.Gambler(p, 5), UCB1, horizon=horizon, repetitions=300)
            assert_cell_is(found.sel(horizon=horizon, p=label), expected)


def test_risk_aware_regrets():
    found = jb.sweep(ENV, UCB1, {"budget": [2, 5]}, rho=1, tail=0.5, **SIZES).sel(budget=5)
    expected = jb.simulate(ENV, UCB1, **SIZES)
    assert found.estimate("cvar_regret") == expected.cvar_regret(0.5)
    assert found.estimate("mean_variance_regret") == expected.mean_variance_regret(1)


def test_random_problems_get_a_yardstick_in_each_cell():
    env = jb.envs.RandomGambler(3, 0.2, 0.3, budget=5)
    # Alone, the new `low` would exceed the old `high`.
    found = jb.sweep(env, UCB1, {"low": [0.4, 0.5], "high": [0.7]}, **SIZES)
    for low in (0.4, 0.5):
        expected = jb.simulate(jb.envs.RandomGambler(3, low, 0.7, budget=5), UCB1, **SIZES)
        assert_cell_is(found.sel(low=low, high=0.7), expected)


def test_nested_parameters_keep_the_rest_of_a_module():
    tuned = eqx.tree_at(
        lambda policy: policy.outer_weights, jb.policies.Neural(UCB1), replace_fn=lambda w: w + 1
    )
    ((env, policy, _),) = make_grid(
        jb.envs.Shuffled(ENV), {"": tuned}, 5, {"budget": [7], "alpha": [0.5]}
    ).simulations
    assert (env.env.budget, policy.policy.alpha) == (7, 0.5)
    assert (policy.outer_weights == 1).all()


def test_a_markov_environment_and_its_outcomes():
    env = jb.envs.Markov(jb.markov.Bandit([jb.markov.Arm([[1.0]], [2.0])], 0.9))
    found = jb.sweep(env, jb.policies.FixedArm(0), {"discount": [0.5, 0.75]}, horizon=100, repetitions=4)
    np.testing.assert_allclose(found.estimate("discounted_cost").value, [4, 8], rtol=1e-6)


def test_pandas_xarray_and_files(grid, tmp_path):
    grid.save(tmp_path / "grid.npz")
    loaded = jb.load(tmp_path / "grid.npz")
    np.testing.assert_equal(loaded.to_tree(), grid.to_tree())
    cell = grid.sel(policy="best", budget=3, alpha=2)
    (row,) = loaded.to_pandas().query("policy == 'best' and budget == 3 and alpha == 2").itertuples()
    assert (row.survival, row.final_budget_high) == (cell.estimate().value, cell.estimate("budget").high)
    point = loaded.to_xarray().sel(policy="best", budget=3, alpha=2)
    assert point.survival_low == cell.estimate().low
    np.testing.assert_array_equal(point.episode_final_budget, cell.final_budget)
    cell.save(tmp_path / "cell.npz")
    assert jb.load(tmp_path / "cell.npz").to_pandas().survival.tolist() == [row.survival]


def test_plots_show_the_estimates(grid):
    ax = jb.plots.sweep_lines(grid.sel(alpha=0.1))
    np.testing.assert_array_equal(ax.lines[1].get_xydata().T, [BUDGETS, grid.estimate().value[1, :, 0]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == grid.axes["policy"]
    ax.figure.canvas.draw()
    ax = jb.plots.sweep_heatmap(grid.sel(policy="_u $x^$"), "budget")
    np.testing.assert_array_equal(ax.images[0].get_array(), grid.estimate("budget").value[0].T)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("budget", "alpha")
    with pytest.raises(ValueError, match="two axes, got policy, budget, alpha"):
        jb.plots.sweep_heatmap(grid)
    plt.close("all")


def test_a_study_file_gives_the_same_sweep(grid, tmp_path):
    (tmp_path / "grid.toml").write_text(
        "horizon = 200\nrepetitions = 100\nseed = 4\npolicies = ['UCB1', 'BestArm']\n"
        "[env]\nname = 'Gambler'\np = [0.4, 0.5, 0.6]\nbudget = 5\n"
        "[sweep]\nenv.budget = [1, 3, 10]\nalpha = { from = 0.1, to = 2, count = 2 }"
    )
    assert main(["run", str(tmp_path / "grid.toml"), "--out", str(tmp_path)]) == 0
    np.testing.assert_array_equal(jb.load(tmp_path / "results.npz").final_budget, grid.final_budget)
    last = list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))[-1]
    assert (last["env.budget"], float(last["survival"])) == ("10", grid.estimate().value[-1, -1, -1])
    assert (tmp_path / "survival.png").exists()
    assert jb.studies.read(Path(__file__).parents[1] / "experiments/survival_by_budget.toml").sweep


class Spendthrift(jb.policies.FixedArm):
    budget: jax.Array = jb.parameter(1.0)

    def select(self, state, step):
        return (step.round * self.budget).astype(int)


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "needs a dictionary"),
        ({"budgett": [1]}, "cannot sweep budgett; choose from env.p, env.budget, policy.arm"),
        ({"budget": [1]}, "ambiguous; write env.budget or policy.budget"),
        ({"env.budget": [1, 0]}, "budget .* got 0"),
        ({"arm": 1}, "arm must be a list"),
        ({"arm": []}, "one or more values"),
        ({"arm": [1, 1.0]}, "each once"),
        ({"arm": [0], "policy.arm": [1]}, "arm and policy.arm sweep the same"),
        (dict.fromkeys(["arm", "env.budget", "horizon"], range(10_000)), "1000000000000 cells .* GB"),
        ({"policy.budget": [0, 1]}, "Spendthrift .* round 4"),
    ],
)
def test_bad_sweeps_are_named(over, message):
    with pytest.raises(ValueError, match=message):
        jb.sweep(ENV, Spendthrift(0), over, horizon=9, repetitions=2)
