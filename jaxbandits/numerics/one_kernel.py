"""A whole loop as one CPU kernel.

XLA's CPU runtime launches each kernel of a round by itself, which costs as much as the work on 64 episodes.
It compiles a loop as one kernel only if that is tiny, and marks it with an attribute. We set that attribute
ourselves, which changes no arithmetic. XLA does not promise to keep it, so only tested versions get it.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxbandits.core.tracing import primitives_in
from jaxbandits.numerics.equations import ELEMENTWISE

_FIRST_UNTESTED = 0, 12
# Anything else, such as a scatter, a reduction or a callback, may need the runtime.
_SELF_CONTAINED = ELEMENTWISE | set(
    """bitcast_convert_type broadcast_in_dim concatenate cond custom_jvp_call dynamic_slice
    dynamic_update_slice gather iota jit pad reshape rev scan slice split squeeze stack transpose unstack
    while""".split()  # noqa: SIM905
)


def as_one_kernel(loop: Callable[[Any], Any], carry: Any) -> Any:
    """`loop(carry)` in one kernel, or None unless all its operations allow that. Do not differentiate it."""
    if jax.__version_info__ >= _FIRST_UNTESTED:
        return None
    traced, like = jax.make_jaxpr(loop, return_shape=True)(carry)
    if not primitives_in(traced) <= _SELF_CONTAINED:
        return None

    @jax.jit
    def one_kernel(constants: list[Any], inputs: list[Any]) -> Any:
        outputs = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, constants))(*inputs)
        # XLA aborts on such a kernel if it has an argument that it does not use, so these are handed back.
        return lax.optimization_barrier((outputs, constants))

    # Under an outer `jit`, XLA would copy known values into the kernel, and so leave their arguments unused.
    results = one_kernel(lax.optimization_barrier(list(traced.consts)), jax.tree.leaves(carry))
    results = lax.optimization_barrier(
        set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")
    )
    return jax.tree.unflatten(jax.tree.structure(like), results[0])
