import csv
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.cli import main
from jaxbandits.runs import switching

TWO_ARMS = str(Path(__file__).parents[1] / "experiments/two_arms.toml")


def test_the_preset_is_the_talks_study():
    study = jb.studies.read("switching")
    assert len(study.sigma) * len(study.discount) * len(study.switching_cost) == 27
    assert (study.instances, study.arms, study.states, len(study.risks)) == (1000, 3, 4, 11)


def test_a_small_switching_study(tmp_path, with_x64, monkeypatch):
    monkeypatch.setattr(switching, "_STATES_IN_A_CALL", 4 * 9)  # so that the last call is part full
    settings = [
        "instances=10",
        "arms=2",
        "states=3",
        "sigma=1",
        "discount=[0.5, 0.9]",
        "switching_cost=[0, 2]",
    ]
    settings.append("risks={name='MeanSemideviation', kappa=0.9}")
    assert main(["run", "switching", "--out", str(tmp_path), *(f"--set={s}" for s in settings)]) == 0
    assert {"gap.png", "agreement.png", "cells.csv"} <= {path.name for path in tmp_path.iterdir()}
    results = jb.load(tmp_path / "results.npz")
    column = results.axes["policy"].index("RASI, all sets, fees ignored")
    with with_x64():
        risk, expected = jb.risk.MeanSemideviation(0.9), []
        for instance in zip(
            *markov.random_instances(10, arms=2, states=3, sigma=1, switching_cost=2), strict=True
        ):
            bandit = markov.Instances(*instance).bandit(0.9)
            policy = markov.index_policy(bandit, [markov.rasi(arm, 0.9, risk) for arm in bandit.arms])
            best, value = markov.solve(bandit, risk).value, markov.evaluate(bandit, risk, policy).value
            expected.append(float(((value - best) / abs(best)).max()))
    np.testing.assert_allclose(results.gap[0, 0, 1, 1, column], expected, rtol=1e-6, atol=1e-9)
    rows = list(csv.DictReader((tmp_path / "cells.csv").read_text().splitlines()))
    assert len(rows) == 4 * 7
    assert float(rows[21 + column]["mean_gap_percent"]) == pytest.approx(100 * np.mean(expected), rel=1e-5)
    assert float(rows[21 + column]["worst_gap_percent"]) == pytest.approx(100 * np.max(expected), rel=1e-5)


def test_the_comparison_plot_joins_only_measures_of_one_kind():
    risks = ["MeanSemideviation(kappa=0)", "MeanSemideviation(kappa=1)", "MeanAVaR(lam=0, alpha=0.9)"]
    labels = risks, [1.0], [0.9], [2.0], ["retirement", "retirement, fees ignored"]
    gap = np.arange(12).reshape(3, 1, 1, 1, 2, 2) / 100
    results = jb.SwitchingResults(dict(zip(switching.AXES, labels, strict=True)), gap, gap, gap, {})
    plain, ignoring = jb.plots.index_comparison(results, ax=Figure().subplots()).lines
    np.testing.assert_allclose(plain.get_ydata(), [0.5, 4.5, np.nan, 8.5])
    np.testing.assert_allclose(ignoring.get_ydata(), [2.5, 6.5, np.nan, 10.5])
    assert plain.get_color() == ignoring.get_color()
    assert plain.get_linestyle() != ignoring.get_linestyle()
    with pytest.raises(ValueError, match=r"against must be one of risk, .* got 'beta'"):
        jb.plots.index_comparison(results, against="beta")


def test_risk_and_then_a_fee_change_the_two_arm_policy(tmp_path):
    def optimal_play(name, *settings):
        assert main(["run", TWO_ARMS, "--out", str(tmp_path / name), *(f"--set={s}" for s in settings)]) == 0
        rows = csv.DictReader((tmp_path / name / "optimum.csv").read_text().splitlines())
        return {
            (r["last played"], r["state of venture"]): r["play"]
            for r in rows
            if r["state of steady"] == "usual"
        }

    neutral, averse = "risks={name='MeanSemideviation', kappa=0}", "risks={name='MeanSemideviation', kappa=1}"
    assert set(optimal_play("neutral", neutral).values()) == {"venture"}
    free, costly = optimal_play("free", averse), optimal_play("costly", averse, "switching_cost=2")
    assert (free["venture", "slump"], free["steady", "boom"]) == ("steady", "venture")
    assert (costly["venture", "boom"], costly["steady", "boom"]) == ("venture", "steady")
    assert (tmp_path / "costly/indices.png").exists()
    assert jb.load(tmp_path / "costly/results.npz").index_table().rows[0]["stay"] == pytest.approx(
        4.8, rel=1e-12
    )


ARM = "[[arms]]\ntransitions = [[1, 0], [0.5, 0.5]]\ncosts = [1, 2]\n"
HEAD = "kind = 'markov'\ndiscount = 0.9\nrisks = 'Expectation'\n"


def test_a_problem_too_large_to_solve_still_gets_its_indices(tmp_path, capsys):
    (tmp_path / "big.toml").write_text(HEAD + (ARM + "delay = 1\nsetup_cost = 2\n") * 30)
    assert main(["run", str(tmp_path / "big.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "No gaps" in capsys.readouterr().out
    assert (tmp_path / "out/indices.csv").read_text().startswith("risk,index,arm,state,stay,switch,first")
    legend = jb.plots.indices(jb.load(tmp_path / "out/results.npz"), ax=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()][-3:] == ["stay", "switch", "first"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + ARM + ARM.replace("0.5]", "0.499]") + "name = 'left'", ["left", "row 1", "0.999"]),
        (HEAD + ARM + "rewards = [1, 2]", ["arm 0", "either costs or rewards"]),
        (HEAD + ARM + "states = ['a']", ["states", "2 different names"]),
        (HEAD + ARM + "delays = 1", ["unknown key", "delays"]),
        (HEAD.replace("0.9", "1") + ARM, ["discount", "got 1"]),
        (HEAD.replace("Expectation", "Variance") + ARM, ["Variance", "MeanAVaR"]),
    ],
)
def test_bad_problems_get_one_line(tmp_path, capsys, text, words):
    (tmp_path / "bad.toml").write_text(text)
    assert main(["run", str(tmp_path / "bad.toml"), "--out", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(word in line for word in words), line
