"""Control over which intermediate results XLA stores, and how it divides a kernel."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

#: `keep(compute, like)` returns `compute()`, stored once and not fused into each of its readers.
Keep = Callable[[Callable[[], Any], Any], Any]


def keeper(backend: str, counter: Array) -> Keep:
    """A way to have a result stored once, inside a loop with a non-negative `counter`.

    XLA's CPU compiler copies a cheap-looking producer into every reader, which makes a step several
    times slower, and before JAX 0.12 it ignores `optimization_barrier`. It never fuses across a
    conditional, so we use one that always takes the same branch. On a GPU that would stall the stream.
    """
    if backend != "cpu":
        return lambda compute, like: compute()
    always = lax.clz(counter) > 0  # a form of counter >= 0 that the compiler cannot fold
    return lambda compute, like: lax.cond(always, compute, lambda: jax.tree.map(jnp.zeros_like, like))


def one_core_options(backend: str) -> dict[str, Any] | None:
    """Compiler options for a program that each core runs on episodes of its own.

    XLA's splitting of a kernel across the same cores only adds waiting, and leaving it out changes no
    arithmetic. Only an outermost `jit` takes options.
    """
    return {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if backend == "cpu" else None
