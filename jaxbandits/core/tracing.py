"""What can be known about values and code while JAX traces them."""

import hashlib
import itertools
import re
from collections.abc import Callable, Container
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal


def is_traced(*trees: Any) -> bool:
    """Whether any leaf is being traced by a JAX transformation, so that its value is unknown."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def array_module(*trees: Any) -> Any:
    """NumPy, which has float64 and compiles nothing, unless a value is traced."""
    return jnp if is_traced(*trees) else np


def is_staging() -> bool:
    """Whether operations are being recorded, as under `jit`, so that even those on constants are traced."""
    return is_traced(jax.lax.iota(np.int32, 1))


def holds_users_code(tree: Any) -> bool:
    """Whether a tree holds a module or a function from outside this package. Those may be edited."""
    if isinstance(tree, eqx.Module):
        return not _is_ours(type(tree)) or holds_users_code(list(vars(tree).values()))
    nodes = jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, eqx.Module))
    return any(holds_users_code(node) if isinstance(node, eqx.Module) else callable(node) for node in nodes)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("jaxbandits.")


def fingerprint(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of what `function` computes, traced afresh, for arguments of these shapes and types.

    JAX finds a compiled program by the identity of classes and functions, so it overlooks an edited method
    or a changed global. As a static argument, this digest makes it see them.
    """
    traced = jax.make_jaxpr(lambda *given: function(*given))(*arguments)  # a new function is never cached
    constants: list[Any] = []
    digest = hashlib.sha256(re.sub("0x[0-9a-f]+", "", repr(_outline(traced, constants))).encode())
    for constant in constants:
        if is_traced(constant):
            digest.update(str(id(constant)).encode())
        elif eqx.is_array(constant) and jnp.issubdtype(constant.dtype, jax.dtypes.prng_key):
            digest.update(np.asarray(jax.random.key_data(constant)).tobytes())
        else:
            digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()


def inner_jaxprs(equation: JaxprEqn) -> list[Any]:
    """Those that a call, a loop or a branch holds."""
    held = [
        each
        for value in equation.params.values()
        for each in (value if isinstance(value, tuple) else [value])
    ]
    return [each for each in held if isinstance(each, Jaxpr | ClosedJaxpr)]


def primitives_in(traced: Any) -> set[str]:
    """The names of those in a jaxpr, and in all that it calls."""
    names = {equation.primitive.name for equation in traced.eqns}
    return names.union(
        *(primitives_in(inner) for equation in traced.eqns for inner in inner_jaxprs(equation))
    )


def _outline(node: Any, constants: list[Any]) -> Any:
    """A jaxpr as plain lists, far quicker to print than itself. Its arrays go to `constants`."""
    if isinstance(node, tuple):
        return [_outline(each, constants) for each in node]
    if not isinstance(node, Jaxpr | ClosedJaxpr):
        return node
    if isinstance(node, ClosedJaxpr):
        constants += node.consts
        node = node.jaxpr
    numbers: dict[Any, int] = {}

    def named(variables: Any) -> list[Any]:
        constants.extend(each.val for each in variables if isinstance(each, Literal))
        return [
            each.aval if isinstance(each, Literal) else numbers.setdefault(each, len(numbers))
            for each in variables
        ]

    inputs = [*node.constvars, *node.invars]
    lines = [named(inputs), [each.aval for each in inputs]]
    for each in node.eqns:
        parameters = {name: _outline(value, constants) for name, value in each.params.items()}
        lines.append([each.primitive, parameters, named(each.invars), named(each.outvars)])
    return [*lines, named(node.outvars)]


def depends_on(function: Callable[[Any], Any], argument: Any) -> bool:
    """Whether any operation leads from the argument to the result."""
    traced = jax.make_jaxpr(function)(argument).jaxpr
    return any(_reached(traced, [True] * len(traced.invars), set()))


def operations_reached(function: Callable[[Any], Any], argument: Any, whole: Container[str]) -> set[str]:
    """The names of the primitives that the argument leads to, outside jitted functions named in `whole`."""
    traced, names = jax.make_jaxpr(function)(argument).jaxpr, set()  # type: ignore[var-annotated]
    _reached(traced, [True] * len(traced.invars), names, whole)
    return names


def _reached(traced: Jaxpr, inputs: list[bool], names: set[str], whole: Container[str] = ()) -> list[bool]:
    """For each output, whether a marked input leads to it. A loop or a branch passes on all that it takes."""
    marked = {variable for variable, mark in zip(traced.invars, inputs, strict=True) if mark}

    def marks(variables: Any) -> list[bool]:
        return [not isinstance(each, Literal) and each in marked for each in variables]

    for equation in traced.eqns:
        taken = marks(equation.invars)
        if equation.primitive.name == "jit" and equation.params["name"] not in whole:
            given = _reached(equation.params["jaxpr"].jaxpr, taken, names, whole)
        else:
            given = [any(taken)] * len(equation.outvars)
            names.update([equation.primitive.name] * any(taken))
        marked.update(itertools.compress(equation.outvars, given))
    return marks(traced.outvars)
