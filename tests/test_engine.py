import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from paper import ENV, LEARNERS, POLICIES, P

import jaxbandits as jb
from jaxbandits.engine import loop
from jaxbandits.engine.packing import pack
from jaxbandits.engine.rules import Rules
from jaxbandits.engine.scheduling import Planner
from jaxbandits.runtime import backend

UCB1 = jb.policies.UCB1()


def assert_same_episodes(first, second):
    for field in ("final_budget", "ruined", "pulls"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
    np.testing.assert_allclose(first.regret, second.regret, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", [*LEARNERS, "best"])
def test_simulate_and_rollout_give_the_same_episodes_at_any_block_size(name):
    sizes = {"horizon": 2000, "repetitions": 600}
    expected = jb.rollout(ENV, POLICIES[name], jax.random.key(3), **sizes)
    assert_same_episodes(jb.simulate(ENV, POLICIES[name], seed=3, **sizes), expected)
    job = Planner(repetitions=600, seed=3).job(ENV, POLICIES[name], 2000)._replace(width=16)
    (narrow,) = loop.Loop([job], range(600), 3, mixed=False).run(None, lambda *_: None)
    assert_same_episodes(narrow["episodes"], expected)


def test_many_arms_give_the_same_episodes():
    env, sizes = jb.envs.Gambler(np.linspace(0.4, 0.7, 53), budget=8), {"horizon": 500, "repetitions": 300}
    assert_same_episodes(jb.simulate(env, UCB1, **sizes), jb.rollout(env, UCB1, jax.random.key(0), **sizes))


def test_episodes_do_not_depend_on_their_company(monkeypatch):
    alone = jb.simulate(ENV, UCB1, horizon=700, repetitions=300)
    monkeypatch.setattr(backend, "usable_cores", lambda: 5)
    table = jb.compare(ENV, {"other": LEARNERS["empirical_sum"], "ucb": UCB1}, horizon=700, repetitions=1500)
    np.testing.assert_array_equal(table["ucb"].pulls[:300], alone.pulls)
    survivors = table["ucb"].pulls[~table["ucb"].ruined]
    assert len(np.unique(survivors, axis=0)) == len(survivors)


def test_timing_changes_no_curve(monkeypatch):
    first = jb.simulate(ENV, UCB1, horizon=900, repetitions=600)
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_REPORTS", 1e-4)
    np.testing.assert_array_equal(jb.simulate(ENV, UCB1, horizon=900, repetitions=600).sums, first.sums)


@pytest.mark.parametrize("name", ["epsilon_greedy", "kl_ucb", "thompson", "bayes_ucb", "best"])
def test_x64_changes_no_episode(name, with_x64):
    expected = jb.simulate(ENV, POLICIES[name], horizon=1000, repetitions=300)
    with with_x64():
        env = jb.envs.Gambler(P, budget=10)
        assert_same_episodes(jb.simulate(env, POLICIES[name], horizon=1000, repetitions=300), expected)


def test_large_seeds_do_not_wrap():
    small, large = (
        jb.simulate(ENV, UCB1, horizon=100, repetitions=300, seed=seed) for seed in (5, 2**32 + 5)
    )
    assert (small.pulls != large.pulls).any()


def test_new_values_compile_nothing(compilations):
    jax.jit(lambda x: x + 1)(0)
    assert compilations, "the listener must see compilations"
    jb.simulate(ENV, UCB1, horizon=50, repetitions=300)
    alphas = [1, 1.5, np.float32(1), jnp.asarray(0.5)]
    before = len(compilations)
    for seed, alpha in enumerate(alphas):
        env = jb.envs.Gambler(list(P[::-1] + seed / 100), budget=3.0 + seed)
        jb.simulate(env, jb.policies.UCB1(alpha), horizon=60 + seed, repetitions=400 + seed, seed=seed)
    assert len(compilations) == before


def test_rollout_under_jit_and_vmap():
    def final_budget(epsilon, p):
        env, policy = jb.envs.Gambler(p, budget=5), jb.policies.EpsilonGreedy(epsilon)
        return jb.rollout(env, policy, jax.random.key(0), horizon=100, repetitions=20).final_budget

    epsilons, problems = jnp.array([0.0, 0.5]), jnp.array([[0.3, 0.7], [0.9, 0.5], [0.5, 0.5]])
    grid = jax.jit(jax.vmap(jax.vmap(final_budget, (None, 0)), (0, None)))(epsilons, problems)
    np.testing.assert_array_equal(grid, [[final_budget(e, p) for p in problems] for e in epsilons])


def test_grad_goes_through_rollout():
    def regret(p):
        env = jb.envs.Bernoulli(p)
        return jb.rollout(
            env, jb.policies.WorstArm(), jax.random.key(0), horizon=10, repetitions=4
        ).regret.mean()

    np.testing.assert_allclose(jax.grad(regret)(jnp.array([0.2, 0.7])), [-10, 10])


@pytest.mark.parametrize(("policy", "regret"), [(jb.policies.WorstArm(), 40), (jb.policies.BestArm(), 0)])
def test_regret(policy, regret):
    result = jb.simulate(jb.envs.Gambler([0.4, 0.6], budget=1000), policy, horizon=100, repetitions=3)
    np.testing.assert_allclose(result.regret, regret, rtol=1e-6)


@pytest.mark.parametrize("horizon", [3, 10])
def test_ruin_is_not_hidden(horizon):
    env = jb.envs.Gambler([0.0, 1.0], budget=3)
    result = jb.simulate(env, jb.policies.WorstArm(), horizon=horizon, repetitions=2)
    assert result.ruin_times.tolist() == [3, 3]
    assert result.pulls.tolist() == [[3, 0]] * 2
    assert result.final_budget.tolist() == [0, 0]
    assert result.regret.tolist() == [horizon + 3] * 2


@pytest.mark.parametrize(("policy", "total"), [(jb.policies.WorstArm(), 0), (jb.policies.BestArm(), 10**8)])
def test_impossible_events_never_happen(policy, total):
    result = jb.simulate(jb.envs.Bernoulli([0, 1]), policy, horizon=10**5, repetitions=1000)
    assert result.final_budget.sum() == total


def test_counts_are_exact_past_float32():
    rules = Rules(pack(jb.envs.Bernoulli([1.0]), UCB1, jax.random.key(0), 2**25).unpack())
    state = rules.start(jnp.uint32(0))
    budget, records = jax.tree.map(lambda x: x + 2**24, (state.budget, state.policy))
    state, _ = jax.jit(rules.play)(state._replace(budget=budget, policy=records), jnp.int32(2**24))
    assert [count.item() for count in jax.tree.leaves((state.budget, state.policy))] == [16_777_217] * 3


class Stray(jb.policies.Policy):
    arm: int

    def select(self, state, step):
        return jnp.where(step.round == 7, self.arm, 0)


class NotANumber(jb.policies.IndexPolicy):
    def score(self, arm, step):
        return jnp.where((arm.position == 1) & (step.round == 7), jnp.nan, arm.mean)


@pytest.mark.parametrize("policy", [Stray(2), Stray(-1), NotANumber()])
def test_a_misbehaving_policy_is_named(policy):
    env, sizes = jb.envs.Gambler([0.1, 0.1], budget=9), {"horizon": 50, "repetitions": 5}
    message = f"{type(policy).__name__} .* round 8"
    with pytest.raises(ValueError, match=message):
        jb.simulate(env, policy, **sizes)
    with pytest.raises(ValueError, match=message):
        jb.rollout(env, policy, jax.random.key(0), **sizes)
    traced = jax.jit(lambda key: jb.rollout(env, policy, key, **sizes))(jax.random.key(0))
    assert traced.failed.all()
    assert np.isnan(traced.regret).all()


def test_a_nan_score_among_many_arms_is_caught():
    class Late(jb.policies.IndexPolicy):
        def score(self, arm, step):
            return jnp.where(arm.position == 40, jnp.nan, arm.mean)

    with pytest.raises(ValueError, match="Late"):
        jb.simulate(jb.envs.Bernoulli([0.5] * 47), Late(), horizon=60, repetitions=1)


def test_a_users_index_policy_matches_the_built_in():
    class Mine(jb.policies.IndexPolicy):
        alpha: float = 2.0

        def score(self, arm, step):
            return arm.mean + jnp.sqrt(self.alpha * jnp.log(step.t) / arm.pulls)

    table = jb.compare(ENV, {"mine": Mine(), "built in": UCB1}, horizon=1000, repetitions=300)
    assert_same_episodes(table["mine"], table["built in"])


def test_a_users_stateful_policy():
    class LoseShift(jb.policies.Policy):
        def init(self, step):
            return 0

        def select(self, state, step):
            return state

        def update(self, state, arm, reward, step):
            return jnp.where(reward > 0, arm, (arm + 1) % step.num_arms)

    result = jb.simulate(jb.envs.Gambler([0, 0, 1], budget=5), LoseShift(), horizon=10, repetitions=2)
    assert result.pulls.tolist() == [[1, 1, 8]] * 2


def test_a_state_is_never_truncated():
    class Averaging(jb.policies.EmpiricalMeans):
        def init_extra(self):
            return 0

        def update_extra(self, arm, reward, step):
            return (arm.extra + reward) / 2

    with pytest.raises(ValueError, match="starts as int32 and then takes float32"):
        jb.simulate(ENV, Averaging(), horizon=1, repetitions=1)


class Drifting(jb.envs.Environment):
    """Real rewards and a real budget: arm i pays `pay[i]`."""

    pay: jax.Array
    num_arms = 3
    initial_budget = 1.0

    def step(self, state, arm, random):
        return state, self.pay[arm]

    @property
    def means(self):
        return self.pay


def test_real_rewards_extra_statistics_and_summaries():
    class BelowAverage(jb.policies.IndexPolicy):
        """Plays the arm whose last reward is closest below the average."""

        def init_extra(self):
            return {"recent": jnp.zeros(2)}

        def update_extra(self, arm, reward, step):
            return {"recent": jnp.stack([reward, arm.extra["recent"][0]])}

        def summarize(self, arms, step):
            return arms.mean.mean()

        def score(self, arm, step):
            last = arm.extra["recent"][0]
            return jnp.where(last < step.summary, last, -9)

    result = jb.simulate(
        Drifting(jnp.array([-0.25, 0.875, -0.125])), BelowAverage(), horizon=50, repetitions=20
    )
    assert result.pulls.tolist() == [[1, 1, 13]] * 20
    assert result.ruined.all()
    assert result.relative_regret().value == 1


def test_a_beta_posterior_refuses_unbounded_rewards():
    with pytest.raises(ValueError, match="Thompson needs bounded rewards"):
        jb.simulate(Drifting(jnp.zeros(3)), jb.policies.Thompson(), horizon=1, repetitions=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.envs.Gambler([0.5, 1.2], 1), r"p\[1\] .* got 1.2"),
        (lambda: jb.envs.Gambler([np.nan], 1), r"p\[0\] .* got nan"),
        (lambda: jb.envs.Gambler([], 1), "p must not be empty"),
        (lambda: jb.envs.Gambler(0.5, 1), "p must be a list"),
        (lambda: jb.envs.Gambler(["a"], 1), "p must be .*'a'"),
        (lambda: jb.envs.Gambler([0.5], 0), "budget .* got 0"),
        (lambda: jb.envs.Gambler([0.5], 2.5), "budget must be a whole number .* got 2.5"),
        (lambda: jb.envs.Gambler([0.5], 2**32 + 1), "budget .* got 4294967297"),
        (lambda: jb.policies.EpsilonGreedy(-0.1), "epsilon .* got -0.1"),
        (lambda: jb.policies.Thompson(prior_a=0), "prior_a .* above 0, got 0"),
        (lambda: jb.simulate(ENV, UCB1, horizon=0, repetitions=1), "horizon .* got 0"),
        (lambda: jb.simulate(ENV, UCB1, horizon=1, repetitions=1.5), "repetitions .* got 1.5"),
        (lambda: jb.simulate(ENV, UCB1, horizon=1, repetitions=1, seed=-1), "seed .* got -1"),
        (
            lambda: jb.simulate(jb.envs.Bernoulli([0.5] * 5000), UCB1, horizon=1, repetitions=2e9),
            "repetitions = 2000000000 .* GB",
        ),
        (
            lambda: jb.rollout(ENV, UCB1, jax.random.key(0), horizon=1e8, repetitions=1e6, trajectory=True),
            "GB",
        ),
        (
            lambda: jb.simulate(eqx.tree_at(lambda e: e.p, ENV, ENV.p + 1), UCB1, horizon=1, repetitions=1),
            r"p\[0\]",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_importing_has_no_side_effects():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxbandits
assert all(jax.config.values[name] == value for name, value in before.items())
assert "matplotlib" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
assert len(jax.devices("cpu")) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)
