"""Outcomes, tails and shares as metrics; where regret is undefined; and tables of them."""

import csv
import dataclasses
from xml.etree import ElementTree

import jax.numpy as jnp
import numpy as np
import pandas
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import envs, policies

SIZES = {"horizon": 60, "repetitions": 128}
PAIR = {"any": policies.Uniform(), "greedy": policies.EmpiricalMeans()}


class Logged(envs.Gambler):
    """It reports a count, a boolean that never holds, an array, and a number with a metric's name."""

    def init(self, random):
        return jnp.zeros(2, jnp.int32)

    def step(self, state, arm, random):
        reward = super().step((), arm, random)[1]
        return state + (jnp.arange(2) == arm) * (reward > 0), reward

    def outcomes(self, state):
        return {"all_wins": state.sum(), "never": state[0] < 0, "wins": state, "regret": -state[0]}


ENV = Logged({"north": 0.45, "south": 0.65}, 4)


@pytest.fixture(scope="module")
def results():
    return jb.compare(ENV, PAIR, **SIZES, reward_sums=True)


@pytest.fixture(scope="module")
def grid():
    return jb.sweep(ENV, PAIR, {"budget": [2, 4]}, **SIZES)


def test_every_outcome_is_a_metric(results, grid):
    ours, theirs = (result.outcomes["all_wins"] for result in results.values())
    paired = ours.mean() - theirs.mean(), *stats.ttest_rel(ours, theirs).confidence_interval()
    np.testing.assert_allclose(results.difference("any", "greedy", "all_wins")[:3], paired)
    np.testing.assert_allclose(grid.difference("any", "greedy", "all_wins").at(1)[:3], paired)
    assert results["any"].estimate("all_wins").value == pytest.approx(ours.mean())
    assert str(results["any"].estimate("never")) == "0.000 [0.000, 0.029]"
    assert grid.sel(policy="any", budget=4).estimate("never") == results["any"].estimate("never")
    assert results.difference("any", "greedy", "never").high > 0


def test_array_outcomes_take_a_column_for_each_entry_and_none_hides_a_metric(results, grid, tmp_path):
    result, row = results["any"], results.table().rows[0]
    assert row["wins[1]"].value == pytest.approx(result.outcomes["wins"][:, 1].mean())
    assert row["regret"] == result.classic_regret()
    assert row["outcome_regret"].value == -row["wins[0]"].value
    assert grid.table().rows[1]["wins[1]"] == row["wins[1]"]
    assert grid.to_pandas()["wins[1]_low"][1] == row["wins[1]"].low
    for number, table in enumerate(
        (results.table(), results.differences(), grid.table(), grid.differences())
    ):
        assert "wins[1]" in repr(table)
        table.to_csv(tmp_path / f"{number}.csv")
        assert "wins[1]_high" in next(csv.DictReader((tmp_path / f"{number}.csv").read_text().splitlines()))
    wide = result.with_outcomes(wide=np.arange(128 * 50).reshape(128, 5, 10))
    assert "wide has 50 entries" in repr(wide)
    assert "wide[4, 9]" in repr(wide.table(["wide"]))


def test_shares_sums_and_tails_follow_their_definitions(results, grid):
    result = results["greedy"]
    assert result.optimal_share().value == pytest.approx(result.pulls[:, 1].mean() / 60)
    np.testing.assert_allclose(result.curve("optimal_share").at(-1)[:3], result.optimal_share()[:3])
    sums = 2 * result.outcomes["wins"] - result.pulls
    np.testing.assert_allclose(result.estimate("reward_sums").value, sums.mean(axis=0))
    assert result.budget_quantile(0.7).value == np.quantile(result.final_budget, 0.7, method="inverted_cdf")
    poorest = np.sort(np.repeat(result.final_budget, 10))[:896]
    assert result.budget_cvar(0.7).value == pytest.approx(poorest.mean())
    assert result.budget_cvar(1).value == pytest.approx(result.mean_budget().value)
    levels = {"budget_quantile": {"q": 0.7}, "budget_cvar": {"tail": 0.7}}
    for metric in ("survival", "regret", "normalized_regret", "relative_regret", "optimal_share", *levels):
        level = levels.get(metric, {})
        np.testing.assert_allclose(
            grid.estimate(metric, **level).at((1, 1))[:3], result.estimate(metric, **level)[:3]
        )
        np.testing.assert_allclose(
            grid.difference("any", "greedy", metric, **level).at(1)[:3],
            results.difference("any", "greedy", metric, **level)[:3],
            rtol=1e-5,
        )


def test_a_sweep_pairs_along_any_axis(grid):
    gains = grid.final_budget[:, 1] - grid.final_budget[:, 0]
    np.testing.assert_allclose(grid.difference(4, 2, "budget", axis="budget").value, gains.mean(axis=1))
    corner = grid.difference({"policy": "any", "budget": 4}, {"policy": "any", "budget": 2}, "budget")
    assert corner.value == gains[0].mean()
    assert [row["policy"] for row in grid.differences(axis="budget").rows] == list(PAIR)


