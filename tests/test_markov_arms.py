"""Building arms and bandits from users' data: labels, tables of moves, logs, and the errors for bad ones."""

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sparse_arms import scattered

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.markov import Arm, Bandit
from jaxbandits.risk import Expectation

FRAME = pd.DataFrame([[0.1, 0.9], [0.6, 0.4]], index=["good", "bad"], columns=["bad", "good"])
REWARDS = pd.Series({"bad": 5, "good": 1})
PLAIN = Arm([[0.9, 0.1], [0.4, 0.6]], [-1, -5])


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [
        (FRAME, REWARDS),
        (FRAME, [1, 5]),
        (FRAME.astype("Float64"), dict(REWARDS)),
        (FRAME.to_dict("index"), pd.DataFrame({"bad": REWARDS, "good": REWARDS})),
        (FRAME[["good", "bad"]].reset_index(drop=True), REWARDS),
        ([[0.9, 0.1], [0.4, 0.6]], {"good": 1, "bad": 5}),
    ],
)
def test_labels_align_states(transitions, rewards):
    arm = Arm.from_rewards(transitions, rewards)
    assert arm.states == ("good", "bad")
    np.testing.assert_allclose(markov.gittins_indices(arm, 0.9), [1.6545, 5], atol=5e-5)


def test_numbers_as_labels_are_positions():
    shuffled = pd.DataFrame([[0.1, 0.9], [0.6, 0.4]], columns=[1, 0])
    arm = Arm(shuffled, pd.Series({1: -5, 0: -1}))
    np.testing.assert_array_equal(arm.transitions, PLAIN.transitions)
    np.testing.assert_array_equal(arm.costs, PLAIN.costs)


def test_penalties_and_starts_follow_the_arms_names():
    arms = {"pump": Arm.from_rewards(FRAME, REWARDS), "fan": PLAIN}
    bandit = Bandit(arms, 0.9, pd.Series({"fan": 2, "pump": 1}), delays={"fan": 0, "pump": 3})
    assert (bandit.switching_costs.tolist(), bandit.delays.tolist()) == ([1, 2], [3, 0])
    env = jb.envs.Markov(bandit, {"fan": 0, "pump": "bad"})
    assert (env.arm_names, env.start.tolist()) == (("pump", "fan"), [1, 0])
    pairs = pd.DataFrame([[7, 0], [0, 3]], index=["fan", "pump"], columns=["pump", "fan"])
    for fees in (pairs, {"fan": {"pump": 7}, "pump": {"fan": 3}}):
        assert Bandit(arms, 0.9, fees).entry_costs.tolist() == [[0, 3], [7, 0], [0, 0]]
    assert Bandit([Arm([[1]], [0], name="fan")] * 2, 0.9).arm_names == ("fan 0", "fan 1")


def test_new_names_compile_nothing(compilations):
    markov.gittins_indices(PLAIN, 0.9)
    before = len(compilations)
    markov.gittins_indices(Arm.from_rewards(FRAME, REWARDS, name="pump"), 0.8)
    assert len(compilations) == before


def test_sparse_forms_give_the_same_arm():
    chances, costs = scattered(np.random.default_rng(0), 40, hub=True)
    moves = chances.tocoo()
    table = pd.DataFrame(
        {"from": moves.row, "to": moves.col, "p": moves.data, "c": costs[moves.row, moves.col]}
    )
    for arm in (
        Arm(chances, costs),
        Arm(sparse.dok_matrix(chances), costs.toarray()),
        Arm.from_rewards(sparse.csc_matrix(chances), -sparse.csr_matrix(costs)),
        Arm(chances.toarray(), costs).prepare(),
        Arm.from_moves(*(column for _, column in table.sample(frac=1, random_state=0).items())),
    ):
        np.testing.assert_allclose(arm.transitions, chances.toarray(), atol=1e-15)
        np.testing.assert_allclose(arm.move_costs, costs.toarray(), atol=1e-14)
        assert arm.num_moves == chances.nnz
        assert sum(values.size for values in arm.transitions.values) < 2 * chances.nnz


def test_an_arm_far_too_large_to_be_dense():
    size = 200_000
    arm = Arm(sparse.eye_array(size), np.arange(size))
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(arm)) < 30 * size
    with pytest.raises(MemoryError, match="200,000 states and 200,000 moves"):
        markov.gittins_indices(arm, 0.9)


