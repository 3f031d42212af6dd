"""Derivatives by central differences, for a measure whose code gives JAX the wrong ones.

A root found by bisection is the usual case: JAX differentiates the ends of the first bracket, not the root.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbandits.core.precision import float64

Measure = Callable[[Any, Array, Array], Array]  # of a risk measure's fields, costs and probabilities

_TRIALS, _OUTCOMES = 16, 5
_CHECK_STEP, _TOLERANCE = 1e-5, 1e-4


def _relative_step(like: Array) -> float:
    return float(jnp.finfo(like.dtype).eps) ** (1 / 3)


def _differences(function: Callable[[Array], Array], at: Array, step: Array) -> tuple[Array, Array]:
    """For each entry of `at`, the mean of the slopes on its two sides, and half their difference."""
    shifts = step * jnp.eye(at.size, dtype=at.dtype)
    values = jax.vmap(lambda shift: function(at + shift.reshape(at.shape)))(
        jnp.concatenate([shifts, -shifts, 0 * shifts[:1]])
    )
    ahead, behind = (values[:-1] - values[-1]).reshape(2, *at.shape) / (2 * step)
    return ahead - behind, ahead + behind


def _slopes_in_costs(measure: Measure, risk: Any, costs: Array, probabilities: Array) -> Array:
    # A coherent measure's slopes are the same for costs that are shifted and scaled.
    centred = jnp.where(probabilities > 0, costs - (probabilities * costs).sum(), 0)
    spread, step = jnp.abs(centred).max(), jnp.asarray(_relative_step(costs), costs.dtype)
    # At a tie, differences would mix the slopes of two sides into weights that do not sum to 1.
    scaled = centred / jnp.where(spread > 0, spread, 1)
    order = jnp.argsort(scaled)
    gaps = jnp.maximum(jnp.diff(scaled[order]), 3 * step)
    untied = jnp.zeros_like(costs).at[order[1:]].set(gaps.cumsum())
    slopes, _ = _differences(lambda z: measure(risk, z, probabilities), untied, step)
    return slopes / slopes.sum()


def _slopes_in_probabilities(measure: Measure, risk: Any, costs: Array, probabilities: Array) -> Array:
    step, centred = _relative_step(costs), costs - (probabilities * costs).sum()

    def towards(outcome: Array, own: Array) -> Array:
        back = jnp.minimum(step, own / 2)  # no probability may fall below 0
        ahead, behind = (
            measure(risk, centred, probabilities + t * (outcome - probabilities)) for t in (step, -back)
        )
        return (ahead - behind) / (step + back)

    return jax.vmap(towards)(jnp.eye(len(costs), dtype=costs.dtype), probabilities)


def _gradient(measure: Measure, risk: Any, costs: Array, probabilities: Array) -> list[Array | None]:
    """One for each leaf of (risk, costs, probabilities); None for whole numbers."""
    leaves, structure = jax.tree.flatten(risk)
    centred = costs - (probabilities * costs).sum()

    def in_leaf(number: int, leaf: Array) -> Array:
        def changed(value: Array) -> Array:
            fields = [*leaves[:number], value, *leaves[number + 1 :]]
            return measure(jax.tree.unflatten(structure, fields), centred, probabilities)

        return _differences(changed, leaf, _relative_step(leaf) * jnp.maximum(jnp.abs(leaf).max(), 0.1))[0]

    return [
        *(in_leaf(i, jnp.asarray(leaf)) if _is_real(leaf) else None for i, leaf in enumerate(leaves)),
        _slopes_in_costs(measure, risk, costs, probabilities),
        _slopes_in_probabilities(measure, risk, costs, probabilities),
    ]


def _is_real(leaf: Any) -> bool:
    return bool(jnp.issubdtype(jnp.result_type(leaf), jnp.floating))


def by_differences(measure: Measure) -> Measure:
    """`measure`, with first derivatives that come from its values alone."""
    wrapped = jax.custom_jvp(lambda *arguments: measure(*arguments))

    @wrapped.defjvp
    def _(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
        value = measure(*primals)
        pairs = zip(_gradient(measure, *primals), jax.tree.leaves(tangents), strict=True)
        changes = [(jnp.nan_to_num(slope) * change).sum() for slope, change in pairs if slope is not None]
        return value, jnp.stack(changes).sum().astype(value.dtype)

    return wrapped


def gradient_fault(measure: Measure, risk: Any) -> str | None:
    """How JAX's derivatives of `measure` differ from those of its values, or None. Call it in float64."""
    rng = np.random.default_rng(0)
    costs, probabilities = rng.normal(size=(_TRIALS, _OUTCOMES)), rng.dirichlet([1] * _OUTCOMES, _TRIALS)

    def mismatches(costs: Array, probabilities: Array) -> Array:
        leaves, structure = jax.tree.flatten((risk, costs, probabilities))
        found = []
        for number, leaf in enumerate(leaves):

            def changed(value: Array, number: int = number) -> Array:
                return measure(
                    *jax.tree.unflatten(structure, [*leaves[:number], value, *leaves[number + 1 :]])
                )

            if not _is_real(leaf):
                found.append(jnp.zeros(()))
                continue
            leaf = jnp.asarray(leaf, float)
            slopes, bends = _differences(changed, leaf, jnp.asarray(_CHECK_STEP))
            error = jax.grad(changed)(leaf) - slopes
            if number == len(leaves) - 1:
                error -= error.mean()  # only changes that keep the sum of the probabilities have a meaning
            # At a kink, such as the end of a parameter's range, either side's slope is right.
            found.append((jnp.abs(error) - jnp.abs(bends)).max())
        return jnp.stack(found)

    try:
        errors = np.asarray(jax.jit(jax.vmap(mismatches))(costs, probabilities))
    except ValueError as error:  # as for a loop of unknown length
        return f"JAX cannot differentiate it ({str(error).split('. ')[0]})"
    names = [jax.tree_util.keystr(path).lstrip(".") for path, _ in jax.tree.leaves_with_path(risk)]
    columns = dict(zip([*names, "the costs", "the probabilities"], errors.T, strict=True))
    for name, column in ({"the costs": columns["the costs"]} | columns).items():
        if (column > _TOLERANCE).sum() > 1:  # one trial may fall on a kink
            return f"its derivative in {name} is off by {np.nanmax(column):.2g} from that of its values"
    return None


def has_true_gradient(measure: Measure, risk: Any) -> bool:
    """Whether JAX differentiates `measure` rightly. `risk` may be traced, so its values are not read."""
    leaves, structure = jax.tree.flatten(risk)
    return _probe(measure, structure, tuple((jnp.shape(leaf), _is_real(leaf)) for leaf in leaves))


@functools.lru_cache(maxsize=64)
def _probe(measure: Measure, structure: Any, leaves: tuple) -> bool:
    def run() -> bool:
        with float64():
            # Levels, shares and weights can nearly all be 0.7.
            fields = [jnp.full(shape, 0.7 if real else 2) for shape, real in leaves]
            return gradient_fault(measure, jax.tree.unflatten(structure, fields)) is None

    with ThreadPoolExecutor(1) as thread:  # another thread is outside the caller's transformations
        return thread.submit(run).result()
