import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import plots

ENV = jb.envs.Gambler({"north": 0.4, "$south": 0.6}, budget=4)
PAIR = {"any": jb.policies.Uniform(), "greedy": jb.policies.EmpiricalMeans()}
SIZES = {"horizon": 60, "repetitions": 128}


@pytest.fixture(scope="module")
def results():
    return jb.compare(ENV, PAIR, **SIZES).with_outcomes(rich=lambda result: result.final_budget > 10)


@pytest.fixture(autouse=True)
def close():
    yield
    plt.close("all")


def test_log_axes_start_at_the_first_round(results):
    later = plots.curve(results, "regret")
    assert later.get_xlim() == (0, 60)
    later.set_xscale("log")
    for ax in (later, plots.curve(results, "regret", log="xy"), *plots.overview(results, log="x")):
        ax.figure.canvas.draw()
        assert ax.get_xscale() == "log"
        assert 0.5 < ax.get_xlim()[0] <= 1
    with pytest.raises(ValueError, match="log must be"):
        plots.curve(results, log=True)


def test_a_policy_keeps_its_colour_in_all_panels(results):
    first, second, third, fourth = plt.subplots(4)[1]
    plots.curve(results, ax=first)
    plots.distribution({"greedy": results["greedy"]}, ax=second)
    plots.ruin_times({label: results[label] for label in ("greedy", "any")}, ax=third)
    plots.sweep_lines(jb.sweep(ENV, {"greedy": PAIR["greedy"]}, {"budget": [2, 4]}, **SIZES), ax=fourth)
    apart = plots.curve({"greedy": results["greedy"]}, order=results)
    any_colour, greedy_colour = (line.get_color() for line in first.lines)
    assert {ax.lines[0].get_color() for ax in (second, third, fourth, apart)} == {greedy_colour}
    assert third.lines[1].get_color() == any_colour != greedy_colour


@pytest.mark.parametrize("own_figure", [False, True])
def test_a_long_legend_fits(results, own_figure):
    many = {
        f"policy {i}" + ", with a label that goes on and on" * 2 * (i < 3): results["any"] for i in range(40)
    }
    ax = plots.curve(many, ax=plt.subplots(layout="constrained")[1] if own_figure else None)
    ax.figure.canvas.draw()
    legend, page = ax.get_legend().get_window_extent(), ax.figure.bbox
    assert page.contains(*legend.min)
    assert page.contains(*legend.max)
    assert ax.bbox.x1 < legend.x0
    assert ax.bbox.width > page.width / 3


def test_pulls_and_outcomes_show_their_estimates(results):
    ax = plots.pulls(results)
    ax.figure.savefig(io.BytesIO(), format="pdf")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["north", "$south"]
    assert [bar.get_height() for bar in ax.containers[1]] == pytest.approx(
        results["greedy"].pulls.mean(axis=0)
    )
    share = (results["greedy"].final_budget > 10).mean()
    assert plots.estimates(results, "rich").lines[1].get_xydata().tolist() == [[share, 1]]
    assert plots.curve(results, "rich").lines[1].get_xydata().tolist() == [[60, share]]
    assert plots.distribution(results, "rich").lines[1].get_ydata()[1] == pytest.approx(1 - share)


def test_paths_and_quantiles_end_at_the_final_budgets(results):
    result = results["greedy"]
    median, low, high = plots.quantiles(result, band=(0.4, 0.8)).lines
    ends = [line.get_ydata()[-1] for line in (median, low, high)]
    np.testing.assert_allclose(ends, np.quantile(result.final_budget, [0.5, 0.4, 0.8]))
    *drawn, crosses = plots.paths(result, count=20).lines
    np.testing.assert_array_equal(
        np.nan_to_num([line.get_ydata()[-1] for line in drawn]), result.final_budget[:20]
    )
    np.testing.assert_array_equal(crosses.get_xdata(), result.ruin_times[: result.ruined[:20].sum()])


def test_a_sweeps_lines_may_be_paired_differences():
    grid = jb.sweep(ENV, PAIR, {"budget": [4, 2]}, **SIZES)
    line = plots.sweep_lines(grid, "budget", minus="any").lines[0]
    np.testing.assert_allclose(line.get_ydata()[::-1], np.diff(grid.final_budget.mean(axis=-1), axis=0)[0])
