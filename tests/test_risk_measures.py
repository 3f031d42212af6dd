"""The measures that need a root or a spectrum, the check of a measure, and measures with a wrong gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import optimize, special

import jaxbandits as jb
from jaxbandits import markov
from jaxbandits.risk import EntropicVaR, Expectile, MeanAVaR, RiskMeasure, Spectral
from jaxbandits.risk.checking import check_measure

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")
ALPHAS, WEIGHTS = np.array([0, 0.5, 0.9]), np.array([0.2, 0.5, 0.3])


def expectile(z, p, tau):
    balance = lambda e: tau * p @ np.maximum(z - e, 0) - (1 - tau) * p @ np.maximum(e - z, 0)  # noqa: E731
    return optimize.brentq(balance, z.min() - 1, z.max() + 1, xtol=1e-15)


def entropic(z, p, alpha):
    z, p = z[p > 0], p[p > 0]

    def chernoff(log_t):
        return np.exp(log_t) * (special.logsumexp((z - z.max()) / np.exp(log_t), b=p) - np.log1p(-alpha))

    return z.max() + optimize.minimize_scalar(chernoff, bounds=(-35, 8), options={"xatol": 1e-10}).fun


def spectral(z, p, alpha):
    """The integral of the quantile function against the spectrum."""
    alphas, order = np.array([0, alpha, 0.9]), np.argsort(z)
    integral = np.maximum(np.append(0, p[order].cumsum())[:, None] - alphas, 0) @ (WEIGHTS / (1 - alphas))
    return z[order] @ np.diff(integral)


MEASURES = {
    "expectile": (Expectile, expectile),
    "entropic": (EntropicVaR, entropic),
    "spectral": (lambda alpha: Spectral(jnp.array([0, alpha, 0.9]), WEIGHTS), spectral),
}


@pytest.mark.parametrize("size", [5, 30])
@pytest.mark.parametrize("name", MEASURES)
def test_values_and_gradients_match_brute_force(name, size):
    make, reference = MEASURES[name]
    rng = np.random.default_rng(size)
    ours = jax.jit(jax.value_and_grad(lambda z, p, level: make(level)(z, p), argnums=(0, 1, 2)))
    for trial in range(30):
        p = rng.dirichlet([0.7] * size) * (rng.random(size) < 0.8) + 1e-3 * (np.arange(size) == 0)
        z, p, level = rng.normal(size=size), p / p.sum(), rng.uniform(0.5, 0.98)
        value, slopes = ours(z, p, level)
        assert value == pytest.approx(reference(z, p, level), abs=1e-10)
        mass = p * rng.normal(size=size)
        changes = rng.normal(size=size), mass - p * mass.sum(), 0.1
        ahead, behind = (
            reference(*(x + t * dx for x, dx in zip((z, p, level), changes, strict=True)))
            for t in (1e-6, -1e-6)
        )
        ours_along = sum(np.vdot(*pair) for pair in zip(slopes, changes, strict=True))
        assert ours_along == pytest.approx((ahead - behind) / 2e-6, abs=1e-6)

        # At ties, all equal costs among them, the gradient is still a distribution that attains the risk.
        tied, scale = z.round(trial % 3 - 1), 10.0 ** rng.integers(-12, 10)
        value, (weights, *_) = ours(scale * tied, p, level)
        assert value / scale == pytest.approx(reference(tied, p, level), abs=1e-10)
        np.testing.assert_allclose([weights.sum(), weights @ tied], [1, value / scale], atol=1e-9)
        assert weights @ z <= reference(z, p, level) + 1e-9


def test_the_entropic_measure_has_second_derivatives():
    z, p = np.array([1.0, 0.2, -2.0]), np.array([0.1, 0.5, 0.4])
    gradient = jax.jit(jax.grad(lambda z: EntropicVaR(0.5)(z, p)))
    differences = [(gradient(z + h) - gradient(z - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(jax.jacfwd(gradient)(z), differences, atol=1e-7)


class Bisected(RiskMeasure):
    tau: jax.Array = jb.parameter(0.8, low=0.5, high=1)

    def measure(self, costs, probabilities):
        def halve(_, bracket):
            middle = (bracket[0] + bracket[1]) / 2
            above = probabilities @ (jnp.where(costs > middle, self.tau, 1 - self.tau) * (costs - middle)) > 0
            return jnp.where(above, middle, bracket[0]), jnp.where(above, bracket[1], middle)

        return lax.fori_loop(0, 60, halve, (costs.min(), costs.max()))[0]


def of_formula(formula):
    return type("Mine", (RiskMeasure,), {"measure": lambda self, z, p: formula(z, p)})()


@pytest.mark.parametrize(
    "risk", [Expectile(), EntropicVaR(0.6), Spectral(ALPHAS, WEIGHTS), MeanAVaR(0.2, 0.7)]
)
def test_the_check_passes_coherent_measures(risk):
    assert [row["check"] for row in check_measure(risk).rows][-1] == "gradient"


@pytest.mark.parametrize(
    ("risk", "message"),
    [
        (Bisected(), "gradient is wrong: its derivative in the costs"),
        (of_formula(lambda z, p: lax.stop_gradient(p) @ z), "derivative in the probabilities"),
        (of_formula(lambda z, p: p @ z + 1), "constants"),
        (of_formula(lambda z, p: p @ z + p @ (z - p @ z) ** 2), "scaling"),
        (of_formula(lambda z, p: p @ z + 2 * p @ jnp.abs(z - p @ z)), "monotonicity"),
        (of_formula(lambda z, p: jnp.where(p > 0, z, jnp.inf).min()), "convexity"),
        (of_formula(lambda z, p: z.max()), "impossible outcomes"),
        (of_formula(lambda z, p: p * z), "must return a scalar"),
        (of_formula(lambda z, p: jnp.log(p @ z)), "returned nan"),
    ],
)
def test_the_check_names_what_fails(risk, message):
    with pytest.raises(ValueError, match=message):
        check_measure(risk)


def test_solvers_are_right_for_a_measure_found_by_bisection():
    rng = np.random.default_rng(0)
    rows, costs = rng.dirichlet([1] * 3, 3), rng.normal(-5, 2, (3, 3))

    def outputs(make, rows, costs, tau):
        arm = markov.Arm(rows, costs, normalize=True)
        bandit = markov.Bandit([arm, markov.Arm([[1.0]], [-4.0])], 0.9, 0.5)
        value = markov.solve(bandit, make(tau)).value[-1, 0, 0]
        return markov.retirement_indices(arm, 0.9, make(tau)).stay @ jnp.array([1.0, 2.0, 3.0]) + value

    ours, exact = (
        jax.tree.leaves(
            jax.jit(jax.value_and_grad(outputs, (1, 2, 3)), static_argnums=0)(make, rows, costs, 0.8)
        )
        for make in (Bisected, Expectile)
    )
    assert ours[0] == pytest.approx(float(exact[0]), abs=1e-9)
    for found, expected in zip(ours, exact, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Expectile(0.3), "tau .* 0.3"),
        (lambda: EntropicVaR(1), "alpha .* got 1"),
        (lambda: Spectral([0, 0.5], [1]), "1 entries for 2 alphas"),
        (lambda: Spectral([0.5], [0]), "must not all be 0"),
    ],
)
def test_bad_parameters(make, message):
    with pytest.raises(ValueError, match=message):
        make()
