"""The solvers on sparse and large arms, under fees by pair and a horizon, and in either precision."""

import brute_force
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brute_force import random_arm
from scipy import sparse, stats
from sparse_arms import scattered, wearing_moves, worth

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.markov import Arm, Bandit, linear
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation
from jaxbandits.runs.switching import switching_work
from jaxbandits.runtime import backend

pytestmark = pytest.mark.usefixtures("unoptimised")


def shifted_example():
    steady = Arm.from_rewards([[0.8, 0.2], [0.6, 0.4]], [1004.8, 1004.6])
    venture = Arm.from_rewards([[0.7, 0.3], [0.5, 0.5]], 1000 + np.array([[9, 3], [7, 2]]))
    return Bandit([steady, venture], 0.99, 2)


def test_float32_hides_no_gap():
    assert not jax.config.jax_enable_x64
    bandit, risk = shifted_example(), MeanSemideviation(1)
    found = markov.assess(bandit, risk, markov.index_policy(bandit, markov.bandit_indices(bandit, risk)))
    assert found.absolute_gap == pytest.approx(1.556, abs=5e-4)
    assert found.agreement == pytest.approx(5 / 6)
    assert not jax.config.jax_enable_x64


def test_nothing_is_rounded_on_the_way_in_or_out(with_x64):
    def results():
        bandit, risk = shifted_example(), MeanSemideviation(1 / 3)
        return markov.solve(bandit, risk).value[2, 0] / 3, markov.bandit_indices(bandit, risk)[1].switch / 3

    by_default = results()
    with with_x64():
        for ours, expected in zip(by_default, results(), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-15)


def test_inside_a_transformation_float32_is_within_its_bound():
    rng, risk = np.random.default_rng(0), MeanSemideviation()
    bandit = Bandit([random_arm(rng, 17), random_arm(rng, 17)], 0.999, 0.3)

    def results(bandit):
        return markov.solve(bandit, risk), markov.bandit_indices(bandit, risk)[1].switch

    (rough, rough_indices), (exact, indices) = jax.jit(results)(bandit), results(bandit)
    assert rough.value.dtype == np.float32
    assert np.abs(exact.value - np.asarray(rough.value)).max() <= rough.error
    np.testing.assert_allclose(rough_indices, indices, rtol=1e-4)


def test_an_edited_measure_is_traced_afresh(compilations):
    settings = {"weight": 0.0}

    class Mixed(jb.risk.RiskMeasure):
        def measure(self, costs, probabilities):
            worst = jnp.where(probabilities > 0, costs, -jnp.inf).max()
            return (1 - settings["weight"]) * probabilities @ costs + settings["weight"] * worst

    arm = Arm.from_rewards([[0.7, 0.3], [0.5, 0.5]], [[9, 3], [7, 2]])
    assert markov.retirement_indices(arm, 0.9, Mixed()).stay[0] == pytest.approx(7.2)
    before = len(compilations)
    markov.retirement_indices(arm, 0.8, Mixed())
    assert len(compilations) == before
    cell = {"sigma": [1], "discount": [0.9], "switching_cost": [0], "instances": 20, "arms": 2, "states": 2}

    def neutral_loses():
        return switching_work([Mixed()], **cell).run(progress=False).gap[..., 2, :].max()

    assert neutral_loses() < 1e-9
    settings["weight"] = 1.0
    assert markov.retirement_indices(arm, 0.9, Mixed()).stay[0] == pytest.approx(3)
    assert neutral_loses() > 1e-3


def assert_are_roots(arm, discount, risk, indices, fee, states):
    matrices = np.asarray(arm.transitions), np.asarray(arm.move_costs)
    for state in states:
        for table, paid in ((indices.stay, 0), (indices.switch, fee)):
            excess = paid + worth(*matrices, discount, risk, float(table[state]))[state]
            assert excess == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("risk", [MeanSemideviation(0.5), MeanAVaR(0.3, 0.8)], ids=["semi", "avar"])
