"""Every built-in policy and environment comes back from a file, and so does all that version 0.1.0 saved."""

import dataclasses
import importlib.util
import inspect
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits import envs, markov, policies, risk
from jaxbandits.core.modules import describe, rebuild
from jaxbandits.storage import files

REFERENCE = Path(__file__).parent / "reference"
spec = importlib.util.spec_from_file_location("make_release_files", REFERENCE / "make_release_files.py")
release = importlib.util.module_from_spec(spec)
spec.loader.exec_module(release)

BANDIT = markov.Bandit([markov.Arm([[0.5, 0.5], [0.1, 0.9]], [1.0, 2.0])] * 2, 0.9, switching_costs=1)
COIN = envs.Bernoulli({"heads": 0.3, "tails": 0.6})
ARGUMENTS = {
    "policy": policies.CVaRUCB(0.3, grid=5),
    "arm": 1,
    "risk": risk.MeanAVaR(0.5, 0.8),
    "table": np.zeros((3, 2, 2), int),
    "env": COIN,
    "bandit": BANDIT,
    "arms": 3,
    "budget": 4,
    "p": {"a": 0.25, "b": 0.55},
    "mu": [0.0, 1.5],
    "values": [[-1, 2], [0.1]],
    "probabilities": [[0.3, 0.7], [1.0]],
    "observations": {"north": [1.5, -0.5, 2.0], "south": [0.25]},
}


def built_in(family, base):
    classes = [getattr(family, name) for name in family.__all__]
    return [c for c in classes if isinstance(c, type) and issubclass(c, base) and not inspect.isabstract(c)]


def example(cls):
    if cls is policies.FollowIndices:
        return cls(markov.bandit_indices(BANDIT, risk.Expectation()))
    needed = [name for name, each in inspect.signature(cls).parameters.items() if each.default is each.empty]
    return cls(**{name: ARGUMENTS.get(name, 2) for name in needed})


def assert_same(found, expected):
    assert describe(found) == describe(expected)
    assert jax.tree.structure(found) == jax.tree.structure(expected)


@pytest.fixture(scope="module")
def tuned():
    return jb.load(REFERENCE / "0.1.0/tuned-windowed.npz")


@pytest.mark.parametrize("cls", built_in(policies, policies.Policy), ids=lambda cls: cls.__name__)
def test_a_tuned_policy_comes_back(cls, tuned, tmp_path):
    policy = example(cls)
    dataclasses.replace(tuned, policy=policy).save(tmp_path / "tuned.npz")
    assert_same(jb.load(tmp_path / "tuned.npz").policy, policy)


@pytest.mark.parametrize("cls", built_in(envs, envs.Environment), ids=lambda cls: cls.__name__)
def test_an_environment_comes_back(cls, tmp_path):
    env = example(cls)
    files.save_archive(tmp_path / "env.npz", "env", describe(env, whole=True), overwrite=False)
    _, description = files.load_archive(tmp_path / "env.npz")
    found = rebuild(description, lambda name: getattr(envs, name, None) or getattr(markov, name))
    assert_same(found, env)
    assert found.arm_names == env.arm_names


@pytest.mark.parametrize("name", release.tuned_policies())
def test_a_released_tuning_file_opens_whole(name):
    start, loaded = release.tuned_policies()[name], jb.load(REFERENCE / f"0.1.0/tuned-{name}.npz")
    policy = loaded.policy or loaded.applied_to(release.Windowed())
    assert jax.tree.structure(policy) == jax.tree.structure(start)
    assert describe(policy) == describe(loaded.applied_to(start)) != describe(start)
    assert str(loaded.after) in repr(loaded)


def test_a_users_other_fields_are_restored(tuned, tmp_path):
    assert tuned.applied_to(release.Windowed()).window == 50
    policy = policies.Softmax(release.Windowed(bonus=3, window=50))
    sizes = {"horizon": 10, "steps": 1, "repetitions": 16, "evaluation_repetitions": 16}
    found = jb.tune(COIN, policy, fields="temperature", **sizes)
    found.save(tmp_path / "tuned.npz")
    loaded = jb.load(tmp_path / "tuned.npz")
    assert loaded.policy is None
    assert eqx.tree_equal(
        describe(loaded.applied_to(policies.Softmax(release.Windowed()))), describe(found.policy)
    )
    with pytest.raises(ValueError, match="of Windowed, not of UCB1"):
        loaded.applied_to(policies.Softmax(policies.UCB1()))


def test_released_results_on_data_open_whole():
    both, one, grid = (jb.load(REFERENCE / f"0.1.0/{name}.npz") for name in ("finite", "resampled", "sweep"))
    assert one.cvar_regret(1).value == pytest.approx(one.pulls[:, 1].mean() * 0.625)
    assert one.arm_names == ["0", "1"]
    assert "saved without" in one.optimal_share().reason
    assert np.isnan(one.curve("optimal_share").value).all()
    assert grid.estimate("cvar_regret").value[0, 1] == pytest.approx(both["ucb"].cvar_regret(0.5).value)
    assert grid.difference("ucb", "cvar", "budget").value[1] == both.difference("ucb", "cvar", "budget").value
    assert len(both.curves().rows) == 24
    assert len(grid.differences().rows) == 2
