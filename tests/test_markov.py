import contextlib
import json
from pathlib import Path

import brute_force
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brute_force import random_arm

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.markov import Arm, Bandit
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

REFERENCE = json.loads((Path(__file__).parent / "reference/markov.json").read_text())
PUBLISHED = json.loads((Path(__file__).parent / "reference/published.json").read_text())
RISKS = {"expectation": Expectation, "semideviation": MeanSemideviation, "mean_avar": MeanAVaR}


@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['kind']}-{case['risk'][0]}")
def test_reference_values(case, bits, with_x64):
    tolerance = {"rtol": 0, "atol": 1e-8}
    with with_x64() if bits == 64 else contextlib.nullcontext():
        risk = RISKS[case["risk"][0]](*case["risk"][1:])
        bandit = Bandit([Arm(**arm) for arm in case["arms"]], case["discount"], case["switching_costs"])
        for method in [m for m in ("rasi", "rasi_nested", "retirement") if m in case]:
            indices = markov.bandit_indices(bandit, risk, method)
            for ours, expected in zip(indices, case[method], strict=True):
                np.testing.assert_allclose(ours[:2], [expected["stay"], expected["switch"]], **tolerance)
        policy, optimum = markov.index_policy(bandit, indices), markov.solve(bandit, risk)
        np.testing.assert_array_equal(policy, case["policy"])
        np.testing.assert_allclose(
            markov.evaluate(bandit, risk, policy).value, case["policy_value"], **tolerance
        )
        for value in (optimum.value, markov.evaluate(bandit, risk, optimum.policy).value):
            assert value.dtype == "float64"
            np.testing.assert_allclose(value, case["optimal_value"], **tolerance)


def test_the_index_policy_can_be_strictly_suboptimal(x64):
    case = next(case for case in REFERENCE if case["kind"] == "tied")
    bandit = Bandit([Arm(**arm) for arm in case["arms"]], case["discount"], case["switching_costs"])
    excess = np.subtract(case["policy_value"], case["optimal_value"])
    found = markov.assess(bandit, MeanAVaR(*case["risk"][1:]), case["policy"])
    assert found.gap == pytest.approx((excess / np.abs(case["optimal_value"])).max())
    assert found.absolute_gap == pytest.approx(excess.max())
    assert found.gap > 0.01
    assert 0.5 < found.agreement < 1


def test_without_risk_all_indices_agree(x64):
    case = REFERENCE[0]
    arm, fee = Arm(**case["arms"][0]), case["switching_costs"][0]
    expected = case["rasi"][0]
    np.testing.assert_allclose(markov.gittins_indices(arm, 0.9), expected["stay"], atol=1e-8)
    np.testing.assert_allclose(
        markov.retirement_indices(arm, 0.9, switching_cost=fee).switch, expected["switch"]
    )
    np.testing.assert_allclose(
        markov.rasi(arm, 0.9, switching_cost=fee, search="nested").switch, expected["switch"]
    )


@pytest.mark.parametrize("size", [33, 300])
def test_gittins_indices_of_large_arms(x64, size):
    arm = random_arm(np.random.default_rng(size), size, sparse=True)
    indices = np.asarray(markov.gittins_indices(arm, 0.95))
    moves, rewards = np.asarray(arm.transitions), -np.asarray(arm.transitions * arm.costs).sum(axis=1)
    for state in range(0, size, 11):  # the ratio of reward to time, going on among better states
        system = np.eye(size) - 0.95 * moves * (indices > indices[state])
        reward, time = np.linalg.solve(system, np.column_stack([rewards, np.ones(size)]))[state]
        assert indices[state] == pytest.approx(reward / time, rel=1e-11)


@pytest.mark.parametrize(("size", "name"), [(3, "semideviation"), (20, "expectation"), (20, "mean_avar")])
def test_retirement_indices_solve_their_equation(x64, size, name):
    arm, risk = random_arm(np.random.default_rng(1), size, sparse=True, mean=1), RISKS[name]()
    indices = markov.retirement_indices(arm, 0.7, risk, 0.5, setup_cost=3, delay=2)
    for state in (0, size - 1):
        for table, fee, wait in zip(indices[:3], (0, 0.5, 3), (1, 0.49, 0.49), strict=True):
            rate = float(table[state])
            excess = fee + wait * brute_force.worth(arm, 0.7, risk, rate)[state] + rate * (1 - wait) / 0.3
            assert excess == pytest.approx(0, abs=1e-9)


