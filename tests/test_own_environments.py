"""Researchers' own environments, data and scales give right numbers, or an error that names the cause."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.envs import Budgeted, FiniteSupport, Gaussian, Resampled

KEY, FIRST = jax.random.key(0), policies.FixedArm(0)
SMALL = {"horizon": 60, "repetitions": 16}


class Swapping(jb.envs.Environment):
    """The two arms trade places at round 500, and the best gets better."""

    late_best: jax.Array = jb.parameter(0.8)
    stake: jax.Array = jb.parameter(0.0)
    num_arms = 2
    reward_range = (-1, 1)

    def init(self, random):
        return 0

    def episode_means(self, t):
        return jnp.where(t < 500, jnp.array([0.8, 0.2]), jnp.array([0.2, self.late_best])) - self.stake

    def step(self, t, arm, random):
        return t + 1, (random.uniform() < self.episode_means(t)[arm] + self.stake) - self.stake

    def outcomes(self, t):
        return {"rounds": t}


def test_regret_is_against_each_rounds_best_arm():
    sizes, second = {"horizon": 1000, "repetitions": 16}, policies.FixedArm(1)
    results = jb.compare(Swapping(), {"second": second, "best": policies.BestArm()}, **sizes)
    found = results["second"]
    np.testing.assert_allclose(found.regret, 300, rtol=1e-6)
    np.testing.assert_allclose(found.curve("regret").value, 0.6 * np.minimum(found.rounds, 500), rtol=1e-6)
    np.testing.assert_allclose(found.paths["regret"][3], 0.6 * np.minimum(found.rounds, 500), rtol=1e-6)
    assert found.optimal_share().value == 0.5
    assert results["best"].pulls.tolist() == [[500, 500]] * 16
    assert not results["best"].regret.any()
    assert jb.Objective(Swapping(), **sizes)(second, KEY) == pytest.approx(300)
    cells = jb.sweep(Swapping(), FIRST, {"late_best": [0.5, 0.9]}, **sizes)
    np.testing.assert_allclose(cells.estimate("regret").value, [150, 350], rtol=1e-6)


def test_moving_arms_go_on_after_ruin():
    env = Budgeted(Swapping(0.9, stake=0.5), 2)
    found = jb.simulate(env, policies.FixedArm(1), horizon=1000, repetitions=16)
    played = found.pulls[:, 1]
    assert found.ruined.all()
    np.testing.assert_allclose(found.regret, 500 * 0.3 + 500 * 0.4 + 0.3 * played, rtol=1e-6)
    np.testing.assert_allclose(found.curve("regret").value[-1], found.regret.mean(), rtol=1e-6)
    np.testing.assert_array_equal(found.outcomes["rounds"], played)


def test_contextual_arms():
    class Contextual(jb.envs.Environment):
        num_arms = 2

        def init(self, random):
            return random.uniform()

        def episode_means(self, context):
            return jnp.stack([context, 1 - context])

        def step(self, context, arm, random):
            return random.uniform(), self.episode_means(context)[arm]

    found = jb.simulate(Contextual(), FIRST, horizon=400, repetitions=100)
    assert stats.ttest_1samp(found.regret, 400 / 4).pvalue > 1e-4  # E max(1 - 2x, 0) = 1/4


def test_the_checker_sees_means_that_move_undeclared():
    class Undeclared(Swapping):
        def episode_means(self, t):
            return jnp.array([0.8, 0.2])

        def step(self, t, arm, random):
            return t + 1, 1.0 * (random.uniform() < Swapping.episode_means(self, t + 400)[arm])

    with pytest.raises(ValueError, match=r"arm 0 a mean of 0.8, .* in round 200 paid 0.[12].*episode_means"):
        jb.check(Undeclared())


class Staking(jb.envs.Environment):
    """It declares no support, and its rewards are differences."""

    stake: jax.Array = jb.parameter()
    num_arms = 1

    def step(self, state, arm, random):
        return state, jnp.where(random.uniform() < 0.45, 1 - self.stake, 1 + self.stake) - 1


@pytest.mark.parametrize("stake", [0.1, 0.07, 1 / 3, 12.34, 1e-9])
def test_any_stake_is_ruined_as_whole_ones_are(stake):
    def play(stake, env=None):
        env = env or FiniteSupport([-stake, stake], [[0.45, 0.55]])
        return jb.simulate(Budgeted(env, 3 * stake), FIRST, horizon=1000, repetitions=4000)

    whole = play(1)
    assert stats.binomtest(int((~whole.ruined).sum()), 4000, 0.452).pvalue > 1e-4
    np.testing.assert_array_equal(play(stake).pulls, whole.pulls)
    np.testing.assert_allclose(play(stake).final_budget, stake * whole.final_budget, rtol=1e-6)
    if stake == 0.1:
        np.testing.assert_array_equal(play(stake, Staking(stake)).pulls, whole.pulls)


@pytest.mark.parametrize("env", [FiniteSupport([-0.1], [[1]]), Gaussian([-0.1], 0)], ids=["declared", "not"])
def test_decimal_ruin_comes_on_time_after_a_million_rounds(env):
    found = jb.simulate(Budgeted(env, 100_000.1), FIRST, horizon=10**6 + 5, repetitions=1)
    assert found.ruin_times.tolist() == [10**6 + 1]


class Noisy(jb.envs.Environment):
    scale: jax.Array = jb.parameter()
    num_arms = 2

    def step(self, state, arm, random):
        return state, self.scale * (arm / 2 + random.normal())


@pytest.mark.parametrize(
    "policy",
    [
        policies.UCB1(),
        policies.MOSS(),
        policies.GaussianUCB(),
        policies.GaussianThompson(),
        policies.Boltzmann(),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_the_scale_of_the_noise_changes_no_choice(policy):
    envs = [Gaussian([0, 0.5 * s], s) for s in (1, 1e-9, 10)]
    if isinstance(policy, policies.UCB1):
        envs += [Noisy(1e-9), Noisy(10)]
    unit, *others = (jb.simulate(env, policy, horizon=300, repetitions=64).pulls for env in envs)
    assert unit[:, 0].mean() < 100
    for pulls in others:
        assert (pulls == unit).all(axis=1).mean() > 0.9  # a last bit may tip a near-tie


@pytest.mark.parametrize(
    "make", [lambda: Gaussian([1e8, 1e8 + 0.5]), lambda: Resampled([[1e8, 1e8 + 1], [1e8 + 2]])]
)
def test_arms_that_float32_would_merge_are_refused(make):
    with pytest.raises(ValueError, match="float32 cannot resolve"):
        make()


def test_a_gradient_that_is_not_one_is_refused():
    def budget(env, policy):
        return jb.rollout(env, policy, KEY, horizon=5, repetitions=4).final_budget.mean()

    coins, p = jb.envs.Bernoulli, jnp.array([0.2, 0.7])
    with pytest.raises(ValueError, match=r"jb\.Objective"):
        jax.grad(lambda temperature: budget(coins(p), policies.Boltzmann(temperature)))(0.1)
    with pytest.raises(ValueError, match=r"jb\.Objective"):
        jax.grad(jax.jit(lambda p: budget(coins(p), policies.UCB1())))(p)
    assert np.isnan(jax.grad(lambda p: budget(coins(p), FIRST))(p)).all()
    np.testing.assert_allclose(jax.grad(lambda mu: budget(Gaussian(mu), FIRST))(p), [5, 0])


def test_a_field_that_also_meets_a_threshold_is_smoothed():
    class Both(policies.Boltzmann):
        def score(self, arm, step):
            return super().score(arm, step) + (arm.mean > self.temperature)

    def estimator(policy):
        found = []
        objective, fields = (
            jb.Objective(jb.envs.Bernoulli([0.2, 0.7]), horizon=5),
            jb.tuning.fields.Fields.of(policy),
        )
        jax.eval_shape(
            lambda: found.append(objective.estimate(policy, fields, fields.free(policy), KEY).estimator)
        )
        return found[0]

    assert [estimator(policies.Boltzmann()), estimator(Both())] == ["score", "smoothing"]


FAVOURITES = {"arm": np.array([1.0, 0.0])}


def test_edited_code_is_traced_afresh_and_unchanged_code_compiles_once(compilations, monkeypatch):
    class Mine(policies.IndexPolicy):
        unpulled_first = False

        def score(self, arm, step):
            return jnp.asarray(FAVOURITES["arm"])[arm.position]

    def pulls():
        return jb.simulate(jb.envs.Bernoulli([0.5, 0.5]), Mine(), **SMALL).pulls[0].tolist()

    assert pulls() == [60, 0]
    before = len(compilations)
    assert pulls() == [60, 0]
    assert len(compilations) == before
    monkeypatch.setitem(FAVOURITES, "arm", np.array([0.0, 1.0]))
    assert pulls() == [0, 60]
    Mine.score = lambda self, arm, step: -arm.pulls
    assert pulls() == [30, 30]


def test_tree_operations_leave_nothing_stale():
    env = eqx.tree_at(lambda e: e.probabilities, FiniteSupport([0, 1], [[1, 0]]), jnp.array([[0.0, 1.0]]))
    assert env.means == [1]
    assert jb.simulate(env, FIRST, **SMALL).final_budget.tolist() == [60] * 16
    data = eqx.tree_at(lambda e: e.observations, Resampled([[1, 2], [3]]), np.array([5.0, 7, 9]))
    assert (data.means.tolist(), data.reward_range) == ([6, 9], (5, 9))


def test_labelled_input_is_aligned_and_names_its_arms():
    env = Gaussian(pd.Series({"north": 1, "south": 2}), pd.Series({"south": 0.2, "north": 0.1}))
    np.testing.assert_allclose(env.sigma, [0.1, 0.2])
    assert jb.simulate(Budgeted(env, 1), FIRST, **SMALL).arm_names == ["north", "south"]
    assert jb.envs.Gambler({"a": 0.4, "b": 0.6}, 3).arm_names == ("a", "b")
    finite = FiniteSupport({"b": [7], "a": [1, 3]}, {"a": [0.5, 0.5], "b": [1]})
    assert (finite.arm_names, finite.means.tolist()) == (("a", "b"), [2, 7])
    with pytest.raises(ValueError, match=r"sigma must have the labels \['north', 'south'\]"):
        Gaussian({"north": 1, "south": 2}, {"north": 1, "east": 2})


LONG = pd.DataFrame({"arm": ["south", "north", "south", "north"], "reward": [1.0, 5, 3, np.nan]})


@pytest.mark.parametrize(
    "make",
    [
        lambda: Resampled(LONG, arm="arm", reward="reward"),
        lambda: Resampled(LONG.groupby("arm")["reward"]),
        lambda: Resampled(LONG.groupby("arm"), reward="reward"),
        lambda: Resampled(pd.DataFrame({"north": [5, None], "south": [1, 3]})),
        lambda: Resampled(
            pd.DataFrame({"year": [1, 2], "south": [1, 3], "north": [5, 5]}), ["north", "south"]
        ),
        lambda: Resampled({"north": np.ma.masked_equal([5, -99], -99), "south": [1, 3]}),
    ],
)
def test_observations_in_any_form(make):
    assert (make().arm_names, make().means.tolist()) == (("north", "south"), [5, 2])


def test_masks_and_booleans():
    assert Resampled([np.ma.masked_equal([3, 5, -99], -99)]).means == [4]
    assert Resampled(pd.DataFrame({"a": [True, False], "b": [True, True]})).means.tolist() == [0.5, 1]
    with pytest.raises(ValueError, match="masked"):
        Gaussian(np.ma.masked_equal([3, -99], -99))


@pytest.mark.parametrize(
    "column",
    [{"year": [7, 1]}, {"Unnamed: 0": [0, 1]}, {"arm": [0, 1]}, {"Jahr": [2019, 2020]}, {"farm": ["a", "b"]}],
)
def test_a_column_that_is_no_arm_is_named(column):
    with pytest.raises(ValueError, match=f"column '{next(iter(column))}' is no arm.*names="):
        Resampled(pd.DataFrame(column | {"north": [3.5, 1]}))


def test_two_valued_data_serve_as_wins_and_losses():
    coins = jb.simulate(jb.envs.Gambler([0.25, 0.75], 3), policies.RuinAware(), horizon=60, repetitions=2000)
    data = Budgeted(Resampled([[-1, -1, -1, 1], [-1, 1, 1, 1]]), 3)
    found = jb.simulate(data, policies.RuinAware(), horizon=60, repetitions=2000)
    assert stats.ttest_ind(found.final_budget, coins.final_budget).pvalue > 1e-4
    assert policies.Gittins(0.5).prepare(Resampled([[0, 1], [1, 1]]), 9)
    with pytest.raises(ValueError, match="pay otherwise"):
        policies.RuinAware().prepare(Budgeted(Resampled([[-1, 0, 1]]), 3), 9)


@pytest.mark.parametrize(
    ("reward", "declared"),
    [(np.nan, {}), (2.0, {"reward_range": (0, 1)}), (0.5, {"reward_range": (0, 1), "binary": True})],
)
def test_a_bad_reward_names_the_environment(reward, declared):
    methods = {
        "init": lambda self, random: 0,
        "step": lambda self, t, arm, random: (t + 1, jnp.where(t == 4, reward, 1.0)),
    }
    env = type("Faulty", (jb.envs.Environment,), {"num_arms": 2} | methods | declared)()
    with pytest.raises(ValueError, match=r"environment Faulty paid .* round 5"):
        jb.simulate(Budgeted(env, 5), policies.UCB1(), **SMALL)


def test_imed_bears_an_inexact_division(monkeypatch):
    monkeypatch.setattr(policies.ArmStatistics, "mean", property(lambda arm: arm.successes * (1 / arm.pulls)))
    pulls = jnp.arange(1.0, 200)
    arms = policies.ArmStatistics(pulls, pulls, 0 * pulls, jnp.arange(199))
    assert (arms.mean < 1).any()
    step = policies.Step(jnp.int32(9), 9.0, 199, 0.0, None, summary=policies.IMED().summarize(arms, None))
    np.testing.assert_array_equal(policies.IMED().score(arms, step), -jnp.log(pulls))


def test_keys_seeds_and_deep_wrappers_get_one_line():
    env = jb.envs.Bernoulli([0.5])
    with pytest.raises(TypeError, match="not a JAX key"):
        jb.simulate(env, FIRST, seed=KEY, **SMALL)
    with pytest.raises(TypeError, match=r"jax\.random\.key\(0\), got 3"):
        jb.rollout(env, FIRST, 3, **SMALL)
    for wrap, wrapped in ((jb.envs.Shuffled, env), (policies.Softmax, policies.UCB1())):
        with pytest.raises(ValueError, match="nested more than 16 deep"):
            for _ in range(300):
                wrapped = wrap(wrapped)


def test_the_ten_armed_testbed():
    """An independent loop gave these over the last 100 of 1000 steps, to within its 2000 episodes' noise."""
    greedy = {str(epsilon): policies.EpsilonGreedy(epsilon, initial=0) for epsilon in (0, 0.01, 0.1)}
    results = jb.compare(jb.envs.RandomGaussian(10), greedy, horizon=1000, repetitions=10_000)
    for found, reward, optimal in zip(results.values(), (1.04, 1.32, 1.37), (0.36, 0.59, 0.8), strict=True):
        late = np.searchsorted(found.rounds, [900, 1000])
        assert np.diff(found.curve("budget").value[late]) / 100 == pytest.approx(reward, abs=0.04)
        shares = found.curve("optimal_share").value * found.rounds
        assert np.diff(shares[late]) / 100 == pytest.approx(optimal, abs=0.03)
