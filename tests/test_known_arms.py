"""Known arms with a budget: the exact optimum, the index policy, and the optimum as a yardstick."""

import functools
import time
from fractions import Fraction

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxbandits as jb
from jaxbandits.envs import Budgeted, FiniteSupport, Gambler, Markov, Shuffled
from jaxbandits.envs.markov import Position
from jaxbandits.policies import BudgetIndex, BudgetOptimal, Step

VALUES = [-4, -1, 0, 1, 4]
CHANCES = [[0.45, 0, 0, 0, 0.55], [0, 0.2, 0.4, 0.4, 0], [0, 0.1, 0.85, 0.05, 0]]
THREE_ARMS = Budgeted(FiniteSupport(VALUES, CHANCES), 10)
SIZES = {"horizon": 30, "repetitions": 20_000, "progress": False}
each_objective = pytest.mark.parametrize("objective", ["budget", "survival"])


class BruteForce:
    """The definition, by recursion on exact fractions. `moves[arm][state]` lists (chance, target, reward)."""

    def __init__(self, moves, budget, horizon, objective, fee=lambda last, arm, entered: 0, start=None):
        self.moves, self.horizon, self.objective, self.fee = moves, horizon, objective, fee
        self.worths = {}
        self.first = 0, exact(budget), start or (0,) * len(moves), len(moves), frozenset()
        self.value = self.under(lambda place, worths: max(self.worths.setdefault(place, worths)))

    def under(self, pick):
        @functools.cache
        def value(t, budget, states, last, entered):
            if budget <= 0 or t == self.horizon:
                return float(max(budget, 0) if self.objective == "budget" else budget > 0)
            worths = []
            for arm, moves in enumerate(self.moves):
                left, worth = budget - exact(self.fee(last, arm, entered)), 0
                for chance, target, reward in moves[states[arm]]:
                    after = (*states[:arm], target, *states[arm + 1 :])
                    worth += chance * value(t + 1, left + exact(reward), after, arm, entered | {arm})
                worths.append(worth)
            return pick((t, budget, states, last, entered), worths)

        return value(*self.first)

    @property
    def alone(self):
        return [self.under(lambda _, worths, arm=arm: worths[arm]) for arm in range(len(self.moves))]

    def value_of(self, policy, env):
        """Exactly, from what its `select` returns wherever an episode can be."""
        prepared, arms = policy.prepare(env, self.horizon), len(self.moves)
        t, budgets, states, last, entered = zip(*self.worths, strict=True)
        entered = [[arm in each for arm in range(arms)] for each in entered]
        seen = Position(*map(np.array, (states, last, entered))) if hasattr(env.env, "bandit") else ()
        select = jax.vmap(lambda t, b, seen: prepared.select((), Step(t, self.horizon, arms, b, None, seen)))
        chosen = jax.jit(select)(np.array(t), np.array(budgets, np.float32), seen)
        chosen = dict(zip(self.worths, chosen.tolist(), strict=True))
        return self.under(lambda place, worths: worths[chosen[place]])


@functools.cache
def exact(amount):
    return Fraction(amount).limit_denominator(1000)


def fixed(values, chances):
    return [[[(p, 0, r) for p, r in zip(row, values, strict=True) if p]] for row in chances]


def chains(seed, sizes, step=0.5):
    """Random arms of like worth, which lose on moving to state 0. Some moves cannot happen."""
    rng, arms, moves = np.random.default_rng(seed), [], []
    for size in sizes:
        wins = rng.random((size, size - 1)) * (1 - (size > 2) * np.eye(size, size - 1))
        losing = rng.uniform(0.2, 0.6, (size, 1))
        rows = np.hstack([losing, (1 - losing) * wins / wins.sum(1, keepdims=True)])
        rewards = step * rng.integers(1, 9, (size, size)) * np.where(np.arange(size), 1, -1)
        arms.append(jb.markov.Arm(sparse.csr_array(rows) if size == 3 else rows, -rewards))
        moves.append([[(p, y, rewards[x, y]) for y, p in enumerate(rows[x]) if p] for x in range(size)])
    return arms, moves


def plain_induction(values, chances, budget, horizon, objective):
    """Over every whole budget that can be reached."""
    budgets = np.arange(budget + horizon * max(values) + 1)
    best = budgets * 1.0 if objective == "budget" else np.sign(budgets) * 1.0
    for _ in range(horizon):
        best = (chances @ best[np.clip(np.add.outer(values, budgets), 0, budgets[-1])]).max(0) * (budgets > 0)
    return best[budget]