def test_states_of_a_table_of_moves():
    assert Arm.from_moves([10, 9], [9.0, 10.0], [1, 1], [0, 0]).states == ("9", "10")
    assert Arm.from_moves(["1", "0"], ["0", "1"], [1, 1], [0, 0]).states is None
    arm = Arm.from_moves(["b", "a"], ["a", "a"], [1, 1], rewards=[2, 3], states=["a", "b"])
    assert arm.move_costs.tolist() == [[-3, 0], [-2, 0]]


def test_an_arm_from_a_log():
    log = ["new"] * 4 + ["worn"], ["new", "new", "new", "worn", "dead"], [1, 2, 3, 7, 9]
    prior = Arm({"dead": {"dead": 1}, "new": {"new": 0.5, "dead": 0.5}, "worn": {"worn": 1}}, [0, 5, 6])
    arm = Arm.from_log(*log, prior=prior, strength=2, states=["new", "worn", "dead"])
    np.testing.assert_allclose(arm.transitions, [[4 / 6, 1 / 6, 1 / 6], [0, 2 / 3, 1 / 3], [0, 0, 1]])
    np.testing.assert_allclose(arm.move_costs, [[2, 7, 5], [0, 6, 9], [0, 0, 0]])
    sparse_prior = Arm(sparse.csr_array(prior.transitions), prior.costs, states=prior.states)
    only_where_unseen = Arm.from_log(*log, prior=sparse_prior, strength=0)
    assert only_where_unseen.states == prior.states
    np.testing.assert_allclose(only_where_unseen.transitions, [[1, 0, 0], [0, 0.75, 0.25], [1, 0, 0]])


def test_a_long_log_recovers_the_arm():
    rng = np.random.default_rng(0)
    origins = rng.integers(2, size=20_000)
    targets = (rng.random(20_000) < np.array([0.1, 0.6])[origins]).astype(int)
    arm = Arm.from_log(origins, targets, rewards=1 + 4 * origins + rng.normal(size=20_000))
    np.testing.assert_allclose(arm.transitions, PLAIN.transitions, atol=0.02)
    np.testing.assert_allclose(arm.move_costs, PLAIN.move_costs, atol=0.15)


BANDIT = Bandit([PLAIN, PLAIN], 0.9)
SHORT = FRAME.replace(0.6, 0.5998)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Arm(SHORT, REWARDS, name="pump"), "pump: row 'bad' .* 0.9998; .*normalize"),
        (lambda: Arm(sparse.csr_array([[1, 0], [0.5, 0.4]]), [1, 2]), "row 1 .* 0.9; .*normalize"),
        (lambda: Arm(sparse.csr_array([[1, 0], [1.5, -0.5]]), [1, 2]), "row 1 .* -0.5"),
        (lambda: Arm(sparse.csr_array((2, 2)), [1, 2]), "row 0 .* zero"),
        (lambda: Arm(sparse.csr_array((2, 3)), [1, 2]), "square"),
        (lambda: Arm(sparse.eye_array(2), sparse.eye_array(3)), "costs of shape"),
        (lambda: Arm(sparse.eye_array(2), sparse.eye_array(2) * np.nan), "costs.* nan"),
        (lambda: Arm(FRAME, {"good": 1, "poor": 2}), "labels .*'bad'.* got .*'poor'"),
        (lambda: Arm(FRAME.rename(columns={"bad": "poor"}), [1, 2]), "columns of the arm's transitions"),
        (lambda: Arm(FRAME.rename(index={"bad": "good"}), [1, 2]), "'good' is there 2 times"),
        (lambda: Arm([[1]], [1], states=["a", "b"]), "states must be 1 name"),
        (lambda: Arm.from_moves(["a"], ["b"], [1], [0]), "row 'b' .* move to itself"),
        (lambda: Arm.from_moves(["a"], ["b"], [1], [0], states=["a"]), "names the state 'b'"),
        (lambda: Arm.from_moves([0, np.nan], [0, 0], [1, 1], [0, 0]), r"origins\[1\] is missing"),
        (lambda: Arm.from_moves([0], [0], [1, 0], [0]), "1 moves and 2 probabilities"),
        (lambda: Arm.from_moves([0], [0], [1]), "either costs or rewards"),
        (lambda: Arm.from_log(["a"], ["b"], [1]), r"never leaves the states \['b'\]; give a prior"),
        (lambda: Arm.from_log([0], [0], [1], prior=1), "prior must be 'uniform' or an Arm"),
        (lambda: Bandit({"a": PLAIN}, 0.9, {"b": 1}), "switching_costs must have the labels"),
        (lambda: Bandit(PLAIN, 0.9), "list or a dictionary of at least one Arm, got one Arm"),
        (lambda: Bandit([PLAIN] * 2, 0.9, np.ones((2, 2))), "diagonal"),
        (lambda: Bandit([PLAIN] * 2, 0.9, np.zeros((2, 3))), r"shape \(2, 2\), or \(3, 2\)"),
        (lambda: Bandit([PLAIN], 0.9, horizon=0), "horizon"),
        (lambda: markov.solve(PLAIN, Expectation()), r"Bandit\(\[arm\], discount\)"),
        (lambda: markov.bandit_indices(PLAIN), r"Bandit\(\[arm\], discount\)"),
        (lambda: markov.gittins_indices(BANDIT, 0.9), "one of its .arms"),
        (lambda: markov.retirement_indices(BANDIT, 0.9), "one of its .arms"),
        (lambda: markov.rasi(BANDIT, 0.9), "one of its .arms"),
        (lambda: markov.bandit_indices(Bandit([PLAIN] * 2, 0.9, 1 - np.eye(2))), "pair of arms"),
        (lambda: markov.bandit_indices(Bandit([PLAIN], 1, horizon=5)), "finite horizon"),
        (
            lambda: markov.solve(Bandit([PLAIN] * 20, 1, horizon=10**6), Expectation()),
            "1,000,000 rounds .* GB",
        ),
        (
            lambda: markov.rasi(Arm(sparse.eye_array(2001), np.ones(2001)), 0.9, search="nested"),
            "2000 states",
        ),
        (lambda: jb.envs.Markov(BANDIT, ["worn", 0]), "start names the state 'worn'"),
    ],
)
def test_bad_input_is_named_in_one_line(make, message):
    with pytest.raises(ValueError, match=message) as error:
        make()
    assert "\n" not in str(error.value)


