import re

import enumeration
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from enumeration import argmax, by_index, softmax
from scipy import stats

import jaxbandits as jb
from jaxbandits import policies

P, BUDGET, HORIZON = [0.2, 0.8], 2, 5
ENV = jb.envs.Gambler(P, BUDGET)
KEY = jax.random.key(0)


def mean(values, probabilities):
    return values @ probabilities


def semideviation(costs, probabilities):
    return mean(costs, probabilities) + mean(np.maximum(costs - mean(costs, probabilities), 0), probabilities)


def exact_loss(goal, chances):
    found = enumeration.outcomes(chances, P, BUDGET, HORIZON)
    (budget, regret), weights = np.transpose(list(found)), np.array(list(found.values()))
    assert 0.01 < mean(budget == 0, weights) < 0.9, "ruin must play a part"
    if isinstance(goal, jb.risk.MeanSemideviation):
        return semideviation(-budget, weights)
    if callable(goal):
        return mean(-np.sqrt(budget), weights)
    best = sum(b * w for (b, _), w in enumeration.outcomes(lambda _: [0, 1], P, BUDGET, HORIZON).items())
    losses = {
        "regret": regret,
        "survival": budget == 0,
        "relative_regret": 1 - budget / best,
        "budget": -budget,
    }
    return mean(losses[goal], weights)


def root_of_budget(episodes):
    return -jnp.sqrt(episodes.final_budget)


class ByCount(policies.IndexPolicy):
    """Enough weights to be differentiated in reverse."""

    weights: jax.Array
    softmax = True

    def score(self, arm, step):
        return arm.mean * (self.weights * jnp.cos(jnp.arange(14) * arm.pulls)).sum()


class Shrunk(policies.IndexPolicy):
    alpha: jax.Array = jb.parameter(low=0)
    strength: jax.Array = jb.parameter(low=0)

    def score(self, arm, step):
        return arm.successes / (arm.pulls + self.strength) + jnp.sqrt(self.alpha / arm.pulls)


def ucb(alpha):
    return lambda s, n, t: s / n + np.sqrt(alpha * np.log(t) / n)


def assert_estimates(make, goal, at, expected, value, **options):
    objective = jb.Objective(ENV, horizon=HORIZON, objective=goal, repetitions=2**15, **options)
    estimate = jax.jit(jax.value_and_grad(lambda x, key: objective(make(x), key)))
    values, gradients = zip(*(estimate(jnp.array(at), key) for key in jax.random.split(KEY, 32)), strict=True)
    values, error = np.array(values, float), stats.sem(gradients)
    assert np.abs(expected / error).max() > 15, "the test must be able to tell the gradient from 0"
    np.testing.assert_array_less(np.abs(np.mean(gradients, axis=0) - expected), 4.5 * error)
    assert np.mean(values) == pytest.approx(value, abs=4.5 * stats.sem(values))


STOCHASTIC = {
    "boltzmann": (
        lambda x: policies.Boltzmann(x[0]),
        lambda x: by_index(softmax, lambda s, n, t: s / n / x[0]),
        [0.5],
        jb.risk.MeanSemideviation(1.0),
    ),
    "softelim": (
        lambda x: policies.SoftElim(x[0]),
        lambda x: by_index(softmax, lambda s, n, t: -2 * n * (max(s / n) - s / n) ** 2 / x[0] ** 2),
        [1.0],
        "regret",
    ),
    "epsilon_greedy": (
        lambda x: policies.EpsilonGreedy(x[0]),
        lambda x: lambda history: x[0] / 2 + (1 - x[0]) * by_index(argmax, lambda s, n, t: s / n)(history),
        [0.3],
        "survival",
    ),
    "exp3": (lambda x: policies.Exp3(x[0]), lambda x: enumeration.exp3(x[0]), [0.2], "relative_regret"),
    "softmax_of_ucb": (
        lambda x: policies.Softmax(policies.UCB1(x[0]), x[1]),
        lambda x: by_index(softmax, lambda *record: ucb(x[0])(*record) / x[1]),
        [2.0, 0.3],
        root_of_budget,
    ),
    "many_weights": (
        ByCount,
        lambda x: by_index(softmax, lambda s, n, t: s / n * (np.cos(np.outer(n, range(14))) @ x)),
        np.linspace(1, -0.2, 14),
        "budget",
    ),
}


@pytest.mark.parametrize("name", STOCHASTIC)
def test_the_score_estimator_is_unbiased(name):
    make, reference, at, goal = STOCHASTIC[name]

    def loss(x):
        return exact_loss(goal, reference(x))

    expected = np.array([(loss(at + 1e-5 * e) - loss(at - 1e-5 * e)) / 2e-5 for e in np.eye(len(at))])
    assert_estimates(make, goal, at, expected, loss(np.array(at)), estimator="score")