@pytest.fixture
def no_tie_breaks(monkeypatch):
    """The risk-neutral indices take seconds to compile for each shape of bandit."""

    def zeros(_, bandit):
        return [jb.markov.Indices(*np.zeros((3, size)), np.True_) for size in bandit.sizes]

    monkeypatch.setattr(BudgetIndex, "indices_for", zeros)


def test_the_reference_values():
    assert BudgetOptimal().value(THREE_ARMS, horizon=1000) == pytest.approx(386.7963, abs=5e-5)
    assert BudgetOptimal("survival").value(THREE_ARMS, horizon=1000) == pytest.approx(0.999090, abs=5e-7)


@each_objective
@pytest.mark.parametrize("budget", [1, 10, 300, 5000])
def test_leaving_out_safe_budgets_changes_no_value(objective, budget):
    env, horizons = Budgeted(THREE_ARMS.env, budget), [700, 1, 50]
    expected = [plain_induction(VALUES, np.array(CHANCES), budget, h, objective) for h in horizons]
    np.testing.assert_allclose(BudgetOptimal(objective).value(env, horizons), expected, rtol=1e-12)


@each_objective
@pytest.mark.parametrize(
    ("values", "budget"),
    [
        ([-3, -1, 2], 4),
        ([-0.3, 0.1, 0.2], 0.3),
        ([-0.5, 0.25, 0.75], 0.6),
        ([-20, 10, 30], 25),
        ([-2 / 3, 1 / 3, 1], 1),
        ([0, 1, 2], 0.5),
        ([-3, -2, -1], 12),
    ],
)
def test_fixed_arms_against_brute_force(objective, values, budget):
    chances = [[0.4, 0, 0.6], [0.1, 0.8, 0.1], [0.25, 0.35, 0.4]]
    env, best = Budgeted(FiniteSupport(values, chances), budget), BudgetOptimal(objective)
    brute = BruteForce(fixed(values, chances), budget, 7, objective)
    assert best.value(env, 7) == pytest.approx(brute.value, rel=1e-12)
    assert brute.value_of(best, env) == pytest.approx(brute.value, rel=1e-12)


PAIRS = np.array([[0, 0.5, 1], [1.5, 0, 0.25], [0.5, 0, 0], [0.25, 0, 0.5]])
FEES = {
    "none": ({}, lambda last, arm, entered: 0),
    "switching and leaving": (
        {"switching_costs": [0.5, 0, 1], "leaving_costs": [0, 0.25, 0], "delays": 2},
        lambda last, arm, entered: (arm != last) * ([0.5, 0, 1][arm] + 0.25 * (last == 1)),
    ),
    "set-up": (
        {"switching_costs": 0.5, "setup_costs": [0.25, 0, 1]},
        lambda last, arm, entered: (arm != last) * (0.5 if arm in entered else [0.25, 0, 1][arm]),
    ),
    "pairs, and a horizon": ({"switching_costs": PAIRS, "horizon": 3}, lambda last, arm, _: PAIRS[last, arm]),
}


def markov_problem(fees, objective, seed=1):
    (arms, moves), (options, fee) = chains(seed, [2, 4, 3]), FEES[fees]
    env = Budgeted(Markov(jb.markov.Bandit(arms, 0.9, **options), [1, 0, 2]), 2.25)
    return env, BruteForce(moves, 2.25, options.get("horizon", 4), objective, fee, (1, 0, 2))


@each_objective
@pytest.mark.parametrize("fees", FEES)
def test_markov_arms_against_brute_force(objective, fees):
    (env, brute), best = markov_problem(fees, objective), BudgetOptimal(objective)
    assert best.value(env, 4) == pytest.approx(brute.value, rel=1e-12)
    assert brute.value > max(brute.alone)
    assert best.value(env, [2, 4])[0] == pytest.approx(best.value(env, 2), rel=1e-12)
    assert brute.value_of(best, env) == pytest.approx(brute.value, rel=1e-12)


def test_a_tiny_value_keeps_its_digits():
    expected = plain_induction([-1, 1], np.array([[0.75, 0.25]]), 3, 1000, "budget")
    assert 0 < expected < 1e-60
    assert BudgetOptimal().value(Gambler([0.25], 3), 1000) == pytest.approx(expected, rel=1e-12, abs=0)


def test_one_gamblers_arm_has_the_formulas_values():
    for p, budget, horizon in (0.625, 10**9, 50), (0.5625, 2, 5000):
        env = Gambler([p], budget)
        expected = jb.survival_probability(p, budget, horizon), jb.expected_budget(p, budget, horizon)
        found = [BudgetOptimal(aim).value(env, horizon) for aim in ("survival", "budget")]
        np.testing.assert_allclose(found, expected, rtol=1e-9)


