"""The forms in which a function of one episode is laid over a block give what `vmap` gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from paper import ENV

import jaxbandits as jb
from jaxbandits import policies
from jaxbandits.numerics.cells import OverCells
from jaxbandits.numerics.choice import choose
from jaxbandits.numerics.lanes import OverLanes
from jaxbandits.numerics.ranking import Ranking
from jaxbandits.runtime import backend

TABLE = np.arange(12, dtype=np.float32).reshape(3, 4)


def many_operations(x, i):
    """Of a [3, 4] array and an integer, which may be out of range."""
    return {
        "arithmetic": jnp.where(x > 0, x * TABLE, x[0] - i) + x[:, :1],
        "moves": jnp.concatenate([x.T[::2].ravel(), jnp.stack(list(x), 1)[1], jnp.pad(x[0], 1), x[::-1, 0]]),
        "reductions": (x.sum(0), x.max(), (x > 0).any(1), x.argmax(1), x.argmin(), x.prod(1), x.cumsum(1)),
        "reads": (
            x[i],
            x[1, i],
            jnp.asarray(TABLE)[i],
            lax.dynamic_slice(x, (i, i), (2, 2)),
            x[jnp.array([i, 0])],
        ),
        "writes": (x.at[i].set(7.0), x[0].at[i].add(x[1, 1]), x.at[i].multiply(x[0]), x.at[1, i].max(0.5)),
        "control": (
            lax.cond(i > 0, lambda: x + 1, lambda: -x),
            lax.scan(lambda total, row: (total + row.sum(), row * total), x[0, 0], x),
            lax.while_loop(lambda n: n < i, lambda n: n + 2, 0 * i),
        ),
        "library": (
            jax.nn.softmax(x),
            jnp.sort(x),
            jax.nn.relu(x),
            jax.random.uniform(jax.random.key(i), (2,)),
        ),
        "constant": (TABLE, jnp.zeros(0)),
    }


@pytest.mark.parametrize("form", [OverLanes(16), OverCells(16)], ids=["lanes", "cells"])
def test_any_code_gives_what_vmap_gives(form):
    given = (
        np.random.default_rng(0).normal(size=(3, 4, 16)).astype(np.float32),
        np.arange(16, dtype=np.int32) % 9 - 3,
    )
    found = jax.jit(lambda given: form.join(form(lambda each: many_operations(*each), form.split(given))))(
        given
    )
    expected = jax.jit(jax.vmap(many_operations, -1, -1))(*given)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6), found, expected)


class Tiring(jb.envs.Environment):
    num_arms, reward_range, binary = 3, (0, 1), True

    def init(self, random):
        return jnp.array([0.5, 0.7, 0.9])

    def episode_means(self, chances):
        return chances

    def step(self, chances, arm, random):
        return chances.at[arm].multiply(0.99), jnp.where(random.uniform() < chances[arm], 1, 0)


THREE = jb.envs.Gambler([0.45, 0.5, 0.6], 4)


@pytest.mark.parametrize(
    ("env", "policy"),
    [
        (THREE, policies.Thompson()),
        (THREE, policies.RuinAware()),
        (Tiring(), policies.Delayed(policies.EpsilonGreedy(), 2)),
        (jb.envs.Bernoulli(np.linspace(0.3, 0.6, 47)), policies.EmpiricalMeans()),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_gpus_form_gives_the_cpus_episodes(env, policy, monkeypatch):
    sizes = {"horizon": 203, "repetitions": 64}
    expected = jb.simulate(env, policy, **sizes)
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    found = jb.simulate(env, policy, **sizes)
    assert (found.pulls != expected.pulls).any(axis=1).sum() <= 1
    same = (found.pulls == expected.pulls).all(axis=1)
    np.testing.assert_array_equal(found.paths["budget"][same], expected.paths["budget"][same])


def test_the_gpus_form_of_rollout_and_tuning(monkeypatch):
    def play():
        sizes, key = {"horizon": 31, "repetitions": 16}, jax.random.key(0)
        objective = jb.Objective(jb.envs.Gambler([0.45, 0.6], 2), **sizes)
        episodes = jb.rollout(objective.env, policies.UCB1(), key, trajectory=True, **sizes)
        return episodes.trajectory, objective(policies.UCB1(), key)

    expected = play()
    monkeypatch.setattr(backend, "_platform", lambda: "gpu")
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-6), play(), expected)


@pytest.mark.parametrize("count", [41, 1003])
def test_a_ranking_draws_as_a_pass_over_all_scores_does(count):
    generator = np.random.default_rng(count)
    changes = generator.integers(count, size=300), *generator.random((2, 300), np.float32)

    def step(carry, change):
        position, score, uniform = change
        ranking, scores = (
            carry[0].changed(position, jnp.floor(4 * score)),
            carry[1].at[position].set(jnp.floor(4 * score)),
        )
        plain = choose(scores, lambda x: (x == scores.max()).astype(jnp.int32), uniform)
        return (ranking, scores), (ranking.draw(uniform), plain, scores[plain] == scores.max())

    scores = jnp.asarray(generator.integers(3, size=count), jnp.float32)
    ranked, plain, largest = jax.jit(lambda scores: lax.scan(step, (Ranking.of(scores), scores), changes)[1])(
        scores
    )
    np.testing.assert_array_equal(ranked, plain)
    assert largest.all()


def test_paths_are_those_of_the_first_episodes():
    sizes = {"horizon": 900, "repetitions": 3000}
    found = jb.simulate(ENV, policies.UCB1(), **sizes)
    budgets = jb.rollout(
        ENV, policies.UCB1(), jax.random.key(0), horizon=900, repetitions=256, trajectory=True
    )
    np.testing.assert_array_equal(found.paths["budget"], budgets.trajectory.budget[:, found.rounds - 1])
    np.testing.assert_allclose(found.paths["regret"][:, -1], found.regret[:256], rtol=1e-5)
    np.testing.assert_array_equal(found.optimal_pulls, found.pulls[:, -1])
