"""The talk's claims and their neighbours, on a few hundred seeded instances each."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.markov import Arm, Bandit, random_instances
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")
averse = pytest.mark.parametrize(
    "risk", [lambda: MeanSemideviation(0.8), lambda: MeanAVaR(0.2, 0.7)], ids=["semi", "avar"]
)


def over(instances, function):
    return jax.jit(jax.vmap(function))(instances)


def index_gap(bandit, risk, method="retirement"):
    policy = markov.index_policy(bandit, markov.bandit_indices(bandit, risk, method))
    return markov.assess(bandit, risk, policy).absolute_gap


def test_the_gittins_policy_is_optimal_without_risk_and_fees():
    def assessed(instance):
        bandit = instance.bandit(0.9)
        gittins = [markov.gittins_indices(arm, 0.9) for arm in bandit.arms]
        policy = markov.index_policy(bandit, [markov.Indices(g, g, g, True) for g in gittins])
        return markov.assess(bandit, Expectation(), policy)

    found = over(random_instances(300, switching_cost=0), assessed)
    assert (found.gap == 0).all()
    assert (found.agreement == 1).all()


def test_set_up_costs_alone_leave_the_index_policy_optimal():
    def gap(instance):
        bandit = Bandit(instance.bandit(0.9).arms, 0.9, setup_costs=instance.switching_costs)
        return index_gap(bandit, Expectation())

    assert (over(random_instances(200, states=3, switching_cost=1), gap) == 0).all()


@pytest.mark.parametrize("method", ["retirement", "rasi"])
def test_single_state_arms_are_solved_by_the_index_policy(method):
    instances = random_instances(200, arms=4, states=1, switching_cost=4)
    assert (over(instances, lambda each: index_gap(each.bandit(0.8), MeanSemideviation(), method)) == 0).all()


@averse
def test_indices_are_ordered(risk):
    def tables(instance):
        methods = "retirement", "rasi", "rasi_nested"
        return jnp.array([markov.bandit_indices(instance.bandit(0.9), risk(), m)[0][:2] for m in methods])

    retirement, every, nested = np.moveaxis(over(random_instances(200, arms=1), tables), 1, 0)
    for table in (retirement, every, nested):
        assert (table[:, 1] <= table[:, 0]).all()
    assert (every >= retirement - 1e-9).all()
    assert (every >= nested - 1e-9).all()


@averse
def test_the_retirement_index_solves_one_arm_against_a_sure_alternative(risk):
    def gap(instance):
        (arm,) = instance.bandit(0.9).arms
        indices = markov.retirement_indices(arm, 0.9, risk(), instance.switching_costs[0])
        sure = Arm(jnp.ones((1, 1)), -jnp.stack(indices[:2]).mean()[None])
        return index_gap(Bandit([arm, sure], 0.9, [instance.switching_costs[0], 0]), risk())

    assert (over(random_instances(300, arms=1, switching_cost=0.5), gap) == 0).all()


def test_rasi_as_we_read_it_does_not_solve_one_arm_against_a_sure_alternative():
    venture, risk = Arm.from_rewards([[0.7, 0.3], [0.5, 0.5]], [[9, 3], [7, 2]]), MeanAVaR(0, 0.95)
    # At worst the boom pays 3 and ends. With play going on only in a slump, it pays 9 for one step.
    assert markov.retirement_indices(venture, 0.9, risk).stay[0] == pytest.approx(3)
    assert markov.rasi(venture, 0.9, risk).stay[0] == pytest.approx(9)
    bandit = Bandit([venture, Arm.from_rewards([[1]], [4.8])], 0.9)
    sure = markov.Indices(*[jnp.array([4.8])] * 3, True)
    policy = markov.index_policy(bandit, [markov.rasi(venture, 0.9, risk), sure])
    assert markov.assess(bandit, risk, policy).absolute_gap == pytest.approx((4.8 - 2) / 0.1)


def test_without_risk_an_optimal_policy_need_not_reconsider_above_the_entry_level():
    """If switching to arm i in state x is optimal, then staying is optimal in every state y that the arm
    reaches, the other arms unmoved, through states whose `stay` index is at least its `switch` index at x."""

    @jax.jit
    @jax.vmap
    def solved(instance):
        bandit = instance.bandit(0.9)
        return markov.solve(bandit, Expectation()).policy, markov.bandit_indices(bandit)[0]

    checked = 0
    for fee in (0.1, 0.5, 2):
        policy, indices = solved(random_instances(500, switching_cost=fee, seed=1))
        policy = np.asarray(policy)
        entered_at = (policy[:, 1:] == 0).any(axis=1)  # [instance, x, others]
        above = np.asarray(indices.stay[:, None] >= indices.switch[:, :, None])  # [instance, x, y]
        must_stay = (entered_at[:, :, None] & above[..., None, None]).any(axis=1)
        assert (policy[:, 0][must_stay] == 0).all()
        checked += must_stay.sum()
    assert checked > 10_000


def test_vmap_over_instances_and_risk_parameters():
    instances, kappas = random_instances(3, arms=2, states=3), jnp.array([0.0, 0.6])

    def results(instance, kappa):
        bandit, risk = instance.bandit(0.9), MeanSemideviation(kappa)
        return markov.solve(bandit, risk).value.ravel(), markov.bandit_indices(bandit, risk)[1].switch

    grid = jax.jit(jax.vmap(jax.vmap(results, (None, 0)), (0, None)))(instances, kappas)
    for i, j in np.ndindex(3, 2):
        for batched, single in zip(
            grid, results(markov.Instances(*(x[i] for x in instances)), kappas[j]), strict=True
        ):
            np.testing.assert_allclose(batched[i, j], single, rtol=1e-10)


def test_random_instances_follow_the_study():
    few, many = random_instances(5, sigma=4), random_instances(2000, sigma=4)
    np.testing.assert_array_equal(few.costs, many.costs[:5])
    means = np.random.default_rng(1).uniform(-6, -5, 50_000)
    expected = stats.truncnorm.rvs(-np.inf, -means / 4, means, 4, random_state=1)
    assert stats.ks_2samp(many.costs.ravel(), expected).pvalue > 1e-4
    assert stats.kstest(many.switching_costs.ravel(), stats.norm(2, 0.2).cdf).pvalue > 1e-4
    assert random_instances(5, costs_by_state=True).costs.shape == (5, 3, 4, 1)


def test_the_simulated_mean_cost_is_the_risk_neutral_value():
    rng = np.random.default_rng(3)
    arms = [
        Arm(rng.random((n, n)), rng.normal(-3, 1, (n, n)) + 2 * rng.normal(size=(n, 1)), normalize=True)
        for n in (3, 2, 4)
    ]
    bandit = Bandit(
        arms, 0.9, [0.2, 0.1, 0.3], setup_costs=[1, 0, 0.5], leaving_costs=[0.1, 0.3, 0], delays=[1, 0, 2]
    )
    env, risk = jb.envs.Markov(bandit, start=[1, 0, 3]), MeanSemideviation()
    erratic = rng.integers(3, size=bandit.table_shape)
    policies = {
        "optimal": (jb.policies.MarkovOptimal(), markov.solve(bandit, Expectation()).policy),
        "index": (
            jb.policies.MarkovIndex(risk),
            markov.index_policy(bandit, markov.bandit_indices(bandit, risk)),
        ),
        "erratic": (jb.policies.FollowTable(erratic), erratic),
    }
    sizes = {"horizon": env.horizon_for(1e-5), "repetitions": 20_000}
    table = jb.compare(env, {label: policy for label, (policy, _) in policies.items()}, **sizes)
    for label, (_, policy) in policies.items():
        costs = table[label].outcomes["discounted_cost"]
        exact = markov.evaluate(bandit, Expectation(), policy).value[0, 3, 1, 0, 3]
        assert costs.mean() == pytest.approx(float(exact), abs=4 * float(stats.sem(costs)))
    followed = jb.rollout(
        env, jb.policies.FollowTable(policies["index"][1]), jax.random.key(0), **sizes, trajectory=True
    )
    np.testing.assert_array_equal(followed.pulls, table["index"].pulls)
    np.testing.assert_array_equal(
        (np.diff(followed.trajectory.arm) != 0).sum(axis=1), table["index"].outcomes["switches"]
    )
    assert "discounted cost" in repr(table)
    all_costs = [result.outcomes["discounted_cost"] for result in table.values()]
    lines = jb.plots.distribution(table, "discounted_cost").lines
    assert {(*line.get_xydata()[0], *line.get_xydata()[-1]) for line in lines} == {
        (min(c.min() for c in all_costs), 0, max(c.max() for c in all_costs), 1)
    }
    with pytest.raises(ValueError, match="regret is undefined"):
        jb.plots.distribution(table, "regret")


def test_a_move_of_probability_zero_is_never_drawn():
    arm = Arm([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]], [[0, 0, 1]] * 3)
    result = jb.simulate(
        jb.envs.Markov(Bandit([arm], 0.9)), jb.policies.FixedArm(0), horizon=10**5, repetitions=1000
    )
    assert not result.final_budget.any()


def test_index_policies_run_where_the_exact_solver_cannot():
    instance = markov.Instances(
        *(x[0] for x in random_instances(1, arms=50, states=100, costs_by_state=True))
    )
    env = jb.envs.Markov(instance.bandit(0.9))
    table = jb.compare(
        env,
        {"index": jb.policies.MarkovIndex(), "fixed": jb.policies.FixedArm(0)},
        horizon=100,
        repetitions=500,
    )
    index, fixed = (table[label].outcomes["discounted_cost"] for label in table)
    assert index.mean() < fixed.mean() - 10 * stats.sem(index - fixed)
    with pytest.raises(MemoryError, match="joint states"):
        jb.simulate(env, jb.policies.MarkovOptimal(), horizon=1, repetitions=1)