class Dice(jb.envs.Environment):
    """Both arms have a mean of 0.125, so only their order tells them apart."""

    num_arms = 2
    faces = (-0.5, 0.75), (-1.5, 1.75)

    def step(self, state, arm, random):
        return state, jnp.array(self.faces)[arm, random.integer(2)]

    @property
    def means(self):
        return jnp.full(2, 0.125)

    @property
    def distributions(self):
        return jb.envs.Atoms.from_rows(self.faces, np.ones((2, 2)))


@pytest.mark.parametrize(
    ("env", "objective"),
    [
        (Budgeted(jb.envs.Resampled([[-0.3, 0.4, 0.4, -0.3, 0.1], [-0.1, 0.1, 0, 0.1]]), 0.3), "budget"),
        (Shuffled(Budgeted(Shuffled(Dice()), 1)), "survival"),
        (markov_problem("set-up", "budget")[0], "budget"),
    ],
    ids=["resampled", "shuffled", "Markov"],
)
def test_simulation_reaches_the_value(env, objective):
    best = BudgetOptimal(objective)
    values = jb.simulate(env, best, **SIZES).per_episode(objective)
    assert abs(values.mean() - best.value(env, 30)) < 4 * values.std() / len(values) ** 0.5


def test_where_ruin_is_out_of_reach_survival_seeks_the_best_mean():
    env = Budgeted(jb.envs.Bernoulli([0.2, 0.7, 0.5]), 1)
    policy = BudgetOptimal("survival").prepare(env, 30)
    chosen = jax.jit(jax.vmap(lambda t: policy.select((), Step(t, 30, 3, 1.0 + t // 2, None))))(np.arange(30))
    assert (chosen == 1).all()


@pytest.mark.parametrize("policy", [BudgetOptimal(), BudgetIndex()], ids=["optimal", "index"])
def test_under_jit_the_tables_are_constants(policy, no_tie_breaks):
    env = markov_problem("none", "survival")[0]
    play = functools.partial(jb.rollout, env, policy, horizon=9, repetitions=9)
    np.testing.assert_array_equal(jax.jit(play)(jax.random.key(0)).pulls, play(jax.random.key(0)).pulls)


def test_a_long_horizon_keeps_only_the_budgets_near_ruin():
    assert BudgetOptimal("survival").prepare(THREE_ARMS, 10_000).choices.arms.nbytes < 200 * 10_000


class Taxed(Budgeted):
    def step(self, state, arm, random):
        state, reward = self.env.step(state, arm, random)
        return state, reward - 1


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Budgeted(THREE_ARMS.env, 1e20), "cannot count a budget of 1e.20 in steps of 1"),
        (THREE_ARMS.env, "FiniteSupport has no budget"),
        (Budgeted(jb.envs.Gaussian([0, 1]), 3), "those of Gaussian are neither"),
        (jb.envs.RandomGambler(2, budget=3), "those of RandomGambler are neither"),
        (Budgeted(FiniteSupport([-1, 2**0.5, np.pi], [[0.5, 0.2, 0.3]]), 3), "one step.* 1.41421356"),
        (Taxed(Markov(jb.markov.Bandit(chains(0, [2])[0], 0.9)), 3), "those of Taxed are neither"),
    ],
)
def test_what_it_cannot_know_is_refused(env, message):
    with pytest.raises(ValueError, match=message):
        BudgetOptimal().value(env, 10)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="objective must be"):
        BudgetOptimal("regret")
    with pytest.raises(ValueError, match="horizon"):
        BudgetOptimal().value(THREE_ARMS, 0)
    with pytest.raises(ValueError, match="cannot be traced"):
        eqx.filter_jit(lambda env: BudgetOptimal().prepare(env, 5))(THREE_ARMS)
    with pytest.raises(ValueError, match="BudgetIndex needs Markov arms"):
        BudgetIndex().prepare(THREE_ARMS, 5)
    with pytest.raises(ValueError, match="yardstick must be"):
        jb.simulate(THREE_ARMS, jb.policies.UCB1(), yardstick="best", **SIZES)


@pytest.mark.parametrize(
    ("env", "horizon"),
    [
        (Budgeted(Markov(jb.markov.Bandit(chains(0, [4] * 40)[0], 0.9, setup_costs=1)), 3), 100),
        (Gambler([0.5], 3), 10**9),
    ],
)
def test_what_cannot_fit_is_refused_at_once(env, horizon):
    start = time.process_time()
    with pytest.raises(MemoryError, match=rf"BudgetOptimal, for {horizon} rounds .* GB"):
        jb.simulate(env, BudgetOptimal(), horizon=horizon, repetitions=1)
    assert time.process_time() - start < 5  # solving would take years


