import io
import signal
import subprocess
import sys

import numpy as np
import pytest
from paper import P

import jaxbandits as jb
from jaxbandits.cli import main

STUDY = """
horizon = 100
repetitions = 300
[env]
name = "Gambler"
p = [0.4, 0.6]
budget = 5
[policies]
"Café" = { name = "UCB1", alpha = 1.0 }
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")


def test_the_preset_is_the_papers_experiment(tmp_path, capsys):
    assert main(["run", "gambler"]) == 0
    folder = tmp_path / "results/gambler"
    assert {path.suffix for path in folder.glob("[!.]*")} == {".npz", ".csv", ".png", ".json"}
    table, printed = jb.load(folder / "results.npz"), capsys.readouterr().out
    assert len(table) == 11
    assert all(label in printed for label in table)
    expected = jb.simulate(jb.envs.Gambler(P, budget=10), jb.policies.KLUCB(), horizon=5000, repetitions=2000)
    np.testing.assert_array_equal(table["KL-UCB"].pulls, expected.pulls)


def test_an_earlier_run_is_kept(tmp_path, capsys):
    assert main(["run", "study.toml"]) == main(["run", "study.toml", "--set", "budget=7"]) == 0
    budgets = [
        jb.load(f"results/{name}/results.npz")["Café"].settings["initial_budget"]
        for name in ("study", "study-2")
    ]
    assert budgets == [5, 7]
    again = ["run", "study.toml", "--out", "results/study", "--set", "seed=1"]
    assert main(again) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*again, "--overwrite"]) == 0
    assert jb.load("results/study/results.npz")["Café"].settings["seed"] == 1


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + STUDY.replace("\n", "\r\n"),
        STUDY.replace("UCB1", "ucb-1").replace("Gambler", "GAMBLER"),
        STUDY.replace("100", "1e2").replace("1.0", "1").replace("= 5", "= 5.0"),
        STUDY.replace("[0.4, 0.6]", "{ from = 0.4, to = 0.6, count = 2 }"),
        STUDY.split("[policies]")[0] + '[[policies]]\nlabel = "Café"\nname = "UCB1"\nalpha = 1',
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "other.toml").write_bytes(text.encode())
    ours, clean = (jb.studies.read(name).run()["Café"] for name in ("other.toml", "study.toml"))
    np.testing.assert_equal(ours.to_tree(), clean.to_tree())


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("env.p=[0.5, 1.5]", ["p[1]", "1.5"]),
        ("env.p=[nan]", ["p[0]", "nan"]),
        ("env.p=[]", ["p", "empty"]),
        ("env.p={from=0, to=1, count=0}", ["count", "0"]),
        ("env.p={from=0, to=1, count=1e13}", ["count", "GB"]),
        ("env.budget=0", ["budget", "got 0"]),
        ("env.budget=2.5", ["budget", "2.5"]),
        ("env.budgett=2", ["unknown key budgett"]),
        ("horizn=5", ["unknown key horizn"]),
        ("horizon=true", ["horizon", "true"]),
        ("horizon=many", ["horizon", "many"]),
        ("repetitions=1e12", ["repetitions", "1000000000000"]),
        ("policies=['UCB7']", ["unknown name 'UCB7'", "UCB1"]),
        ("policies=['UCB1', 'UCB1']", ["two policies", "UCB1"]),
        ("policies=[]", ["policies", "at least 1"]),
        ("policies.Café.alpha=-1", ["Café", "alpha", "-1"]),
        ("kind=other", ["kind", "other"]),
        ("horizon", ["key=value"]),
    ],
)
def test_bad_input_gets_one_line(setting, words, capsys, tmp_path):
    assert main(["run", "study.toml", "--set", setting]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(word in line for word in words), line
    assert not list(tmp_path.glob("results/*"))


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "neither a file nor a preset"), (b"a = ", "TOML"), (b"\xe9", "UTF-8")]
)
def test_unreadable_study_files(tmp_path, capsys, contents, cause):
    if contents:
        (tmp_path / "bad.toml").write_bytes(contents)
    assert main(["run", "bad.toml"]) == 1
    assert cause in capsys.readouterr().err


def test_a_label_that_the_terminal_cannot_show(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["run", "study.toml"]) == 0
    assert rb"Caf\xe9" in sys.stdout.buffer.getvalue()


def test_ctrl_c_ends_a_long_run():
    command = [sys.executable, "-m", "jaxbandits", "run", "study.toml", "--set", "horizon=1e9"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("to go" in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()