def test_an_edited_environment_plays_the_new_arms():
    env = jb.envs.Markov(Bandit([Arm([[1, 0], [0, 1]], [1, 2])], 0.9))
    edited = eqx.tree_at(
        lambda env: env.bandit.arms[0].transitions, env.prepare(), np.array([[0.0, 1], [0, 1]])
    )
    spent = [
        jb.simulate(x, jb.policies.FixedArm(0), horizon=3, repetitions=1).final_budget for x in (env, edited)
    ]
    assert np.ravel(spent).tolist() == [-3, -5]


def test_the_range_and_support_cover_moves_and_fees():
    arms = [Arm([[0.5, 0.5], [0, 1]], [[-0.3, 0.1], [99, 0.2]]), Arm([[1]], [-100])]
    env = jb.envs.Markov(Bandit(arms, 0.9, [0.2, 100.1], leaving_costs=[0, 0.4]))
    expected = [0.3, -0.1, -0.2, 0.1, -0.3, -0.4, -0.3, -0.7, -0.8, 100, -0.1]
    np.testing.assert_array_equal(env.support, np.unique(np.float32(expected)))
    assert env.reward_range == (np.float32(-0.8), 100)
    episodes = jb.rollout(
        env, jb.policies.Thompson(), jax.random.key(0), horizon=20, repetitions=200, trajectory=True
    )
    assert np.isin(episodes.trajectory.reward, env.support).all()
    assert episodes.pulls[:, 1].mean() > 15


def test_sparse_arms_pass_the_checker():
    jb.check(
        jb.envs.Markov(Bandit([Arm(*scattered(np.random.default_rng(0), 24, hub=True)), PLAIN], 0.9, 0.3))
    )


def test_decimal_stakes_meet_ruin_as_whole_ones_do():
    def ruined(stake, budget):
        arm = Arm.from_rewards([[0.45, 0.55]] * 2, [[-stake, stake]] * 2)
        env = jb.envs.Budgeted(jb.envs.Markov(Bandit([arm], 0.9, 2 * stake)), budget)
        return jb.simulate(env, jb.policies.FixedArm(0), horizon=200, repetitions=500).final_budget == 0

    assert 0.3 < ruined(1, 5).mean() < 0.7
    np.testing.assert_array_equal(ruined(0.1, 0.5), ruined(1, 5))
