import accuracy
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import stats

from jaxbandits.numerics import Random, beta_upper_quantile, kl_upper_bound
from jaxbandits.numerics.choice import choose, largest
from jaxbandits.numerics.random import seed_words, threefry, uniform_from_bits
from jaxbandits.numerics.total import Total


def stream(count, seed=0):
    return Random(tuple(seed_words(jax.random.key(seed))), jnp.arange(count, dtype=jnp.uint32), jnp.int32(3))


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # Random123's known answers
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_known_answers(key, counter, expected):
    key, counter = np.array(key, np.uint32), np.array(counter, np.uint32)
    assert tuple(map(int, threefry(tuple(key), tuple(counter)))) == expected
    assert tuple(map(int, threefry_2x32(key, counter))) == expected


def test_uniform_never_reaches_one():
    assert uniform_from_bits(np.uint32(0)) == 0
    assert uniform_from_bits(np.uint32(2**32 - 1)) < 1


def test_streams_are_uniform_and_unrelated():
    root = stream(200_000)
    streams = [root, root.child(0), root.child(1), root.child("a"), root.child("b"), stream(200_000, seed=1)]
    streams += [
        root.child(0).child(1),
        root.child(1).child(0),
        root.child("a").child("b"),
        root.child("b").child("a"),
    ]
    draws = np.array([each.uniform() for each in streams])
    assert min(stats.kstest(row, "uniform").pvalue for row in draws) > 1e-4
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 4.5 / np.sqrt(200_000)


def test_normal_draws():
    assert stats.kstest(stream(10**6).normal(), "norm").pvalue > 1e-4


def test_kl_bound_accuracy():
    assert accuracy.kl_error() < 1e-5


def test_kl_bound_at_the_edges():
    assert kl_upper_bound(0.0, np.log(100) / 10) == pytest.approx(0.369043, abs=1e-6)
    assert kl_upper_bound(1.0, np.log(100) / 10) == 1


def test_beta_quantile_accuracy():
    absolute, in_deviations = accuracy.quantile_errors()
    assert absolute < 1e-4
    assert in_deviations < 0.01


def test_beta_quantile_values():
    assert beta_upper_quantile(1.0, 11.0, 0.01) == pytest.approx(0.342067, abs=1e-5)
    assert beta_upper_quantile(2751.0, 2251.0, 0.0002) == pytest.approx(0.574791, abs=1e-5)


@pytest.mark.parametrize("arguments", [(0.5, 1.0, 0.1), (1.0, 1.0, 0.9), (1.0, 1.0, 1e-12)])
def test_beta_quantile_does_not_extrapolate(arguments):
    assert np.isnan(beta_upper_quantile(*arguments))


def test_beta_sampler_cdf_error():
    assert 2 * accuracy.gamma_cdf_error() < 2e-5


@pytest.mark.parametrize(
    ("a", "b"), [(1, 1), (2, 1), (1, 300), (40, 7), (2751, 2251), (1e6, 1e6), (0.5, 0.5), (0.1, 30), (3, 0.7)]
)
def test_beta_draws(a, b):
    draws = jax.jit(Random.beta)(stream(10**6), jnp.float32(a), jnp.float32(b))
    assert stats.kstest(np.asarray(draws, float), stats.beta(a, b).cdf).pvalue > 1e-4


def test_beta_draws_with_tiny_shapes_are_coin_flips():
    draws = np.asarray(jax.jit(Random.beta)(stream(10**6), jnp.float32(1e-3), jnp.float32(3e-3)))
    assert (draws > 0.5).mean() == pytest.approx(stats.beta.sf(0.5, 1e-3, 3e-3), abs=2e-3)
    assert np.isfinite(draws).all()


def test_one_beta_draw_beats_another():
    root, one, two = stream(10**6), jnp.float32(1), jnp.float32(2)
    beta = jax.jit(Random.beta)
    assert (beta(root.child(0), two, one) > beta(root.child(1), one, two)).mean() == pytest.approx(
        5 / 6, abs=1.5e-3
    )


@pytest.mark.parametrize("count", [1, 2, 24, 25, 97, 100, 1009])
def test_choice_matches_a_cumulative_sum(count):
    rng = np.random.default_rng(count)
    scores = rng.integers(3, size=(count, 500)).astype(np.float32)
    tied = scores == scores.max(axis=0)
    rank = rng.integers(tied.sum(axis=0))

    @jax.jit
    def pick(scores, uniform):
        best = largest(scores)
        return choose(scores, lambda score: (score == best).astype(jnp.int32), uniform)

    chosen = jax.vmap(pick, -1)(scores, (rank + 0.5) / tied.sum(axis=0))
    np.testing.assert_array_equal(chosen, (tied.cumsum(axis=0) > rank).argmax(axis=0))


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.float32])
def test_totals_do_not_stall(dtype):
    start = Total.starting_at(jnp.asarray(2**24, dtype))
    total = jax.lax.fori_loop(0, 1000, lambda _, total: total.add(dtype(1), where=True), start)
    assert total.value == 2**24 + 1000
