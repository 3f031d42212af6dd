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


def test_a_problem_too_large_to_solve_gets_indices_policies_and_bounds(tmp_path, capsys):
    (tmp_path / "big.toml").write_text(HEAD + (ARM + "delay = 1\nsetup_cost = 2\n") * 30)
    assert main(["run", str(tmp_path / "big.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "No gaps" in capsys.readouterr().out
    (row,) = csv.DictReader((tmp_path / "out/bounds.csv").read_text().splitlines())
    # Each delay puts off a cost of 1 a step, and only the first entry into an arm has a fee.
    assert float(row["low"]) <= 2 + 0.9 * 10
    assert float(row["low"]) <= float(row["high"]) < 2 + 0.9 * 10 + 1e-4
    assert {"policies.csv", "policies.png"} <= {path.name for path in (tmp_path / "out").iterdir()}
    assert (tmp_path / "out/indices.csv").read_text().startswith("risk,index,arm,state,stay,switch,first")
    legend = jb.plots.indices(jb.load(tmp_path / "out/results.npz"), ax=Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()][-3:] == ["stay", "switch", "first"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEAD + ARM + ARM.replace("0.5]", "0.499]") + "name = 'left'", ["left", "row 1", "0.999"]),
        (HEAD + ARM + "rewards = [1, 2]", ["arm 0", "either costs or rewards"]),
        (HEAD + ARM + "states = ['a']", ["states", "2 names"]),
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


def bandit_from(tmp_path, arm, head=HEAD, **files):
    for name, text in files.items():
        (tmp_path / f"{name}.csv").write_text(text)
    (tmp_path / "study.toml").write_text(f"{head}[[arms]]\nname = 'lathe'\n{arm}")
    return jb.studies.read(tmp_path / "study.toml").bandit()


@pytest.mark.parametrize(
    ("arm", "files"),
    [
        ("transitions = 'p.csv'\nrewards = { bad = 5, good = 1 }", {"p": ",bad,good\ngood,.1,.9\nbad,.6,.4"}),
        (
            "transitions = { file = 'p.csv' }\ncosts = 'c.csv'\nnormalize = true",
            {"p": "from;good;bad\ngood;4,5;0,5\nbad;2;3\n", "c": "state,cost\nbad,-5\ngood,-1\n"},
        ),
        (
            "moves = 'm.csv'",
            {"m": "To,From,Probability,Reward\nbad,good,.1,1\ngood,good,.9,1\nbad,bad,.6,5\ngood,bad,.4,5"},
        ),
        (
            "log = 'l.csv'",
            {
                "l": "from,to,cost\ngood,bad,-1\n"
                + "good,good,-1\n" * 9
                + "bad,good,-5\n" * 2
                + "bad,bad,-5\n" * 3
            },
        ),
    ],
)
def test_each_kind_of_file_gives_the_same_named_arm(tmp_path, arm, files):
    (found,) = bandit_from(tmp_path, arm, **files).arms
    assert (found.name, found.states) == ("lathe", ("good", "bad"))
    np.testing.assert_allclose(markov.gittins_indices(found, 0.9), [1.6545, 5], atol=1e-4)


@pytest.mark.parametrize(
    ("arm", "text", "message"),
    [
        (
            "transitions = 'p.csv'\ncosts = [1, 2]",
            ",a,b\na,1,\nb,0.4,0.5998",
            "lathe: row 'b' .*0.9998.*normalize",
        ),
        ("transitions = 'p.csv'\ncosts = [1, 2]", "0.9,0.1\n0.4,0.6", "same labels in its first column"),
        ("transitions = [[1, 0], [0, 1]]\ncosts = 'p.csv'", "x,cost\n0,1\n1,NA", "row 3, column 'cost'"),
        ("moves = 'p.csv'", "from,to,probability\na,a,1", "'cost' or one named 'reward'"),
        ("moves = 'p.csv'\ncosts = [1]", "from,to,probability,cost\na,a,1,0", "costs does not go with moves"),
        (
            "transitions = 'p.csv'\ncosts = [1, 2]\nnormalize = true",
            ",a,b\na,1,NA\nb,0,1",
            "row 2, column 'b'",
        ),
        ("moves = 'absent.csv'", "", r"^arms.0.moves.file: cannot read \S+absent.csv: No such file[^\n]*$"),
        ("log = 'p.csv'", "from,to,cost\na,b,1", "never leaves .*'b'.*prior"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, arm, text, message):
    with pytest.raises(ValueError, match=message):
        bandit_from(tmp_path, arm, p=text)


def test_pair_fees_and_a_horizon_in_a_study(tmp_path, capsys):
    (tmp_path / "fees.csv").write_text(",b,a\na,0.25,\nb,,7\n")
    arms = "[[arms]]\nname = 'a'\ntransitions = [[0, 1], [0, 1]]\ncosts = [1, 9]\n"
    arms += "[[arms]]\nname = 'b'\ntransitions = [[1]]\ncosts = [2]\n"
    (tmp_path / "s.toml").write_text(
        HEAD.replace("0.9", "1") + "horizon = 3\nswitching_cost = 'fees.csv'\n" + arms
    )
    assert main(["run", str(tmp_path / "s.toml"), "--out", str(tmp_path / "out")]) == 0
    assert "cannot model fees that depend on the pair" in capsys.readouterr().out
    results = jb.load(tmp_path / "out/results.npz")
    assert results.value_table().rows == [
        {"risk": "Expectation()", "value": 1 + 0.25 + 2 + 2, "first_arm": "a"}
    ]
    assert [row["round"] for row in results.policy_table().rows] == [0] * 6 + [1] * 6 + [2] * 6


def test_files_of_the_first_release_open_whole():
    folder = Path(__file__).parent / "reference"
    problem, study = (jb.load(folder / f"{kind}-format-1.npz") for kind in ("markov", "switching"))
    assert list(problem.gap_table().rows[0])[2:] == ["gap_percent", "absolute_gap", "agreement_percent"]
    assert len(problem.policy_table().rows) == sum(entry["policy"].size for entry in problem.solved)
    assert jb.plots.indices(problem, ax=Figure().subplots()).lines
    assert study.table(["policy"]).rows[1]["worst_gap_percent"] == 100 * study.gap[:, :, :, :, 1].max()