def test_indices_of_a_sparse_arm_with_one_long_row(risk):
    arm = Arm(*scattered(np.random.default_rng(0), 130, hub=True))
    assert_are_roots(arm, 0.7, risk, markov.retirement_indices(arm, 0.7, risk, 1.5), 1.5, (0, 65))
    free = markov.retirement_indices(arm, 0.7, risk)
    np.testing.assert_array_equal(free.stay, free.switch)


@pytest.mark.parametrize("numbering", [np.arange(130), np.random.default_rng(0).permutation(130)])
def test_indices_of_a_wearing_machine_in_any_numbering(numbering):
    """With kappa = 0 they must be those of state elimination, which shares no step with the sweeps."""
    origins, targets, *columns = wearing_moves(np.random.default_rng(0), 130)
    arm = Arm.from_moves(numbering[origins], numbering[targets], *columns)
    ours, expected = (
        markov.retirement_indices(arm, 0.97, x, 3) for x in (MeanSemideviation(0), Expectation())
    )
    np.testing.assert_allclose(ours[:2], expected[:2], rtol=0, atol=1e-9)


def test_a_slow_cycle_is_finished_by_newtons_method():
    """Sweeps alone would take 100,000 steps. Moves are sure, so every measure gives the Gittins index."""
    arm = Arm(np.roll(np.eye(24), 1, axis=1), np.random.default_rng(0).normal(size=24))
    neutral = markov.retirement_indices(arm, 0.9999, Expectation(), 2)
    averse = markov.retirement_indices(arm, 0.9999, MeanSemideviation(), 2)
    np.testing.assert_allclose(averse[:2], neutral[:2], atol=1e-9)


def test_arms_too_large_to_factorise_take_the_same_values(monkeypatch):
    """The limit is lowered to reach that path with a small arm, of a size that no other test compiles."""
    arm = Arm(*scattered(np.random.default_rng(1), 131))
    dense = arm.transitions.toarray(), arm.move_costs
    expected = np.linalg.solve(np.eye(131) - 0.8 * dense[0], (dense[0] * dense[1]).sum(axis=1))
    monkeypatch.setattr(linear, "MOST_FACTORISED", 100)
    np.testing.assert_allclose(markov.solve(Bandit([arm], 0.8), Expectation()).value[0], expected, atol=1e-9)
    indices = markov.gittins_indices(arm, 0.8)
    assert worth(*dense, 0.8, Expectation(), indices[7])[7] == pytest.approx(0, abs=1e-8)


def test_exact_values_of_sparse_arms():
    rng = np.random.default_rng(0)
    bandit = Bandit([Arm(*scattered(rng, 24, hub=True)), Arm(*scattered(rng, 3))], 0.5, 0.2)
    assert len(bandit.arms[0].groups()) > 1
    risk = MeanAVaR(0.3, 0.8)
    np.testing.assert_allclose(markov.solve(bandit, risk).value, brute_force.values(bandit, risk), atol=1e-8)


def test_a_move_can_have_a_random_cost():
    arm = Arm.from_moves([0, 0], [0, 0], [0.9, 0.1], [0, 10])
    assert markov.solve(Bandit([arm], 0.5), MeanAVaR(0, 0.8)).value[0, 0] == pytest.approx(5 / 0.5)


def test_gradients_of_a_sparse_arm(x64):
    origins, targets, *columns = wearing_moves(np.random.default_rng(0), 20)

    @jax.jit
    @jax.value_and_grad
    def summary(point):
        chances, costs, discount, kappa, fee = point
        arm, risk = Arm.from_moves(origins, targets, chances, costs, normalize=True), MeanSemideviation(kappa)
        indices = markov.retirement_indices(arm, discount, risk, fee)
        value = markov.solve(Bandit([arm, Arm([[1]], [-5])], discount, fee), risk).value
        return (indices.stay + indices.switch + value[0, :, 0]) @ jnp.cos(jnp.arange(20))

    point, rng = [*columns, *np.array([0.8, 0.5, 1.0])], np.random.default_rng(1)
    for field, slope in enumerate(summary(point)[1]):
        change = rng.normal(size=slope.shape)
        above, below = (
            summary([*point[:field], point[field] + h * change, *point[field + 1 :]])[0]
            for h in (1e-6, -1e-6)
        )
        assert float((slope * change).sum()) == pytest.approx(float(above - below) / 2e-6, rel=1e-4)


