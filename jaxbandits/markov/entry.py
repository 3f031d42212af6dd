"""How every Markov solver is entered: in float64, without names, and with users' code as it now stands."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxbandits.core.precision import float64, has_float64
from jaxbandits.core.tracing import fingerprint, holds_users_code, is_staging, is_traced
from jaxbandits.markov.arm import Arm
from jaxbandits.markov.model import in_dtype
from jaxbandits.risk import RiskMeasure
from jaxbandits.runtime.backend import Backend, current_backend

Function = TypeVar("Function", bound=Callable[..., Any])


def solver(*static: str) -> Callable[[Function], Function]:
    """`jax.jit` for a solver, whose arguments of these names are static.

    Outside a transformation it computes in float64. Where JAX has no such type, results are NumPy arrays,
    which keep it. Inside one it computes in the precision that JAX is set to.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.cache
        def compiled(backend: Backend, outermost: bool) -> Callable[..., Any]:
            def run(arguments: dict[str, Any], fixed: tuple, digests: tuple[str, ...]) -> Any:
                return function(**in_dtype(arguments, jnp.result_type(float)), **dict(fixed))

            run.__name__ = function.__name__
            # A CPU's options are for workers that keep to one core each.
            options = backend.compiler_options if outermost and backend.is_wide else None
            return jax.jit(run, static_argnums=(1, 2), compiler_options=options)

        @functools.wraps(function)
        def call(*positional: Any, **named: Any) -> Any:
            bound = signature.bind(*positional, **named)
            bound.apply_defaults()
            arguments = dict(bound.arguments)
            fixed = tuple((name, arguments.pop(name)) for name in static)
            outermost = not is_traced(arguments) and not is_staging()
            with float64(outermost or has_float64()):
                arguments = jax.tree.map(_prepared, arguments, is_leaf=lambda node: isinstance(node, Arm))
                arguments = jax.tree.map(_unseen, arguments)
                results = compiled(current_backend(), outermost)(arguments, fixed, users_code(arguments))
            return (
                results if has_float64() or is_traced(results) or not outermost else jax.device_get(results)
            )

        return cast(Function, call)

    return decorate


def _prepared(node: Any) -> Any:
    return node.prepare() if isinstance(node, Arm) else node


def _unseen(leaf: Any) -> Any:
    """JAX remembers what it made of a NumPy array, even if that was float32. A view is new to it."""
    return leaf.view() if isinstance(leaf, np.ndarray) else leaf


def users_code(arguments: Any) -> tuple[str, ...]:
    """What each of the user's own risk measures computes now, on as many outcomes as it will be given."""
    nodes = jax.tree.leaves(arguments, is_leaf=lambda node: isinstance(node, Arm | RiskMeasure))
    risks = [node for node in nodes if isinstance(node, RiskMeasure) and holds_users_code(node)]
    if not risks:
        return ()
    widths = {len(group[2]) for node in nodes if isinstance(node, Arm) for group in node.groups()}
    return tuple(
        fingerprint(lambda risk, outcomes: risk.measure(outcomes, outcomes), risk, np.ones(width))
        for risk in risks
        for width in sorted(widths or {2})
    )
