from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from processes import assert_same_run
from scipy import stats

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.cli import main
from jaxbandits.runtime.checkpoints import Checkpoint

SOFTELIM = str(Path(__file__).parents[1] / "experiments/softelim.toml")
TWO_ARMS = jb.envs.Shuffled(jb.envs.Bernoulli([0.6, 0.4]))
GAMBLE = jb.envs.Gambler([0.35, 0.5, 0.65], budget=5)
QUICK = {"horizon": 100, "steps": 30, "repetitions": 1024, "evaluation_repetitions": 4000}


def test_tuned_softelim_beats_thompson_sampling(tmp_path):
    assert main(["run", SOFTELIM, "--out", str(tmp_path)]) == 0
    assert {"summary.csv", "history.csv", "history.png"} <= {path.name for path in tmp_path.iterdir()}
    tuned = jb.load(tmp_path / "results.npz")
    assert tuned.settings["estimator"] == "score"
    both = {"tuned": tuned.policy, "thompson": policies.Thompson()}
    table = jb.compare(TWO_ARMS, both, horizon=200, repetitions=20_000)
    assert table["thompson"].classic_regret().value == pytest.approx(5.5, abs=0.15)
    assert table.difference("tuned", "thompson", "regret").high < 0
    assert table["tuned"].classic_regret().value == pytest.approx(tuned.after.value)


def test_an_interrupted_study_resumes_to_the_same_end(tmp_path, monkeypatch, capsys):
    def stop_after_five(checkpoint, position, done, state):
        note(checkpoint, position, done, state)
        if done == 5:
            raise KeyboardInterrupt

    run, note = ["run", SOFTELIM, "--set=steps=12", "--out"], Checkpoint.note
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "note", stop_after_five)
        assert main([*run, str(tmp_path / "resumed")]) == 130
    assert main([*run, str(tmp_path / "resumed")]) == main([*run, str(tmp_path / "unbroken")]) == 0
    assert "Resuming" in capsys.readouterr().out
    assert_same_run(tmp_path / "resumed", tmp_path / "unbroken")


def test_an_argmax_policy_improves_on_several_problems():
    envs = [GAMBLE, jb.envs.Gambler([0.6, 0.3, 0.5], budget=3)]
    tuned = jb.tune(envs, policies.UCB1(), objective="relative_regret", **QUICK | {"horizon": [100, 60]})
    assert tuned.settings["estimator"] == "smoothing"
    assert tuned.change.high < 0
    assert tuned.history.values["alpha"].shape == tuned.history.loss.shape == (30,)
    before = [
        jb.simulate(env, policies.UCB1(), horizon=horizon, repetitions=4000).relative_regret().value
        for env, horizon in zip(envs, (100, 60), strict=True)
    ]
    assert tuned.before.value == pytest.approx(np.mean(before))


def test_only_chosen_fields_move_and_they_stay_in_range():
    policy = policies.SafetyThreshold(policies.EpsilonGreedy(0), threshold=3)
    tuned = jb.tune(GAMBLE, policy, objective="survival", fields="policy", optimizer=optax.sgd(1e6), **QUICK)
    assert list(tuned.values) == ["policy.epsilon"]
    assert tuned.policy.threshold == 3
    path = tuned.history.values["policy.epsilon"]
    assert 0 < path.min() < 1e-4
    assert path.max() < 1


class Optimist(policies.IndexPolicy):
    bonus: float = 30.0

    def score(self, arm, step):
        return arm.mean + self.bonus / arm.pulls


def test_a_users_policy_under_a_risk_measure_with_x64(tmp_path, x64):
    risk = jb.risk.MeanAVaR(lam=0.5, alpha=0.5)
    tuned = jb.tune(GAMBLE, Optimist(), objective=risk, **QUICK)
    assert tuned.change.high < 0
    budgets = np.sort(jb.simulate(GAMBLE, tuned.policy, horizon=100, repetitions=4000).final_budget)
    assert tuned.after.value == pytest.approx(-(budgets.mean() + budgets[:2000].mean()) / 2, rel=1e-5)
    tuned.save(tmp_path / "tuned.npz")
    loaded = jb.load(tmp_path / "tuned.npz")
    assert loaded.policy is None
    assert loaded.applied_to(Optimist()).bonus == tuned.policy.bonus
    assert repr(loaded) == repr(tuned)


def test_a_neural_policy_with_hundreds_of_weights(tmp_path):
    policy = policies.Softmax(policies.Neural(policies.UCB1()))
    fields = ["policy.inner_weights", "policy.outer_weights"]
    tuned = jb.tune(TWO_ARMS, policy, fields=fields, **QUICK | {"horizon": 50})
    assert sum(value.size for value in tuned.values.values()) > 200
    assert tuned.change.high < -0.3
    tuned.save(tmp_path / "tuned.npz")
    jax.tree.map(np.testing.assert_array_equal, jb.load(tmp_path / "tuned.npz").policy, tuned.policy)