@pytest.mark.parametrize("fees", FEES)
def test_the_index_survives_at_least_as_often_as_any_one_arm(fees, request):
    if fees != "pairs, and a horizon":  # which the tie-breaks have to simplify
        request.getfixturevalue("no_tie_breaks")
    env, brute = markov_problem(fees, "survival")
    assert max(brute.alone) - 1e-5 <= brute.value_of(BudgetIndex(), env) <= brute.value + 1e-12


def test_the_index_is_optimal_on_arms_of_one_kind_of_move(no_tie_breaks):
    rows = [np.tile(row, (5, 1)) for row in CHANCES]
    bandit = jb.markov.Bandit([jb.markov.Arm(row, -np.tile(VALUES, (5, 1))) for row in rows], 0.9)
    env = Budgeted(Markov(bandit), 2)
    survived = jb.simulate(env, BudgetIndex(), **SIZES).per_episode("survival")
    best = BudgetOptimal("survival").value(Budgeted(THREE_ARMS.env, 2), 30)
    assert abs(survived.mean() - best) < 4 * survived.std() / len(survived) ** 0.5


def test_the_index_needs_no_lattice_and_no_joint_table():
    def survival(policy, step):
        env = Budgeted(Markov(jb.markov.Bandit(chains(0, [4] * 14, step)[0], 0.9, step)), 2.5 * step)
        return jb.simulate(env, policy, **SIZES).survival_rate()

    on, neutral = survival(BudgetIndex(), 1), survival(jb.policies.MarkovIndex(), 1)
    assert on.low > neutral.high
    assert on.low < survival(BudgetIndex(), 1 + np.pi / 1e4).value < on.high


def test_the_index_counts_on_arms_that_are_still_fresh(no_tie_breaks):
    """A refuge is free for one round. None sees the gambler through alone, but three in turn do."""
    refuge = jb.markov.Arm.from_rewards([[0, 1], [0, 1]], [0, -2])
    gamble = jb.markov.Arm.from_rewards([[0.6, 0.4], [0.6, 0.4]], [[3, -2], [3, -2]])
    env = Budgeted(Markov(jb.markov.Bandit([gamble, refuge, refuge, refuge], 0.9)), 1)
    assert jb.simulate(env, BudgetIndex(), horizon=3, repetitions=200).survival_rate().value == 1


def test_far_from_ruin_the_index_is_the_risk_neutral_one():
    env = Budgeted(Markov(jb.markov.Bandit(chains(0, [4] * 14, 1)[0], 0.9, 1)), 1000)
    results = jb.compare(env, {"budget": BudgetIndex(), "neutral": jb.policies.MarkovIndex()}, **SIZES)
    np.testing.assert_array_equal(results["budget"].pulls, results["neutral"].pulls)


def test_the_optimum_as_a_yardstick_is_saved(tmp_path):
    jb.simulate(THREE_ARMS, jb.policies.BestArm(), yardstick="optimal", **SIZES).save(tmp_path / "run.npz")
    result = jb.load(tmp_path / "run.npz")
    best = [plain_induction(VALUES, np.array(CHANCES), 10, h, "budget") for h in result.rounds]
    np.testing.assert_allclose(result.curve("relative_regret").value, 1 - result.curve("budget").value / best)
    assert result.relative_regret().low > 0
    safest = plain_induction(VALUES, np.array(CHANCES), 10, 30, "survival")
    assert result.normalized_regret().value == pytest.approx(1 - result.survival_rate().value / safest)
    assert "exact optimum" in str(result)


def test_a_study_on_markov_arms_has_a_yardstick_in_each_cell(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        horizon = 30
        repetitions = 2000
        yardstick = "optimal"
        policies = ["BudgetOptimal"]
        sweep.budget = [1, 4]
        [env]
        name = "Budgeted"
        budget = 1
        env.name = "Markov"
        env.bandit.discount = 0.9
        env.bandit.switching_cost = 1
        env.bandit.arms = [
            { transitions = [[0.5, 0.5], [0.3, 0.7]], rewards = [[-2, 2], [-1, 3]] },
            { transitions = [[0.9, 0.1], [0.5, 0.5]], rewards = [[2, -1], [0, -1]] },
        ]
        """
    )
    study = jb.studies.read(tmp_path / "study.toml")
    grid = study.run(progress=False)
    best = [BudgetOptimal().value(Budgeted(study.env.env, budget), 30) for budget in (1, 4)]
    np.testing.assert_allclose(
        grid.estimate("relative_regret").value, 1 - grid.estimate("budget").value / best
    )
    assert "Eq. 3" in str(grid.table()) and "exact optimum" in str(grid.table())