def test_a_sweep_takes_outcomes_computed_from_each_cell(results):
    def ahead(result):
        return result.reward_sums[:, 1] > result.reward_sums[:, 0]

    grid = jb.sweep(ENV, PAIR, {"budget": [4]}, **SIZES, reward_sums=True, outcomes={"ahead": ahead})
    assert grid.estimate("ahead").at((0, 0)) == results.with_outcomes(ahead=ahead)["any"].estimate("ahead")


def test_arms_keep_their_names(results, tmp_path):
    results.save(tmp_path / "run.npz")
    loaded = jb.load(tmp_path / "run.npz")
    assert [row["arm"] for row in loaded.arm_table().rows] == ["north", "south"] * 2
    assert list(loaded.table(["pulls"]).rows[0]) == ["policy", "pulls[north]", "pulls[south]"]


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (pandas.Series([2, 4]), [2, 4]),
        (pandas.Series([2, 4], index=[7, 3]), [2, 4]),
        (pandas.Series({"poor": 2, "rich": 4}), ["poor", "rich"]),
        (pandas.Index([2, 4]), [2, 4]),
        (pandas.array([2, 4], dtype="Int64"), [2, 4]),
        (range(2, 5, 2), [2, 4]),
    ],
)
def test_an_axis_may_be_a_series(grid, axis, labels, tmp_path):
    jb.sweep(ENV, PAIR, {"budget": axis}, **SIZES).save(tmp_path / "grid.npz")
    found = jb.load(tmp_path / "grid.npz")
    assert found.axes["budget"] == labels
    assert found.settings["over"] == {"budget": [2, 4]}
    np.testing.assert_array_equal(found.final_budget, grid.final_budget)


@pytest.mark.parametrize("env", [envs.Gambler([0.3, 0.48], 10), envs.RandomGambler(2, 0.4, 0.7, budget=10)])
def test_regret_is_undefined_where_ruin_would_lower_it(env):
    both = {"best": policies.BestArm(), "worst": policies.WorstArm()}
    results, grid = jb.compare(env, both, **SIZES), jb.sweep(env, both, {"budget": [10, 100]}, **SIZES)
    for estimate in (
        results["best"].classic_regret(),
        results["worst"].curve("regret").at(-1),
        results.difference("best", "worst", "regret"),
        grid.estimate("regret").at((0, 0)),
        grid.difference("best", "worst", "regret").at(0),
    ):
        assert np.isnan(estimate[:3]).all()
        assert "ruin would lower" in estimate.reason
    assert "ruin would lower" in repr(results)
    assert results["worst"].curve("regret").value[8] > 0  # nobody can be ruined yet
    assert grid.sel(policy="best", budget=100).estimate("regret").value == 0
    with pytest.raises(ValueError, match=r"ruin would lower.*Use 'budget' or 'survival'"):
        jb.Objective(env, horizon=60)
    with pytest.raises(ValueError, match="ruin would lower"):
        jb.tune(env, policies.UCB1(), horizon=60)


def test_eq_2_is_undefined_where_means_move(results):
    moving = dataclasses.replace(results["any"], settings=results["any"].settings | {"means_move": True})
    assert "means move" in moving.normalized_regret().reason
    assert np.isnan(moving.curve("normalized_regret").value).all()
    assert "Eq. 2" not in repr(moving)


def test_tables_leave_out_what_does_not_apply():
    result = jb.simulate(envs.Gaussian([0, 1e-9], 1e-9), policies.Uniform(), **SIZES)
    assert repr(result).splitlines()[0].split() == ["policy", "total", "reward", "classic", "regret"]
    assert "e-08 [" in repr(result)
    assert "Eq. 3" in repr(result.table(["relative_regret"]))
    assert "normalized_regret" not in result.table().rows[0]


def test_the_best_entries_are_marked_in_every_format(results, grid):
    table = results.table(["survival", "regret", "all_wins"], best=True)
    assert list(table.rows[0]) == ["policy", "survival", "regret", "all_wins"]
    assert table.marked == {(1, "survival"), (1, "regret")}
    best = str(results["greedy"].survival_rate())
    assert f"{best} *" in repr(table)
    assert f"**{best}**" in table.to_markdown()
    assert rf"\textbf{{{best}}}" in table.to_latex()
    assert ElementTree.fromstring(table.to_html()).find(".//strong").text == best
    assert results.table(best={"all_wins": "min"}).select("all_wins").marked == {(0, "all_wins")}
    assert grid.table(["budget"], best=True).marked == {(2, "final_budget"), (3, "final_budget")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r["any"].estimate("profit"), "one of survival, .* all_wins, .* got 'profit'"),
        (lambda r: r["any"].curve("all_wins"), "have curves"),
        (lambda r: r.table(["budget_cvar"]), "needs the keyword tail"),
        (lambda r: r["any"].estimate("budget", tail=0.1), "takes no keyword tail"),
        (lambda r: r["any"].budget_quantile(5), "q must be"),
        (lambda r: r.table(best={"regret": "low"}), "'min' or 'max'"),
        (lambda r: r.table().select("profit"), "the columns are policy"),
        (lambda r: r["any"].with_outcomes(x=[1, 2]), "each of 128 episodes"),
        (
            lambda r: dataclasses.replace(r["any"], reward_sums=None).estimate("reward_sums"),
            "reward_sums=True",
        ),
    ],
)
def test_bad_requests_are_named(results, call, message):
    with pytest.raises(ValueError, match=message):
        call(results)
