import itertools
import random as python_random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.checker import check
from jaxbandits.policies import IndexPolicy, Policy

CALLS = itertools.count()


def policy(base, **methods):
    return type("Mine", (base,), methods)()


def env(**members):
    return type("Mine", (jb.envs.Environment,), {"num_arms": 2} | members)()


def pays(reward):
    return lambda self, state, arm, random: (state, reward(arm, random))


def first_arm(self, state, step):
    return 0


def test_sound_classes_pass():
    def update(self, state, arm, reward, step):
        state["total"] += reward
        return state

    sound = policy(
        Policy,
        init=lambda self, step: {"total": 0.0},
        select=lambda self, state, step: jax.random.randint(step.random.key(), (), 0, step.num_arms),
        update=update,
    )
    arms = env(step=pays(lambda arm, random: arm + random.normal()), means=np.array([0.0, 1.0]))
    assert "Mine on Mine passed" in str(check(sound, arms))
    assert "passed" in str(check(jb.policies.CVaRUCB()))


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (policy(IndexPolicy, score=lambda self, arm, step: jnp.zeros(3)), r"Mine.score .* float32\[3\]"),
        (policy(IndexPolicy, score=lambda s, arm, step: 1 if arm.pulls else 0), "Mine.score .* under jit"),
        (policy(IndexPolicy, score=lambda self, arm, step: np.sqrt(arm.mean)), "Mine.score .* under jit"),
        (policy(IndexPolicy, score=lambda self, arm, step: arm.wins), "Mine.score failed with Attribute"),
        (policy(IndexPolicy, score=lambda self, arm, step: python_random.random()), "score is not pure"),
        (
            policy(IndexPolicy, score=lambda self, arm, step: jnp.asarray(np.random.rand(3))[arm.position]),
            "score is not pure",
        ),
        (policy(Policy, select=lambda self, state, step: next(CALLS) % 3), "Mine.select is not pure"),
        (policy(Policy, select=lambda self, state, step: step.round), "arm outside 0 to 2, in round 4"),
        (
            policy(
                Policy, select=first_arm, init=lambda self, step: 0, update=lambda s, n, a, x, step: n + x
            ),
            r"Mine.update turns a state of int32\[\] into float32\[\]",
        ),
        (policy(Policy, select=first_arm, update=lambda *_: None), r"Mine.update turns a state of \(\)"),
        (env(step=lambda self, state, arm, random: 1.0), "Mine.step must return the state and one reward"),
        (env(step=pays(lambda arm, random: np.random.rand())), "Mine.step is not pure"),
        (env(step=pays(lambda arm, random: 1 / arm)), "paid inf, which is not finite"),
        (env(step=pays(lambda arm, random: 2.0 * arm), reward_range=(0, 1)), "paid 2, which is outside"),
        (env(step=pays(lambda arm, random: arm / 2), reward_range=(0, 1), binary=True), "paid 0.5, which"),
        (env(step=pays(lambda arm, random: arm), binary=True), "must declare a reward_range"),
        (env(step=pays(lambda arm, random: arm), means=np.zeros(3)), r"episode_means .* shape \(2,\)"),
        (
            env(step=pays(lambda arm, random: random.uniform()), means=np.array([0.5, 0.6])),
            "gives arm 1 a mean of 0.6",
        ),
    ],
)
def test_a_fault_is_named(subject, message):
    with pytest.raises(ValueError, match=message):
        check(subject)


def test_a_class_is_not_an_instance():
    with pytest.raises(TypeError, match="an instance"):
        check(jb.policies.UCB1)
