"""Families of problems, rivals, constraints and the default optimiser, against closed forms."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from processes import assert_same_run

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.cli import main
from jaxbandits.runtime import backend
from jaxbandits.runtime.checkpoints import Checkpoint
from jaxbandits.tuning import tasks
from jaxbandits.tuning.constraints import verdict
from jaxbandits.tuning.family import Family
from jaxbandits.tuning.optimizer import default_optimizer


class Mixing(policies.IndexPolicy):
    """Plays arm 1 with a fixed probability."""

    share: jax.Array = jb.parameter(0.2, low=0, high=1)
    softmax, unpulled_first = True, False

    def score(self, arm, step):
        return jnp.log(jnp.where(arm.position == 1, self.share, 1 - self.share))


FIXED = {"first": policies.FixedArm(0), "second": policies.FixedArm(1)}
SIZES = {"repetitions": 512, "evaluation_repetitions": 512, "progress": False}


def test_hundreds_of_problems_compile_no_more_than_two(compilations):
    def compiled_for(count):
        generator = np.random.default_rng(count)
        envs = [
            jb.envs.Gambler(generator.uniform(0.5, 0.9, 2), generator.integers(1, 9)) for _ in range(count)
        ]
        horizons, before = generator.integers(5, 40, count), len(compilations)
        tuned = jb.tune(
            envs, policies.UCB1(), horizon=horizons, objective="relative_regret", steps=20, **SIZES
        )
        return tuned, len(compilations) - before

    compiled_for(20)
    tuned, compiled = compiled_for(200)
    assert compiled == 0
    assert tuned.change.high < 0
    assert tuned.problems["after"].mean() == pytest.approx(tuned.after.value)


def test_draws_are_unbiased_and_forget_no_problem():
    generator = np.random.default_rng(0)
    problems = [(jb.envs.Bernoulli([0.5]), horizon) for horizon in generator.integers(1, 100, 30)]
    family, losses = (
        Family(problems, np.full(30, 1 / 30), jb.risk.MeanAVaR(0, 0.9), 4),
        generator.normal(size=30),
    )
    weights, counted, seen = family.weights(losses), np.zeros(30), set()
    assert weights @ losses == pytest.approx(np.sort(losses)[-3:].mean())
    for uniform in (np.arange(2000) + 0.5) / 2000:
        drawn, expected = family.draw(weights, np.maximum(losses, 0), uniform)
        np.add.at(counted, drawn, weights[drawn] / expected / 2000)
        seen.update(drawn)
    np.testing.assert_allclose(counted, weights, atol=1e-3)
    assert len(seen) == 30


@pytest.mark.parametrize("batch", [4, 10])
def test_the_worst_excess_is_balanced_where_the_mean_would_sacrifice_a_problem(batch):
    # Over the better fixed arm, nine problems lose 2 s, and one loses 6 (1 - s). Their levels differ too.
    envs = [jb.envs.Bernoulli([0.9, 0.7])] * 9 + [jb.envs.Bernoulli([0.0, 0.6])]
    options = {"horizon": 10, "objective": "budget", "rivals": FIXED, "batch": batch} | SIZES
    tuned = jb.tune(envs, Mixing(), emphasis=jb.risk.MeanAVaR(0, 0.9), **options)
    assert tuned.policy.share == pytest.approx(0.75, abs=0.04)
    assert tuned.before.value == pytest.approx(4.8, abs=0.25)
    assert tuned.after.value == pytest.approx(1.5, abs=0.25)
    assert tuned.problems["best_rival"] == ["first"] * 9 + ["second"]
    assert jb.tune(envs, Mixing(), emphasis=jb.risk.Expectation(), **options).policy.share < 0.05


class Worst(jb.risk.RiskMeasure):
    def measure(self, costs, probabilities):
        return costs.max()


def test_weights_and_a_users_own_emphasis():
    envs = [jb.envs.Bernoulli([0.9, 0.7]), jb.envs.Bernoulli([0.0, 0.6])]
    options = {"horizon": 10, "objective": "budget"} | SIZES
    weighted = jb.tune(envs, Mixing(0.5), weights=[9, 1], **options)
    assert weighted.policy.share < 0.05
    assert weighted.before.value == pytest.approx(-(0.9 * 8 + 0.1 * 3), abs=0.2)
    assert jb.tune(envs, Mixing(0.5), weights=[9, 1], emphasis=Worst(), **options).policy.share > 0.95


def exact_survival_and_budget(share, budget=3, horizon=30):
    """Arm 0 pays nothing, and arm 1 is a gamble at 0.6."""
    chances = np.eye(budget + horizon + 1)[budget]
    for _ in range(horizon):
        moving = share * np.append(0, chances[1:])
        chances = chances - moving + 0.6 * np.roll(moving, 1) + 0.4 * np.roll(moving, -1)
    return 1 - chances[0], chances @ np.arange(len(chances))


GAMBLE = jb.envs.Budgeted(jb.envs.FiniteSupport([-1, 0, 1], [[0, 1, 0], [0.4, 0, 0.6]]), 3)
SAFE = {"horizon": 30, "objective": "budget", "constraints": jb.Constraint("survival", at_least=0.9)}


@pytest.mark.parametrize(("start", "estimator"), [(0.02, "score"), (0.9, "score"), (0.6, "smoothing")])
def test_the_largest_budget_that_keeps_a_survival_rate(start, estimator, tmp_path):
    tuned = jb.tune(GAMBLE, Mixing(start), estimator=estimator, **SAFE)
    survival, budget = exact_survival_and_budget(float(tuned.policy.share))
    assert 0.9 < survival < 0.92
    assert tuned.after.value == pytest.approx(-budget, abs=0.1)
    tuned.save(tmp_path / "tuned.npz")
    (found,) = jb.load(tmp_path / "tuned.npz").constraints
    assert found == tuned.constraints[0]
    assert found.holds
    simulated = jb.simulate(GAMBLE, tuned.policy, horizon=30, repetitions=20_000).survival_rate()
    assert found.estimate[:3] == pytest.approx(simulated[:3], abs=2e-4)
    assert "survival >= 0.9 holds" in repr(tuned)


def test_a_slack_constraint_costs_nothing_and_an_impossible_one_fails():
    slack = jb.tune(GAMBLE, Mixing(), **SAFE | {"constraints": [jb.Constraint("survival", at_least=0.5)]})
    assert slack.policy.share > 0.9
    rich = jb.Constraint("budget", at_least=100)
    tuned = jb.tune(GAMBLE, Mixing(), **SAFE | {"objective": "survival", "constraints": rich})
    assert tuned.constraints[0].holds is False
    assert tuned.policy.share > 0.8


@pytest.mark.parametrize(
    ("bound", "holds"),
    [
        ({"at_least": 0.85}, True),
        ({"at_least": 0.9}, None),
        ({"at_most": 0.85}, False),
        ({"at_most": 1}, True),
    ],
)
def test_a_verdict_needs_the_whole_interval(bound, holds):
    found = verdict(jb.Constraint("survival", **bound), jb.Estimate(0.09, 0.08, 0.11))
    assert found.estimate[:3] == pytest.approx((0.91, 0.89, 0.92))
    assert found.holds is holds


def test_the_default_optimiser_converges_and_leaves_idle_numbers_alone():
    def end_of(optimizer):
        def step(carry, key):
            point, state = carry
            gradient = curvature * (point - 1) + jax.random.normal(key, (70,))
            updates, state = optimizer.update(gradient, state, point)
            return (point + updates, state), None

        start = jnp.zeros(70)
        return jax.lax.scan(step, (start, optimizer.init(start)), jax.random.split(jax.random.key(0), 1000))[
            0
        ][0]

    def size(x):
        return np.sqrt(np.mean(np.square(x)))

    curvature = jnp.where(jnp.arange(70) < 20, 1.0, 0.0)
    ours, adam = (
        end_of(default_optimizer(1000, 70)),
        end_of(optax.adam(optax.cosine_decay_schedule(0.1, 1000))),
    )
    assert size(ours[:20] - 1) < 0.1
    assert np.mean(np.abs(ours[20:]) < 1e-4) > 0.7
    assert size(ours[20:]) < size(adam[20:]) / 2


def test_every_worker_plays_and_their_number_changes_nothing(monkeypatch):
    def tuned_on(cores):
        threads, together, find = (
            set(),
            threading.Barrier(cores, timeout=60),
            program_for(backend.Backend("cpu")),
        )

        def noted(packed, point, widths, place):
            if place[0] == 1 and threading.get_ident() not in threads:
                threads.add(threading.get_ident())
                together.wait()
            return find(packed, point, widths, place)

        monkeypatch.setattr(backend, "usable_cores", lambda: cores)
        monkeypatch.setattr(tasks, "_program_for", lambda _: noted)
        history = jb.tune(GAMBLE, Mixing(), steps=3, **SAFE).history
        assert len(threads) == cores
        return history

    program_for = tasks._program_for
    jax.tree.map(np.testing.assert_array_equal, tuned_on(1), tuned_on(16))


def test_a_line_search_gets_the_steps_loss():
    search = optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(4))
    options = {"horizon": 10, "objective": "budget", "optimizer": search, "steps": 5} | SIZES
    assert jb.tune(jb.envs.Bernoulli([0.0, 0.6]), Mixing(), **options).policy.share > 0.8
    with pytest.raises(ValueError, match="line search cannot keep constraints"):
        jb.tune(GAMBLE, Mixing(), **options | SAFE)


STUDY = """
kind = "tuning"
problems = "family.py:gambles"
policy = "UCB1"
objective = "budget"
rivals = ["Thompson"]
constraints = { metric = "survival", at_least = 0.5 }
steps = 12
batch = 2
repetitions = 256
evaluation_repetitions = 256
"""


def test_a_study_with_all_three_resumes_to_the_same_end(tmp_path, monkeypatch, capsys):
    def stop_midway(checkpoint, position, done, state):
        note(checkpoint, position, done, state)
        if state and len(state["position"].losses) == 5:
            raise KeyboardInterrupt

    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "family.py").write_text(
        "import jaxbandits as jb\n"
        "def gambles(): return [(jb.envs.Gambler([0.4, 0.8], b), 10 * b) for b in range(1, 6)]\n"
        "def numbers(): return [1, 2]\n"
    )
    run, note = ["run", str(tmp_path / "study.toml"), "--out"], Checkpoint.note
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "note", stop_midway)
        assert main([*run, str(tmp_path / "resumed")]) == 130
    assert main([*run, str(tmp_path / "resumed")]) == main([*run, str(tmp_path / "unbroken")]) == 0
    assert "survival >= 0.5 holds" in capsys.readouterr().out
    assert_same_run(tmp_path / "resumed", tmp_path / "unbroken")
    assert len((tmp_path / "resumed/problems.csv").read_text().splitlines()) == 6
    for change, message in (("problems='family.py:numbers'", "must return pairs"), ("horizon=5", "or else")):
        with pytest.raises(ValueError, match=message):
            jb.studies.read(tmp_path / "study.toml", [change])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"constraints": {"survival": 0.9}}, "constraints must be such as"),
        (lambda: {"constraints": jb.Constraint("survival")}, "one of at_least and at_most"),
        (lambda: {"constraints": jb.Constraint("survival", at_least=90)}, r"at_least .* \[0, 1\], got 90"),
        (lambda: {"constraints": jb.Constraint("ruin", at_most=0.1)}, "metric must be one of"),
        (lambda: {"rivals": [policies.UCB1()]}, "rivals must be a dictionary"),
        (lambda: {"rivals": {"far": policies.FixedArm(7)}}, "7"),
        (lambda: {"emphasis": 0.9}, "emphasis must be a risk measure"),
        (lambda: {"weights": [1, 2]}, "2 weights for 1 problems"),
        (lambda: {"weights": [0]}, "weights.* above 0"),
        (lambda: {"batch": 0}, "batch .* got 0"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jb.tune(GAMBLE, Mixing(), **SAFE | options())
