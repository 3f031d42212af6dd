import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxbandits import markov
from jaxbandits.markov import Arm, Bandit
from jaxbandits.markov.batching import map_in_batches
from jaxbandits.markov.fixed_points import implicit
from jaxbandits.risk import Expectation, MeanAVaR, MeanSemideviation

pytestmark = pytest.mark.usefixtures("x64", "unoptimised")


def arm(x):
    return Arm(x["transitions"], x["costs"])


def bandit(x):
    other = Arm(x["transitions"][:2, :2] + 0.1, x["costs"][1, :2], normalize=True)
    return Bandit([arm(x), other], x["discount"], x["fee"], leaving_costs=x["fee"] / 2, delays=[1, 0])


def semi(x):
    return MeanSemideviation(x["kappa"])


def avar(x):
    return MeanAVaR(x["lam"], x["alpha"])


def both(indices):
    return jnp.stack(indices[:2])


POLICY = np.random.default_rng(0).integers(2, size=(3, 3, 2))
SOLVERS = {
    "gittins": (3, lambda x: markov.gittins_indices(arm(x), x["discount"])),
    "neutral retirement": (
        18,
        lambda x: both(markov.retirement_indices(arm(x), x["discount"], Expectation(), x["fee"])),
    ),
    "retirement": (
        3,
        lambda x: both(markov.retirement_indices(arm(x), x["discount"], avar(x), x["fee"], delay=1)),
    ),
    "large retirement": (
        18,
        lambda x: both(markov.retirement_indices(arm(x), x["discount"], avar(x), x["fee"])),
    ),
    "rasi": (3, lambda x: both(markov.rasi(arm(x), x["discount"], semi(x), x["fee"]))),
    "nested rasi": (
        3,
        lambda x: both(markov.rasi(arm(x), x["discount"], semi(x), x["fee"], search="nested")),
    ),
    "solve": (3, lambda x: markov.solve(bandit(x), semi(x)).value),
    "evaluate": (3, lambda x: markov.evaluate(bandit(x), avar(x), POLICY).value),
    "bernoulli": (3, lambda x: markov.bernoulli_index(x["fee"] + 1, 2, x["discount"], semi(x), depth=96)),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_gradients_match_finite_differences_and_are_finite_at_ties(name):
    size, solver = SOLVERS[name]
    rng = np.random.default_rng(0)
    numbers = {"discount": 0.8, "fee": 0.3, "kappa": 0.6, "lam": 0.3, "alpha": 0.55}
    point = {
        "transitions": rng.dirichlet(np.ones(size), size),
        "costs": rng.normal(-3, 1, (size, size)),
    } | numbers
    point = jax.tree.map(lambda x: jnp.asarray(x, jnp.float64), point)

    @jax.jit
    def derivatives(point, direction):
        def scalar(point):
            values = solver(point).ravel()
            return values @ jnp.cos(jnp.arange(len(values)))

        return *jax.jvp(scalar, (point,), (direction,)), jax.grad(scalar)(point)

    for field in point:
        change = rng.normal(size=point[field].shape)
        if field == "transitions":
            change -= change.mean(axis=1, keepdims=True)
        direction = jax.tree.map(jnp.zeros_like, point) | {field: jnp.asarray(change)}
        _, forward, gradient = derivatives(point, direction)
        above, below = (
            derivatives(point | {field: point[field] + h * change}, direction)[0] for h in (1e-6, -1e-6)
        )
        assert forward == pytest.approx(float(above - below) / 2e-6, rel=1e-4, abs=1e-6), field
        assert forward == pytest.approx(float((gradient[field] * change).sum()), rel=1e-8, abs=1e-12), field

    tied = point | {
        "transitions": jnp.roll(jnp.eye(size), 1, 0),
        "costs": -jnp.ones((size, size)),
        "fee": 0 * point["fee"],
    }
    assert np.isfinite(ravel_pytree(derivatives(tied, point))[0]).all()


def test_second_derivatives():
    model = Arm([[0.7, 0.3], [0.5, 0.5]], [[-9, -3], [-7, -2]])
    slope = jax.grad(
        lambda discount: markov.retirement_indices(model, discount, MeanSemideviation(), 1).switch[1]
    )
    first_and_second = jax.jit(jax.value_and_grad(slope))
    expected = (first_and_second(0.80001)[0] - first_and_second(0.79999)[0]) / 2e-5
    assert first_and_second(0.8)[1] == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("most", [1, 2, 3])
def test_second_derivatives_survive_a_loop_over_problems(most):
    def root(square):
        found = jax.lax.stop_gradient(jnp.sqrt(square))
        return implicit(lambda x: x * x - square, found, lambda slope, y: y / slope(1.0))

    def summed(square):
        return map_in_batches(lambda factor: root(factor * square), jnp.ones(3), most).sum()

    assert jax.grad(jax.grad(summed))(4.0) == pytest.approx(-3 / 32)
