"""Exact results for a gambler who keeps to one arm.

By the reflection principle, the walks that touch 0 and end at a budget y have the probability of all
walks that end at y + 2b, times (q/p)^b. So a finite horizon needs only two binomial tails.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy import special

from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import is_traced


def survival_probability(p: ArrayLike, budget: ArrayLike, horizon: ArrayLike | None = None) -> Any:
    """The probability of never being ruined (Eq. 1), or of not being ruined within `horizon` rounds.

    Arguments broadcast. Known values are worked in NumPy's float64; under `jit`, `vmap` or `grad` the
    result has JAX's default precision.

    Args:
        p: the arm's chance of paying +1 and not -1.
        budget: the budget at the start, a whole number of at least 1.
        horizon: a number of rounds, or None for ever.

    Returns:
        Probabilities, in the arguments' common shape.

    >>> print(f"{survival_probability(0.55, 10):.6f} {survival_probability(0.45, 3, horizon=3):.6f}")
    0.865569 0.833625
    """
    p, budget, horizon = _checked(p, budget, horizon)
    if not is_traced(p, budget, horizon):
        return (_forever(np, p, budget) if horizon is None else _survival(p, budget, horizon)[0])[()]
    p = jnp.asarray(p, float)
    return _forever(jnp, p, budget) if horizon is None else _traced_survival(p, budget, horizon)


def expected_budget(p: ArrayLike, budget: ArrayLike, horizon: ArrayLike) -> Any:
    """The mean budget after `horizon` rounds, a ruined episode counting 0. In NumPy; arguments broadcast.

    Args:
        p, budget, horizon: as in `survival_probability`.

    Returns:
        Budgets, in the arguments' common shape.
    """
    p, budget, horizon = (np.asarray(x, np.float64) for x in _checked(p, budget, horizon))
    wins, rounds = np.floor((horizon - budget) / 2) + 1, np.maximum(horizon - 1, 0)
    # E[W; W >= k] = h p P(W' >= k - 1), where W' counts the wins in h - 1 rounds.
    free = (budget - horizon) * _tail(wins, horizon, p) + 2 * horizon * p * _tail(wins - 1, rounds, p)
    touched = -(budget + horizon) * _reflected_tail(wins + budget, horizon, p, budget)
    touched += 2 * horizon * p * _reflected_tail(wins + budget - 1, rounds, p, budget)
    return np.maximum(free - touched, 0)[()]


def _checked(p: Any, budget: Any, horizon: Any) -> tuple[Any, Any, Any]:
    return (
        Range(0, 1, ndim=None).check("p", p),
        Range(1, whole=True, ndim=None).check("budget", budget),
        None if horizon is None else Range(0, whole=True, ndim=None).check("horizon", horizon),
    )


def _forever(xp: Any, p: Any, budget: Any) -> Any:
    p = xp.asarray(p, float)
    # The unused branch gets a harmless p, or its derivative would be NaN.
    inside = (p > 0.5) & (p < 1)
    safe = xp.where(inside, p, 0.75)
    ends = xp.where(p > 0.5, 1 + (budget == 1) * (p - 1), 0)  # at p = 1 only a budget of 1 has a slope
    return xp.where(inside, -xp.expm1(budget * xp.log1p((1 - 2 * safe) / safe)), ends)


def _survival(p: Any, budget: Any, horizon: Any) -> tuple[np.ndarray, np.ndarray]:
    """The probability, and its derivative in p."""
    p, budget, horizon = (np.asarray(x, np.float64) for x in (p, budget, horizon))
    # Ruin falls only on rounds of the budget's parity. One round past such a round, the derivatives of
    # the two tails cancel.
    horizon = horizon + ((horizon - budget) % 2 == 0)
    wins = (horizon - budget + 1) / 2
    survival = _tail(wins, horizon, p) - _reflected_tail(wins + budget, horizon, p, budget)
    inner = np.clip(p, 1e-100, 1 - 1e-16)
    slope = budget / (inner * (1 - inner)) * _reflected_tail(wins + budget, horizon, inner, budget)
    return np.clip(survival, 0, 1), slope


def _tail(wins: np.ndarray, rounds: np.ndarray, p: np.ndarray) -> np.ndarray:
    """The probability of at least `wins`."""
    inside = special.betainc(np.maximum(wins, 1), np.maximum(rounds - wins + 1, 1), p)
    return np.where(wins <= 0, 1.0, np.where(wins > rounds, 0.0, inside))


def _reflected_tail(wins: np.ndarray, rounds: np.ndarray, p: np.ndarray, budget: np.ndarray) -> np.ndarray:
    """(q/p)^budget times the tail, where either factor alone may leave float64's range."""
    wins, rounds, p, budget = np.broadcast_arrays(wins, rounds, p, budget)
    tail = _tail(wins, rounds, p)
    possible = (p > 0) & (p < 1) & (wins <= rounds)
    log_odds = np.log(np.where(possible, p, 0.5)) - np.log1p(-np.where(possible, p, 0.5))
    log_tail = np.array(np.log(np.maximum(tail, 1e-250)))
    for i in map(tuple, np.argwhere(possible & (tail < 1e-250))):
        # So far out, each term is at most exp(-60 / sqrt(rounds)) times the last.
        k = np.arange(wins[i], min(rounds[i], wins[i] + 50 + np.sqrt(rounds[i])) + 1)
        log_choices = -special.betaln(k + 1, rounds[i] - k + 1) - np.log1p(rounds[i])
        log_tail[i] = np.logaddexp.reduce(log_choices + k * log_odds[i] + rounds[i] * np.log1p(-p[i]))
    return np.where(possible, np.exp(log_tail - budget * log_odds), 0.0)


def _on_host(p: Array, budget: Array, horizon: Array) -> tuple[Array, Array]:
    # JAX's own incomplete beta function is too coarse in float32 at thousands of rounds.
    arguments = jnp.broadcast_arrays(p, budget, horizon)
    like = jax.ShapeDtypeStruct(arguments[0].shape, p.dtype)
    return jax.pure_callback(
        lambda *values: tuple(np.asarray(x, like.dtype) for x in _survival(*values)),
        (like, like),
        *arguments,
        vmap_method="broadcast_all",
    )


@jax.custom_jvp
def _traced_survival(p: Array, budget: Array, horizon: Array) -> Array:
    return _on_host(p, budget, horizon)[0]


@_traced_survival.defjvp
def _traced_survival_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    survival, slope = _on_host(*primals)
    return survival, slope * tangents[0]