def test_memory_follows_the_moves_of_a_dense_matrix(x64):
    size = 4000
    arm = Arm(sparse.eye_array(size).toarray(), np.ones(size))
    program = jax.jit(lambda kappa: markov.retirement_indices(arm, 0.9, MeanSemideviation(kappa)).stay)
    assert program.lower(0.5).compile().memory_analysis().temp_size_in_bytes < size**2


PAIRS = [[0, 0.1, 2], [1.5, 0, 0.2], [0.05, 0.9, 0], [0.3, 0, 0.6]]


def bandit_with_pair_fees(discount, **more):
    rng = np.random.default_rng(2)
    arms = [random_arm(rng, 2, mean=0), Arm(*scattered(rng, 3)), random_arm(rng, 1, mean=-2)]
    return Bandit(arms, discount, PAIRS, leaving_costs=[0.1, 0, 0.2], delays=[0, 1, 0], **more)


def test_fees_by_pair():
    bandit, risk = bandit_with_pair_fees(0.6), MeanSemideviation()
    np.testing.assert_allclose(markov.solve(bandit, risk).value, brute_force.values(bandit, risk), atol=1e-9)


def test_a_finite_horizon():
    bandit, risk = bandit_with_pair_fees(1, horizon=4, setup_costs=[0.5, 0, 1]), MeanSemideviation()
    optimum = markov.solve(bandit, risk)
    np.testing.assert_allclose(optimum.value, brute_force.values(bandit, risk), atol=1e-12)
    np.testing.assert_allclose(markov.evaluate(bandit, risk, optimum.policy).value, optimum.value, atol=1e-12)
    assert (optimum.policy[0] != optimum.policy[-1]).any()
    policy = np.random.default_rng(0).integers(3, size=bandit.table_shape)
    np.testing.assert_allclose(
        markov.evaluate(bandit, risk, policy).value, brute_force.values(bandit, risk, policy), atol=1e-12
    )


def test_simulation_agrees_under_pair_fees_and_a_horizon():
    bandit = bandit_with_pair_fees(0.9, horizon=6)
    policy = np.random.default_rng(0).integers(3, size=bandit.table_shape)
    result = jb.simulate(
        jb.envs.Markov(bandit), jb.policies.FollowTable(policy), horizon=9, repetitions=40_000
    )
    costs, exact = result.outcomes["discounted_cost"], brute_force.values(bandit, Expectation(), policy)
    assert costs.mean() == pytest.approx(exact[0, 3, 0, 0, 0], abs=4 * float(stats.sem(costs)))


def test_simulated_moves_follow_short_and_long_rows():
    chances, _ = scattered(np.random.default_rng(0), 24, hub=True)
    bandit = Bandit([Arm(chances, np.tile(-np.arange(24), (24, 1)))], 0.9)  # the reward is the state reached
    for state in (0, 12, 23):
        env = jb.envs.Markov(bandit, [state])
        reached = jb.simulate(env, jb.policies.FixedArm(0), horizon=1, repetitions=20_000).final_budget
        counts, expected = np.bincount(reached.astype(int), minlength=24), 20_000 * chances.toarray()[state]
        assert not counts[expected == 0].any()
        assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-4


def test_the_accelerators_form_gives_the_same_numbers(monkeypatch):
    rng, risk = np.random.default_rng(0), MeanSemideviation()
    bandit = Bandit([random_arm(rng, 17), random_arm(rng, 17)], 0.8, 0.3)

    def results():
        return markov.solve(bandit, risk).value, markov.bandit_indices(bandit, risk)[1][:2]

    on_cpu, options, jit = results(), [], jax.jit
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    monkeypatch.setattr(jax, "jit", lambda *a, **k: options.append(k.get("compiler_options")) or jit(*a, **k))
    for ours, expected in zip(results(), on_cpu, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-10)
    assert options.count(backend.Backend("gpu").compiler_options) == 2