def test_smoothing_one_field_is_a_central_difference():
    def loss(alpha):
        return exact_loss("regret", by_index(argmax, ucb(alpha)))

    expected = (loss(2 * np.exp(0.2)) - loss(2 * np.exp(-0.2))) / 0.4 / 2
    assert_estimates(lambda x: policies.UCB1(x[0]), "regret", [2.0], np.array([expected]), loss(2))


def test_smoothing_gives_the_slope_of_the_mean_over_a_ball():
    def loss(x):
        return exact_loss("budget", by_index(argmax, lambda s, n, t: s / (n + x[1]) + np.sqrt(x[0] / n)))

    # By the divergence theorem, that slope is a mean over the ball's surface.
    at, radius, angles = (
        np.array([2.0, 1.0]),
        0.7 * np.sqrt(2),
        np.linspace(0, 2 * np.pi, 400, endpoint=False),
    )
    units = np.column_stack([np.cos(angles), np.sin(angles)])
    expected = 2 / radius * np.mean([loss(at * np.exp(radius * u)) * u for u in units], axis=0) / at
    assert_estimates(lambda x: Shrunk(*x), "budget", at, expected, loss(at), smoothing=0.7)


def test_smoothing_sees_no_change_where_only_the_order_of_pulls_changes():
    class Alternating(policies.Policy):
        first: jax.Array = jb.parameter(0.0)

        def select(self, state, step):
            return (step.round + (self.first > 0)) % 2

    objective = jb.Objective(jb.envs.Bernoulli([0.3, 0.6]), horizon=20, objective="budget", repetitions=16)
    assert objective(Alternating(-1), KEY) != objective(Alternating(1), KEY)
    assert jax.grad(objective)(Alternating(), KEY).first == 0


def test_the_value_is_that_of_rollout():
    env, sizes = jb.envs.Gambler([0.45, 0.5, 0.55], budget=4), {"horizon": 600, "repetitions": 700}
    weights = np.random.default_rng(0).uniform(size=700)  # so that the episodes' order counts too
    objective = jb.Objective(env, objective=lambda episodes: weights * episodes.final_budget, **sizes)
    expected = np.mean(weights * jb.rollout(env, policies.UCB1(), KEY, **sizes).final_budget)
    assert objective(policies.UCB1(), KEY) == pytest.approx(float(expected), rel=1e-6)


@pytest.mark.parametrize("policy", [policies.Exp3(), policies.UCB1()])
def test_memory_is_flat_in_the_horizon(policy):
    def largest_buffer(horizon):
        objective = jb.Objective(ENV, horizon=horizon, repetitions=16)
        traced = jax.make_jaxpr(jax.grad(objective))(policy, KEY)
        return max(
            map(int, re.findall(r"[\[,](\d+)(?=[,\]])", " ".join(re.findall(r"32\[[\d,]+\]", str(traced)))))
        )

    assert largest_buffer(10) == largest_buffer(10**6) < 1000


class Exploring(policies.UCB1):
    def exploration(self, step):
        return self.alpha / 10


class Fixed(policies.Policy):
    chance: float = 0.5

    def select(self, state, step):
        return (step.random.uniform() < self.chance).astype(int)


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (policies.UCB1(), "largest of scores"),
        (Exploring(), "largest of scores"),
        (policies.SafetyThreshold(policies.Boltzmann()), "no derivative in threshold"),
        (Fixed(), "not an index policy"),
    ],
)
def test_the_score_estimator_refuses_what_it_would_get_wrong(policy, reason):
    objective = jb.Objective(ENV, horizon=HORIZON, estimator="score")
    with pytest.raises(ValueError, match=reason):
        jax.eval_shape(jax.grad(objective), policy, KEY)


def test_gradients_that_are_not_estimated_are_not_silently_zero():
    def by_p(p):
        return jb.Objective(jb.envs.Gambler(p, 2), horizon=HORIZON)(policies.UCB1(), KEY)

    with pytest.raises(ValueError, match=r"not in env\.p"):
        jax.grad(by_p)(jnp.array(P))
    objective = jb.Objective(ENV, horizon=HORIZON, repetitions=16)
    slope = jax.grad(lambda epsilon: objective(policies.EpsilonGreedy(epsilon), KEY))
    with pytest.raises(ValueError, match="first derivatives only"):
        jax.grad(slope)(0.5)
    np.testing.assert_array_equal(np.isnan(jax.vmap(slope)(jnp.array([0.0, 0.5]))), [True, False])
