import json
from pathlib import Path

import jax
import numpy as np
import pytest
from brute_force import one_step

import jaxbandits as jb
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

PUBLISHED = json.loads((Path(__file__).parent / "reference/published.json").read_text())
pytestmark = pytest.mark.usefixtures("x64")


def measures():
    return [
        Expectation(),
        MeanSemideviation(1),
        MeanSemideviation(0.3),
        MeanAVaR(0, 0.9),
        MeanAVaR(0.4, 0.5),
        MeanAVaR(0, 0),
    ]


def distributions(size, seed):
    """Costs with ties, and probabilities with zeros."""
    rng = np.random.default_rng(seed)
    weights = rng.random((100, size)) * (rng.random((100, size)) < 0.7)
    weights[:, 0] += 0.01
    return rng.normal(size=(2, 100, size)).round(1), weights / weights.sum(axis=1, keepdims=True), rng


@pytest.mark.parametrize("size", [1, 4, 11, 70])
def test_definitions_and_axioms(size):
    (z, w), p, rng = distributions(size, size)
    for risk in measures():
        rho = jax.jit(lambda risk, z: risk(z, p))
        share, shift, factor = rng.random(), rng.normal(), 5 * rng.random()
        value = np.asarray(rho(risk, z))
        np.testing.assert_allclose(
            value, [one_step(risk, *pair) for pair in zip(z, p, strict=True)], atol=1e-12
        )
        assert (
            rho(risk, share * z + (1 - share) * w) <= share * value + (1 - share) * rho(risk, w) + 1e-12
        ).all()
        assert (rho(risk, z + np.abs(w)) >= value - 1e-12).all()
        np.testing.assert_allclose(rho(risk, z + shift), value + shift, atol=1e-12)
        np.testing.assert_allclose(rho(risk, factor * z), factor * value, atol=1e-12)


@pytest.mark.parametrize("size", [4, 70])
def test_the_gradient_is_a_worst_case_distribution_even_at_ties(size):
    (z, w), p, _ = distributions(size, 0)
    for risk in measures()[1:4]:
        rho = jax.jit(lambda z, risk=risk: risk(z, p))
        weights = np.asarray(jax.jit(jax.grad(lambda z, rho=rho: rho(z).sum()))(z))
        np.testing.assert_allclose(weights.sum(axis=1), 1)
        np.testing.assert_allclose((weights * z).sum(axis=1), rho(z), atol=1e-12)
        assert (weights > -1e-12).all()
        assert ((weights * w).sum(axis=1) <= rho(w) + 1e-12).all()


@pytest.mark.parametrize(("alpha", "expected"), [(0.5, 2), (0.8, 5), (0.95, 10)])
def test_avar_splits_an_atom(alpha, expected):
    assert MeanAVaR(0, alpha)([10, 0], [0.1, 0.9]) == pytest.approx(expected)


def test_published_avar():
    case = PUBLISHED["avar"]
    ours = [MeanAVaR(0, alpha)(case["costs"], case["probabilities"]) for alpha in case["alpha"]]
    np.testing.assert_allclose(ours, case["value"], atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MeanSemideviation(1.5), "kappa .* 1.5"),
        (lambda: MeanAVaR(alpha=1), "alpha .* got 1"),
        (lambda: jb.risk.Expectation()([1, 2], [0.5, 0.4]), "sum to 1, got 0.9"),
        (lambda: jb.risk.Expectation()([1, 2], [1]), "shape"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()