def penalised_bandit(seed, **penalties):
    rng = np.random.default_rng(seed)
    return Bandit([random_arm(rng, size, mean=0) for size in (2, 3)], 0.6, [0.3, 0.1], **penalties)


def test_all_penalties_together(x64):
    bandit = penalised_bandit(0, setup_costs=[0.05, 0.9], leaving_costs=[0.2, 0.1], delays=[1, 2])
    risk, policy = MeanAVaR(0.5, 0.7), np.random.default_rng(0).integers(2, size=(4, 3, 2, 3))
    np.testing.assert_allclose(markov.solve(bandit, risk).value, brute_force.values(bandit, risk), atol=1e-9)
    np.testing.assert_allclose(
        markov.evaluate(bandit, risk, policy).value, brute_force.values(bandit, risk, policy), atol=1e-9
    )


@pytest.mark.parametrize("name", RISKS)
def test_arms_beyond_the_unrolled_sizes(x64, name):
    rng = np.random.default_rng(0)
    bandit, risk = Bandit([random_arm(rng, 18, sparse=True), random_arm(rng, 1)], 0.5, 0.2), RISKS[name]()
    np.testing.assert_allclose(markov.solve(bandit, risk).value, brute_force.values(bandit, risk), atol=1e-8)


def test_a_cost_of_leaving_is_a_cost_of_entering(x64):
    leaving, delays, risk = np.array([0.7, 0.2]), np.array([1, 0]), MeanSemideviation()
    bandit = penalised_bandit(1, leaving_costs=leaving, delays=delays)
    arms = [
        Arm(arm.transitions, arm.costs - 0.4 * fee) for arm, fee in zip(bandit.arms, leaving, strict=True)
    ]
    twin = Bandit(arms, 0.6, bandit.switching_costs + 0.6**delays * leaving, delays=delays)
    expected = markov.solve(twin, risk).value + np.append(leaving, 0)[:, None, None]
    np.testing.assert_allclose(markov.solve(bandit, risk).value, expected, atol=1e-9)
    for ours, theirs in zip(
        markov.bandit_indices(bandit, risk), markov.bandit_indices(twin, risk), strict=True
    ):
        np.testing.assert_allclose(ours[:3], theirs[:3])


def test_idling_in_delays_can_be_optimal(x64):
    bandit = Bandit([Arm([[1]], [1.0])] * 2, 0.9, delays=5)
    solution = markov.solve(bandit, Expectation())
    assert solution.policy.ravel().tolist() == [1, 0, 0]
    np.testing.assert_allclose(solution.value, 0.9**5 / (1 - 0.9**6))
    (indices, _) = markov.bandit_indices(bandit)
    assert indices.switch > indices.stay


class UpperNorm(jb.risk.RiskMeasure):
    """The second-order semideviation, which is not piecewise linear."""

    weight: float

    def measure(self, costs, probabilities):
        mean = probabilities @ costs
        return mean + self.weight * jnp.sqrt(probabilities @ jnp.maximum(costs - mean, 0) ** 2)


class OwnSemideviation(jb.risk.RiskMeasure):
    def measure(self, costs, probabilities):
        return probabilities @ jnp.maximum(costs, probabilities @ costs)


def test_a_users_measure_works_in_every_solver(x64):
    bandit = penalised_bandit(2)
    for solver in (
        lambda risk: markov.solve(bandit, risk).value,
        lambda risk: markov.rasi(bandit.arms[1], 0.6, risk, 1)[:2],
        lambda risk: markov.retirement_indices(bandit.arms[1], 0.6, risk, 1)[:2],
        lambda risk: markov.bernoulli_index(2, 3, 0.6, risk),
    ):
        np.testing.assert_allclose(solver(OwnSemideviation()), solver(MeanSemideviation(1)), atol=1e-9)


def test_a_smooth_measure_solves_one_arm_against_a_sure_rate(x64):
    arm, risk = Arm([[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0, 0, 1]], [-3, -1, -2]), UpperNorm(0.8)
    rate = markov.retirement_indices(arm, 0.9, risk).stay[0]
    plays = [
        markov.solve(Bandit([arm, Arm([[1]], [-rate - d])], 0.9), risk).policy[2, 0, 0] for d in (-1e-6, 1e-6)
    ]
    assert plays == [0, 1]


def test_published_bernoulli_indices():
    table = PUBLISHED["bernoulli_gittins"]
    counts = 1 + np.arange(4)
    np.testing.assert_allclose(
        markov.bernoulli_index(counts, counts[:, None], 0.9), table["index"], atol=table["atol"]
    )
    for point in PUBLISHED["bernoulli_gittins_points"]:
        ours = markov.bernoulli_index(point["a"], point["b"], point["discount"])
        assert ours == pytest.approx(point["index"], abs=point["atol"])


