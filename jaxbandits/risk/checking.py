"""A check of a user's own risk measure against what the solvers assume."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.precision import float64
from jaxbandits.risk.base import RiskMeasure
from jaxbandits.risk.differences import gradient_fault
from jaxbandits.storage.tables import Table

_TRIALS, _OUTCOMES = 500, 6
_TOLERANCE = 1e-7  # of the largest cost
_AXIOMS = {
    "constants": "a sure cost is its own risk",
    "shifts": "adding a constant to the costs adds it to the risk",
    "scaling": "scaling the costs by a positive factor scales the risk",
    "monotonicity": "higher costs have no lower risk",
    "convexity": "a mix of two costs has no more risk than the same mix of their risks",
    "impossible outcomes": "a cost of probability 0 changes nothing",
    "order": "the order of the outcomes changes nothing",
}


def check_measure(risk: RiskMeasure) -> Table:
    """Test the axioms of a coherent measure, and JAX's derivatives of it, on seeded distributions in float64.

    Args:
        risk: the measure, with the parameters to test.

    Returns:
        A table of what held.

    Raises:
        ValueError: naming the first property that fails.
    """
    risk.validate()
    name = f"{type(risk).__name__}.measure"
    with float64():
        risk = jax.tree.map(lambda x: np.array(x, float) if eqx.is_inexact_array(x) else x, risk)
        for axiom, violations in _violations(risk, name).items():
            if not violations.max() <= _TOLERANCE:
                raise ValueError(
                    f"{name} is not coherent: it fails the test of {axiom} ({_AXIOMS[axiom]}) "
                    f"by {violations.max():.2g} of the largest cost"
                )
        if fault := gradient_fault(type(risk).measure, risk):
            raise ValueError(
                f"{name} is coherent, but its gradient is wrong: {fault}. Solvers take central differences "
                "instead, which are slower and less accurate. To mend it, find any root under "
                "jax.lax.stop_gradient, and then take one Newton step outside it"
            )
    held = _AXIOMS | {
        "gradient": "in the costs, probabilities and parameters, it matches central differences"
    }
    rows = [{"check": check, "held": text} for check, text in held.items()]
    return Table(rows, notes=[f"{type(risk).__name__} passed, on {_TRIALS} distributions."])


def _violations(risk: RiskMeasure, name: str) -> dict[str, np.ndarray]:
    """By how much each axiom fails on each distribution, relative to the largest cost."""
    rng, shape = np.random.default_rng(0), (_TRIALS, _OUTCOMES)
    p = rng.dirichlet([0.5] * _OUTCOMES, _TRIALS) * (rng.random(shape) < 0.8)
    p[:, 0] += 1e-3
    p /= p.sum(axis=1, keepdims=True)
    z, other = rng.normal(size=(2, *shape)).round(1)  # with ties
    share, shift, factor = rng.random(_TRIALS), rng.normal(0, 10, _TRIALS), 10 ** rng.uniform(-2, 2, _TRIALS)
    compiled = jax.jit(jax.vmap(lambda z, p: jnp.asarray(risk.measure(z, p))))

    def of(costs: np.ndarray, probabilities: np.ndarray = p) -> np.ndarray:
        values = np.asarray(compiled(costs, probabilities))
        if values.shape != (_TRIALS,):
            raise ValueError(f"{name} must return a scalar, got shape {values.shape[1:]}")
        for trial in np.flatnonzero(~np.isfinite(values))[:1]:
            raise ValueError(
                f"{name} returned {values[trial]} for the costs {costs[trial].round(3).tolist()} "
                f"with probabilities {probabilities[trial].round(3).tolist()}"
            )
        return values

    value, scale = of(z), 1 + np.abs(z).max(axis=1)
    one_raised = z + (np.arange(_OUTCOMES) == rng.integers(_OUTCOMES, size=(_TRIALS, 1))) * share[:, None]
    mixed = share[:, None] * z + (1 - share[:, None]) * other
    return {
        "constants": np.abs(of(shift[:, None] + 0 * z) - shift) / (scale + np.abs(shift)),
        "shifts": np.abs(of(z + shift[:, None]) - value - shift) / (scale + np.abs(shift)),
        "scaling": np.abs(of(factor[:, None] * z) / factor - value) / scale,
        "monotonicity": (value - of(one_raised)) / scale,
        "convexity": (of(mixed) - share * value - (1 - share) * of(other)) / scale,
        "impossible outcomes": np.abs(of(np.where(p > 0, z, 5 * other)) - value) / scale,
        "order": np.abs(of(z[:, ::-1], p[:, ::-1]) - value) / scale,
    }
