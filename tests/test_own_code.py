"""A user's own classes, and tuned policies, in study files."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from processes import assert_same_run, error_line

import jaxbandits as jb
from jaxbandits.cli import main
from jaxbandits.runtime.checkpoints import Checkpoint

MINE = """
from __future__ import annotations

import pathlib

import jax
import jax.numpy as jnp
from constants import SCALE

import jaxbandits as jb

pathlib.Path("imported").touch()


class Cautious(jb.policies.IndexPolicy):
    bonus: jax.Array = jb.parameter(0.5, low=0)

    def score(self, arm, step):
        return arm.mean + SCALE * self.bonus * jnp.sqrt(step.log_t / arm.pulls)


class Coins(jb.envs.Environment):
    p: jax.Array = jb.parameter(low=0, high=1, ndim=(1,))
    reward_range = (0, 1)

    @property
    def num_arms(self):
        return len(self.p)

    @property
    def means(self):
        return self.p

    def step(self, state, arm, random):
        return state, jnp.where(random.uniform() < self.p[arm], 1.0, 0.0)


class Doubled(jb.risk.RiskMeasure):
    inner: jb.risk.RiskMeasure

    def measure(self, costs, probabilities):
        return self.inner.measure(2 * costs, probabilities) / 2
"""
ENV = "horizon = 30\nrepetitions = 100\nenv = { name = 'mine.py:Coins', p = [0.3, 0.7] }\n"
RISK = "risks = { name = 'mine.py:Doubled', inner = 'Expectation' }\ndiscount = 0.5\n"
STUDIES = {
    "plain": ENV + "policies = ['mine.py:Cautious']",
    "sweep": ENV + "policies = ['mine.py:Cautious']\nsweep.bonus = [0.5, 2]",
    "tuning": ENV + "kind = 'tuning'\npolicy = 'mine.py:Cautious'\nsteps = 2\nevaluation_repetitions = 100",
    "markov": RISK + "kind = 'markov'\n[[arms]]\ntransitions = [[1]]\ncosts = [1]\ndelay = 1",
}
RUN = ["run", "paper/plain.toml", "--out=out"]


@pytest.fixture(autouse=True)
def paper(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("paper").mkdir()
    Path("paper/mine.py").write_text(f"# {tmp_path}{MINE}")
    Path("paper/constants.py").write_text("SCALE = 1.0")
    for name, text in STUDIES.items():
        Path(f"paper/{name}.toml").write_text(text)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize("name", STUDIES)
def test_shards_merge_and_load_without_the_code(name):
    study = f"paper/{name}.toml"
    assert main(["run", study, "--out=whole"]) == 0
    assert [main(["run", study, "--out=shards", f"--shard={i}/2"]) for i in (1, 2)] == [0, 0]
    digests = json.loads(Path("whole/run.json").read_text())["digest"]
    assert digests["mine.py"] == hashlib.sha256(Path("paper/mine.py").read_bytes()).hexdigest()
    Path("imported").unlink()
    edit("paper/mine.py", "# ", "#  ")  # so that importing it would run it again
    assert main(["merge", "shards"]) == 0
    assert_same_run("shards", "whole")
    assert not Path("imported").exists()


def test_an_edit_takes_effect_at_once_and_leaves_python_as_it_was():
    path = list(sys.path)
    study = jb.studies.read("paper/plain.toml")
    bolder = jb.simulate(study.env, type(study.policies["Cautious"])(2.0), horizon=30, repetitions=100)
    assert not np.array_equal(study.run()["Cautious"].pulls, bolder.pulls)
    edit("paper/constants.py", "1.0", "4.0")
    np.testing.assert_array_equal(jb.studies.read("paper/plain.toml").run()["Cautious"].pulls, bolder.pulls)
    assert (sys.path, sys.dont_write_bytecode) == (path, False)


@pytest.mark.parametrize("file", ["mine.py", "constants.py"])
def test_no_resuming_or_merging_across_an_edit(file, capsys, monkeypatch):
    def finish_and_stop(*arguments, finish=Checkpoint.finish):
        finish(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "finish", finish_and_stop)
        assert main(RUN) == 130
    assert main([*RUN, "--out=shards", "--shard=1/2"]) == 0
    edit(f"paper/{file}", "SCALE ", "SCALE  ")
    assert main([*RUN, "--out=shards", "--shard=2/2"]) == 0
    for command in (RUN, ["merge", "shards"]):
        capsys.readouterr()
        assert main(command) == 1
        assert f"{file} was edited" in error_line(capsys)
    edit(f"paper/{file}", "SCALE  ", "SCALE ")
    assert main(RUN) == 0
    assert "Resuming" in capsys.readouterr().out


@pytest.mark.parametrize("place", ["paper", "site"])
def test_a_module_of_a_package(place, monkeypatch):
    package = Path(place, "our_lab")
    package.mkdir(parents=True)
    monkeypatch.syspath_prepend(Path("site").absolute())
    (package / "__init__.py").touch()
    (package / "unused.py").touch()
    (package / "constants.py").write_text("SCALE = 1.0")
    (package / "ours.py").write_text(MINE.replace("from constants", "from .constants"))
    study = jb.studies.read("paper/plain.toml", ["policies=['our_lab.ours:Cautious']", "env.name=Bernoulli"])
    assert Path(sys.modules[type(study.policies["Cautious"]).__module__].__file__).samefile(
        package / "ours.py"
    )
    assert set(study.inputs) == {f"our_lab/{name}.py" for name in ("__init__", "constants", "ours")}
    for name in ("our_lab", "our_lab.ours", "our_lab.constants"):
        del sys.modules[name]


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [
        ("gone.py:A", None, "cannot read paper/gone.py"),
        ("no.such:A", None, "no module 'no.such'"),
        ("mine.py:Bold", None, "mine.py has no class 'Bold'; it has Cautious"),
        ("mine.py:Coins", None, "must be a subclass of Policy"),
        ("bad.py:A", "class A(", "bad.py is not valid Python"),
        ("bad.py:A", "x = 0\n1 / x", "at line 2 of bad.py: ZeroDivisionError"),
        ("bad.py:A", "import jaxbandits as jb\nclass A(jb.policies.IndexPolicy): ...", "must define score"),
    ],
)
def test_bad_code_gets_one_line(name, code, message, capsys):
    Path("paper/bad.py").write_text(code or "")
    assert main([*RUN, "--set", f"policies=['{name}']"]) == 1
    assert message in error_line(capsys)


def test_a_tuned_policy_is_named_by_its_file():
    def policy(keys):
        return jb.studies.read("paper/plain.toml", [f"policies={{best={{{keys}}}}}"]).policies["best"]

    own = jb.studies.read("paper/tuning.toml", ["policy={name='mine.py:Cautious', bonus=3}"]).run()
    own.save("paper/own.npz")
    assert policy("tuned='own.npz', name='mine.py:Cautious'").bonus == own.policy.bonus != 0.5
    with pytest.raises(ValueError, match="give the class that was tuned"):
        policy("tuned='own.npz'")
    with pytest.raises(ValueError, match="leave out bonus"):
        policy("tuned='own.npz', name='mine.py:Cautious', bonus=7")

    assert main(["run", "paper/tuning.toml", "--set=policy={name='UCB1', alpha=3}", "--out=paper/ucb"]) == 0
    assert policy("tuned='ucb/results.npz'").alpha == jb.load("paper/ucb/results.npz").policy.alpha != 2


def test_a_sweep_over_tables_builds_each():
    setting = "sweep.risk=[{name='mine.py:Doubled', inner='Expectation'}, {name='Expectation'}]"
    risks = jb.studies.read("paper/plain.toml", [setting]).sweep["risk"]
    assert [type(risk).__name__ for risk in risks] == ["Doubled", "Expectation"]