def test_bernoulli_index_is_the_retirement_index_of_its_lattice(x64):
    depth, risk = 12, MeanSemideviation(0.7)
    nodes = [(wins, pulls - wins) for pulls in range(depth + 1) for wins in range(pulls + 1)]
    moves, rewards = np.zeros((2, len(nodes), len(nodes)))
    for i, (wins, losses) in enumerate(nodes):
        chance = (2 + wins) / (5 + wins + losses)
        if wins + losses == depth:
            moves[i, i], rewards[i, i] = 1, chance
        else:
            up, down = nodes.index((wins + 1, losses)), nodes.index((wins, losses + 1))
            moves[i, up], moves[i, down], rewards[i, up] = chance, 1 - chance, 1
    expected = markov.retirement_indices(Arm.from_rewards(moves, rewards), 0.3, risk).stay[0].item()
    assert markov.bernoulli_index(2, 3, 0.3, risk, tolerance=1e-10) == pytest.approx(
        expected, abs=0.3**depth / 0.7
    )


def test_bernoulli_truncation_is_within_its_tolerance(x64):
    coarse, fine = (markov.bernoulli_index(1, 1, 0.9, tolerance=tolerance) for tolerance in (0.5, 1e-12))
    assert 0 < fine - coarse < 0.5
    assert np.isnan(jax.jit(lambda discount: markov.bernoulli_index(1, 1, discount, depth=32))(0.9))
    with pytest.raises(ValueError, match="depth"):
        markov.bernoulli_index(1, 1, 0.9, depth=32)


@pytest.mark.parametrize("name", RISKS)
@pytest.mark.parametrize(("cost", "discount", "value"), [(0, 0.9, 0), (1, 0.9, 10), (1, 0.999, 1000)])
def test_constant_costs(name, cost, discount, value):
    bandit = Bandit([Arm(np.full((3, 3), np.float32(1 / 3)), np.full(3, cost))] * 2, discount)
    solution = markov.solve(bandit, RISKS[name]())
    np.testing.assert_allclose(solution.value, value, rtol=1e-4)
    np.testing.assert_allclose(markov.bandit_indices(bandit, RISKS[name]())[0].stay, -cost, rtol=1e-4)
    assert tuple(markov.assess(bandit, RISKS[name](), 1 - solution.policy, solution)) == (0, 0, 1, True)


def test_identical_arms_end_quickly_in_float32():
    bandit = Bandit([random_arm(np.random.default_rng(0), 3)] * 2, 0.9)
    solution = jax.jit(markov.solve)(bandit, MeanSemideviation())
    assert solution.sweeps <= 64
    assert (np.diagonal(solution.policy, axis1=1, axis2=2) == [[0], [1], [0]]).all()


@pytest.mark.parametrize("scale", [1e-13, 1e9])
def test_results_scale_with_the_costs(scale):
    arm, risk = random_arm(np.random.default_rng(0), 3), MeanSemideviation()

    def results(scale):
        bandit = Bandit([Arm(arm.transitions, arm.costs * scale)] * 2, 0.9, 0.5 * scale)
        indices = [markov.bandit_indices(bandit, risk, method)[0][:2] for method in ("retirement", "rasi")]
        parts = indices, markov.gittins_indices(bandit.arms[0], 0.9), markov.solve(bandit, risk).value
        return np.concatenate([np.ravel(part) for part in parts]) / scale

    np.testing.assert_allclose(results(scale), results(1), rtol=1e-4)


