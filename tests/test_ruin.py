import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb

REFERENCE = json.loads((Path(__file__).parent / "reference/gambler.json").read_text())[0]


def by_recursion(p, budget, horizon):
    mass = np.zeros(budget + horizon + 2)
    mass[budget] = 1
    for _ in range(horizon):
        mass = p * np.roll(mass, 1) + (1 - p) * np.roll(mass, -1)
        mass[0] = 0
    return mass.sum(), mass @ np.arange(len(mass))


def test_eq_1():
    np.testing.assert_allclose(jb.survival_probability(0.55, [1, 10]), [0.181818, 0.865569], atol=1e-6)
    assert jb.survival_probability(0.500001, 1) == pytest.approx(3.999992e-6, rel=1e-7)
    np.testing.assert_array_equal(jb.survival_probability([0, 0.3, 0.5, 1], 4), [0, 0, 0, 1])


def test_eq_1_derivative_is_finite_at_the_edges():
    slopes = jax.vmap(jax.grad(lambda p: jb.survival_probability(p, 10)))(jnp.array([0.6, 0.0, 1.0]))
    np.testing.assert_allclose(slopes, [0.722564, 0, 0], atol=2e-6)


@pytest.mark.parametrize("arm", REFERENCE["exact_fixed_arms"], ids=lambda arm: f"{arm['p']:.3f}")
def test_reference_values(arm):
    assert jb.survival_probability(arm["p"], 10, 5000) == pytest.approx(arm["survival"], rel=1e-8, abs=0)
    assert jb.expected_budget(arm["p"], 10, 5000) == pytest.approx(arm["final_budget"], rel=1e-7, abs=0)


def test_against_the_recursion():
    rng = np.random.default_rng(0)
    cases = [(p, b, h) for p in (0, 0.5, 1, 0.2) for b in (1, 3) for h in (0, 1, 2, 3, 4, 9)]
    cases += [(rng.random(), int(rng.integers(1, 30)), int(rng.integers(60))) for _ in range(100)]
    cases += [(0.2, 1200, 2000), (0.01, 400, 410)]  # (q/p)^b overflows
    for case in cases:
        ours = jb.survival_probability(*case), jb.expected_budget(*case)
        np.testing.assert_allclose(ours, by_recursion(*case), rtol=1e-7, atol=1e-13, err_msg=str(case))


@pytest.mark.parametrize("horizon", [2, 40, 41])
def test_finite_horizon_under_transformations(horizon):
    p = np.array([0.3, 0.5, 0.6])
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(lambda p: jb.survival_probability(p, 2, horizon))))(p)
    above, below = (np.array([by_recursion(x + step, 2, horizon)[0] for x in p]) for step in (1e-6, -1e-6))
    np.testing.assert_allclose(value, (above + below) / 2, rtol=1e-5)
    np.testing.assert_allclose(slope, (above - below) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"), [((1.5, 1), "p .*1.5"), ((0.5, 0), "budget .*0"), ((0.5, 1, -1), "horizon")]
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        jb.survival_probability(*arguments)