class Singular(policies.IndexPolicy):
    root: float = 0.0
    softmax = True

    def score(self, arm, step):
        return arm.mean * self.root**0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fields": ["beta"]}, "UCB1 has no real-valued field 'beta'; choose from alpha"),
        ({"policy": policies.FixedArm(0)}, "FixedArm has no field"),
        ({"objective": "profit"}, "objective must be one of .* got 'profit'"),
        ({"objective": lambda episodes: episodes.regret.mean()}, "a loss for each episode"),
        ({"env": TWO_ARMS, "objective": "survival"}, "has no budget"),
        ({"env": [GAMBLE] * 2, "horizon": [1, 2, 3]}, "2 environments for 3 horizons"),
        ({"estimator": "exact"}, "estimator must be one of"),
        ({"steps": 0}, "steps .* got 0"),
        ({"smoothing": 0}, "smoothing .* got 0"),
        ({"policy": Singular()}, "gradient in root of Singular is not finite at step 1"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jb.tune(**{"env": GAMBLE, "policy": policies.UCB1()} | QUICK | options)


SMALL = {"horizon": 20, "steps": 5, "repetitions": 256, "evaluation_repetitions": 256}


@pytest.mark.parametrize(
    ("env", "policy", "objective"),
    [
        (jb.envs.Bernoulli([0, 1]), policies.EpsilonGreedy(0), "regret"),
        (jb.envs.Gambler([0.4, 0.5], budget=1), policies.EpsilonGreedy(0.3), jb.risk.MeanAVaR(0, 0.9)),
    ],
)
def test_a_start_that_cannot_be_beaten_is_kept(env, policy, objective, tmp_path):
    tuned = jb.tune(env, policy, objective=objective, **SMALL)
    assert tuned.policy.epsilon == tuned.values["epsilon"] == policy.epsilon
    assert (tuned.after, tuned.change[:3]) == (tuned.before, (0, 0, 0))
    tuned.save(tmp_path / "tuned.npz")
    assert "kept the start" in repr(jb.load(tmp_path / "tuned.npz"))


def test_a_descent_that_climbs_is_discarded_and_scores_are_those_of_simulate():
    env, policy = jb.envs.Bernoulli([0.1, 0.9]), policies.EpsilonGreedy(0.3)
    climbed = jb.tune(env, policy, optimizer=optax.scale(1.0), **SMALL)
    assert climbed.kept_start
    assert climbed.history.values["epsilon"][-1] > 0.5
    tuned = jb.tune(env, policy, optimizer=optax.sgd(1.0), **SMALL)
    assert not tuned.kept_start
    assert "kept" not in repr(tuned)
    after = jb.simulate(env, tuned.policy, horizon=20, repetitions=256).classic_regret()
    np.testing.assert_allclose(tuned.after[:3], after[:3])


def test_a_ruin_rate_of_zero_has_wilsons_interval():
    tuned = jb.tune(
        jb.envs.Gambler([0.9, 0.95], 10), policies.EpsilonGreedy(0.3), objective="survival", **SMALL
    )
    assert str(tuned.before) == "0.000 [0.000, 0.015]"


def test_edited_code_is_traced_afresh(compilations):
    settings = {"sign": 1.0, "pay": 1.0, "taste": 1.0}

    class Paying(jb.envs.Environment):
        num_arms = 2

        def step(self, state, arm, random):
            return state, settings["pay"] * arm

    class Choosy(policies.IndexPolicy):
        weight: jax.Array = jb.parameter(1.0, low=0)
        softmax = True

        def score(self, arm, step):
            return settings["taste"] * self.weight * arm.mean

    def loss(episodes):
        return settings["sign"] * episodes.final_budget

    objective, key = jb.Objective(Paying(), horizon=20, objective=loss, repetitions=256), jax.random.key(0)

    def slope():
        return jax.grad(lambda weight: objective(Choosy(weight), key))(1.0)

    def first_step():
        return jb.tune(Paying(), Choosy(), objective=loss, **SMALL | {"steps": 1}).history.loss[0]

    value, compiled = objective(Choosy(), key), len(compilations)
    assert (objective(Choosy(), key), len(compilations)) == (value, compiled)
    assert min(value, slope(), first_step()) > 0
    settings["sign"] = -1.0
    assert objective(Choosy(), key) == -value
    assert slope() < 0
    settings["taste"] = -1.0
    assert objective(Choosy(), key) > -value
    settings["pay"] = 0.0
    assert objective(Choosy(), key) == first_step() == 0


class Bisected(jb.risk.RiskMeasure):
    """The 0.8 expectile. JAX finds no derivative of it in the probabilities."""

    def measure(self, costs, probabilities):
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            above = probabilities @ (jnp.where(costs > middle, 0.8, 0.2) * (costs - middle)) > 0
            return jnp.where(above, middle, ends[0]), jnp.where(above, ends[1], middle)

        return jax.lax.fori_loop(0, 40, halve, (costs.min(), costs.max()))[0]


def test_a_measure_with_a_wrong_gradient_still_weighs_each_episode_rightly():
    env = jb.envs.Bernoulli([0.1, 0.9])
    result = jb.simulate(env, policies.EpsilonGreedy(0.3), horizon=20, repetitions=256)
    costs = -result.final_budget.astype(float)
    expectile = stats.expectile(costs, 0.8)
    weights = np.where(costs > expectile, 0.8, 0.2)
    found = jb.Objective(env, horizon=20, objective=Bisected()).loss.sample_of(result).values
    np.testing.assert_allclose(found - expectile, weights * (costs - expectile) / weights.mean(), atol=0.1)
