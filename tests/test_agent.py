"""One contract for every policy: by hand through an agent, in the engine, and inside wrappers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxbandits as jb
from jaxbandits import policies

KEY = jax.random.key(4)
GAMBLER = jb.envs.Gambler([0.4, 0.5, 0.7], 6), {"values": [-1, 1], "budget": 6}
FINITE = (
    jb.envs.Budgeted(
        jb.envs.FiniteSupport([-0.3, 0.1, 0.4], [[0.3, 0.4, 0.3], [0.1, 0.8, 0.1], [0.5, 0, 0.5]]), 0.9
    ),
    {"values": [-0.3, 0.1, 0.4], "budget": 0.9},
)
NORMAL = jb.envs.Gaussian([0, 1, 3], 2), {"noise": 2}
MANY = jb.envs.Bernoulli(np.linspace(0.2, 0.8, 53)), {"values": [0, 1]}


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        (policies.Thompson([1, 2, 3], 0.5), GAMBLER),
        (policies.RuinAware(), GAMBLER),
        (policies.Delayed(policies.Exp3(), 3), GAMBLER),
        (policies.CVaRUCB(0.5, 0.1), FINITE),
        (policies.Batched(policies.GaussianThompson(), 7), NORMAL),
        (policies.EpsilonGreedy(), MANY),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_agent_makes_the_engines_choices(policy, problem):
    env, declared = problem
    episodes = jb.rollout(env, policy, KEY, horizon=80, repetitions=4, trajectory=True, reward_sums=True)
    agent = jb.Agent(policy, env.num_arms, horizon=80, **declared)
    for episode, (arms, rewards, _) in enumerate(zip(*map(np.asarray, episodes.trajectory), strict=True)):
        state = agent.init(KEY, episode)
        for arm, reward in zip(arms[arms >= 0], rewards, strict=False):
            assert agent.select(state) == arm
            state = agent.update(state, arm, reward)
        np.testing.assert_array_equal(state.pulls, episodes.pulls[episode])
        paid = np.bincount(np.maximum(arms, 0), rewards, env.num_arms)
        np.testing.assert_allclose(episodes.reward_sums[episode], paid, atol=1e-4)
        if episodes.ruined[episode]:
            with pytest.raises(ValueError, match="budget is gone"):
                agent.select(state)


def test_every_learner_can_be_an_agent():
    needs_more = (
        policies.FixedArm,
        policies.Delayed,
        policies.Batched,
        policies.Softmax,
        policies.SafetyThreshold,
    )
    tried = 0
    for name in policies.__all__:
        cls = getattr(policies, name)
        if issubclass(cls, policies.IndexPolicy) and not cls.__abstractmethods__ and cls not in needs_more:
            policy = cls(policies.UCB1()) if name == "Neural" else cls(0.5) if name == "Gittins" else cls()
            agent = jb.Agent(policy, 2, values=[-1, 1], budget=3, horizon=9)
            arm = jax.eval_shape(lambda agent=agent: agent.select(agent.update(agent.init(KEY), 1, -1)))
            assert (arm.shape, arm.dtype) == ((), jnp.int32)
            tried += 1
    assert tried > 30


@pytest.fixture(scope="module")
def agent():
    return jb.Agent(policies.EpsilonGreedy(0.3), ["old", "new", "none"], reward_range=(0, 10))


@pytest.fixture(scope="module")
def warm(agent):
    return agent.replay(agent.init(KEY), ["old", "new", "none", "new"], [5, 9, 1, 2.5])


def test_a_log_warms_it_up_and_its_chances_are_those_of_its_choices(agent, warm):
    np.testing.assert_allclose(agent.chances(warm), [0.1, 0.8, 0.1], rtol=1e-6)
    assert agent.budget(warm) == 17.5
    arms = jax.vmap(lambda episode: agent.select(warm._replace(episode=episode)))(
        jnp.arange(5000, dtype=jnp.uint32)
    )
    assert stats.chisquare(np.bincount(arms), [500, 4000, 500]).pvalue > 1e-4
    fixed = jb.Agent(policies.FixedArm(1), 2)
    assert fixed.chances(fixed.init(KEY)).tolist() == [0, 1]
    drawing = jb.Agent(policies.GaussianThompson(), 2)
    with pytest.raises(ValueError, match="does not define its chances"):
        drawing.chances(drawing.init(KEY))


def test_under_jit_and_in_a_loop_alike(agent, warm):
    def turn(state, _=None):
        arm = agent.select(state)
        return agent.update(state, arm, 3.0 * arm), arm

    state, arms = warm, []
    for _ in range(30):
        state, arm = turn(state)
        arms.append(arm)
    np.testing.assert_array_equal(jax.lax.scan(turn, warm, length=30)[1], arms)
    with pytest.raises(Exception, match="a reward must be from 0 to 10"):
        jax.block_until_ready(jax.jit(agent.update)(warm, 0, 11.0))


def test_a_saved_state_resumes(agent, warm, tmp_path):
    agent.save(warm, tmp_path / "state.npz")
    again = jb.Agent(policies.EpsilonGreedy(0.3), ["old", "new", "none"], reward_range=(0, 10))
    np.testing.assert_equal(*map(jax.device_get, (again.load(tmp_path / "state.npz"), warm)))
    with pytest.raises(ValueError, match="whose policy is"):
        jb.Agent(policies.EpsilonGreedy(0.2), ["old", "new", "none"], reward_range=(0, 10)).load(
            tmp_path / "state.npz"
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent, state: agent.update(state, 0, 10.5), "from 0 to 10, got 10.5"),
        (lambda agent, state: agent.update(state, 0, np.nan), "reward must be a finite"),
        (lambda agent, state: agent.update(state, 3, 1), "arm must be .* got 3"),
        (lambda agent, state: agent.update(state, "newer", 1), "one of .*'old'.* got 'newer'"),
        (lambda agent, state: agent.replay(state, [0, 1], [1, -1]), "got -1 in row 2"),
        (lambda *_: jb.Agent(policies.MOSS(), 2), "give the agent a horizon"),
        (lambda *_: jb.Agent(policies.Thompson(), 2), "needs bounded rewards"),
        (lambda *_: jb.Agent(policies.BestArm(), 2), "needs their means"),
        (
            lambda *_: jb.Agent(policies.Thompson([1, 2, 3]), 2, values=[0, 1]),
            "prior_a has 3 values for 2 arms",
        ),
    ],
)
def test_bad_input_is_named(agent, warm, call, message):
    with pytest.raises(ValueError, match=message):
        call(agent, warm)


class Listening(policies.Policy):
    """It plays the number of rewards that it has heard of, modulo the arms."""

    def init(self, step):
        return 0

    def select(self, heard, step):
        return jnp.where(heard == step.round, heard % step.num_arms, -1)

    def update(self, heard, arm, reward, step):
        return heard + 1


@pytest.mark.parametrize(
    ("policy", "heard"),
    [
        (policies.Delayed(Listening(), 0), np.arange(12)),
        (policies.Delayed(Listening(), 3), np.maximum(np.arange(12) - 3, 0)),
        (policies.Batched(Listening(), 5), np.arange(12) // 5 * 5),
    ],
)
def test_when_a_wrapped_policy_hears_its_rewards(policy, heard):
    episodes = jb.rollout(
        jb.envs.Bernoulli([0.5] * 12), policy, KEY, horizon=12, repetitions=1, trajectory=True
    )
    np.testing.assert_array_equal(episodes.trajectory.arm[0], heard)


def test_a_delayed_reward_goes_to_its_own_arm():
    sure, late = jb.envs.Bernoulli([0, 1, 0]), policies.Delayed(policies.ExploreThenCommit(2), 4)
    arms = jb.rollout(sure, late, KEY, horizon=80, repetitions=16, trajectory=True).trajectory.arm
    assert (arms[:, 60:] == 1).all()