def test_a_discount_near_one(x64):
    rng = np.random.default_rng(0)
    bandit, beta = Bandit([random_arm(rng, 2), random_arm(rng, 3)], 0.9999, 0.5), 0.9999
    moves = [np.kron(bandit.arms[0].transitions, np.eye(3)), np.kron(np.eye(2), bandit.arms[1].transitions)]
    means = [np.asarray(arm.transitions * arm.costs).sum(axis=1) for arm in bandit.arms]
    costs = [np.repeat(means[0], 3), np.tile(means[1], 2)]
    optimum = markov.solve(bandit, Expectation())
    for policy in (optimum.policy, np.broadcast_to(np.array([1, 0, 0])[:, None, None], (3, 2, 3))):
        system, right = np.eye(18), np.zeros(18)
        for row, arm in enumerate(np.ravel(policy)):
            system[row, 6 * arm : 6 * arm + 6] -= beta * moves[arm][row % 6]
            right[row] = costs[arm][row % 6] + 0.5 * (arm != row // 6)
        value = markov.evaluate(bandit, Expectation(), policy).value
        np.testing.assert_allclose(value.ravel(), np.linalg.solve(system, right), rtol=1e-9)
        assert (value >= optimum.value - 1e-6).all()
    neutral = markov.gittins_indices(bandit.arms[1], beta)
    for indices in (markov.retirement_indices, markov.rasi):
        np.testing.assert_allclose(indices(bandit.arms[1], beta, MeanAVaR(1, 0.5)).stay, neutral, rtol=1e-9)
        assert indices(bandit.arms[1], beta, MeanAVaR(0.2, 0.8), 1).converged


def test_failure_is_raised_or_reported():
    arms = [random_arm(np.random.default_rng(0), 3)] * 2
    with pytest.raises(markov.ConvergenceError, match="too close to 1"):
        markov.solve(Bandit(arms, 1 - 1e-10), MeanSemideviation())
    traced = jax.jit(jax.vmap(lambda discount: markov.solve(Bandit(arms, discount), Expectation())))
    solutions = traced(jnp.array([0.9, 0.99999, 1.5]))
    assert solutions.converged.tolist() == [True, False, False]
    assert np.isnan(solutions.value[1:]).all()


def test_an_incoherent_measure_is_not_passed_as_converged(x64):
    class Explosive(jb.risk.RiskMeasure):
        def measure(self, costs, probabilities):
            return probabilities @ (1 + costs**2)

    with pytest.raises(markov.ConvergenceError, match="coherent"):
        markov.solve(Bandit([Arm([[1]], [1])], 0.9), Explosive())


ARM = {"transitions": [[1, 0], [0.5, 0.5]], "costs": [1, 2]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Arm([[1, 0], [0.5, 0.499]], [1, 2]), "row 1 of the arm's transitions .* 0.999"),
        (lambda: Arm([[1, 0], [1.5, -0.5]], [1, 2]), "row 1 of the arm's transitions.* -0.5"),
        (lambda: Arm([[1, 0], [np.nan, 1]], [1, 2], normalize=True), "row 1 of the arm's transitions.* nan"),
        (lambda: Arm([[1, 0], [0, 0]], [1, 2], normalize=True), "row 1 .* zero"),
        (lambda: Arm([[1, 0]], [1]), "square"),
        (lambda: Arm([[1, 0], [1]], [1, 2]), "equal length"),
        (lambda: Arm([[1]], [1, 2]), "costs of shape"),
        (lambda: Arm([[1]], [np.inf]), "costs.* inf"),
        (lambda: Bandit([Arm(**ARM), jax.tree.map(lambda x: x / 2, Arm(**ARM))], 0.9), "arm 1: row 0"),
        (lambda: Bandit([Arm(**ARM)], 1), "discount .* got 1"),
        (lambda: Bandit([], 0.9), "at least one Arm"),
        (lambda: Bandit([Arm(**ARM)], 0.9, [1, 2]), "switching_costs has 2 entries for 1 arms"),
        (lambda: Bandit([Arm(**ARM)], 0.9, -1), "switching_costs .* -1"),
        (lambda: Bandit([Arm(**ARM)], 0.9, delays=0.5), "delays .* 0.5"),
        (lambda: markov.gittins_indices(Arm(**ARM), 1.0), "discount"),
        (lambda: markov.rasi(Arm(np.eye(17), np.ones(17)), 0.9), "16 states.*nested.*retirement"),
        (lambda: markov.bandit_indices(Bandit([Arm(**ARM)], 0.9, delays=1), method="rasi"), "delays"),
        (
            lambda: markov.evaluate(Bandit([Arm(**ARM)], 0.9), Expectation(), [[0, 1], [0, 0]]),
            r"policy\[0, 1\]",
        ),
        (lambda: markov.evaluate(Bandit([Arm(**ARM)], 0.9), Expectation(), [0, 0]), "shape"),
        (
            lambda: markov.solve(Bandit([Arm(**ARM)] * 40, 0.9), Expectation()),
            "1,099,511,627,776 joint states .* GB",
        ),
        (lambda: markov.solve(Bandit([Arm(np.eye(100), np.ones(100))] * 200, 0.9), Expectation()), "GB"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_normalize_mends_a_row():
    np.testing.assert_allclose(Arm([[1, 0], [0.4995, 0.4995]], [1, 2], normalize=True).transitions[1], 0.5)
