"""float64 whatever JAX's default: for the length of a call in one thread, and for numbers that are kept."""

import contextlib
from typing import Any

import jax
import jax.experimental
import numpy as np

from jaxbandits.core.ranges import Range
from jaxbandits.core.tracing import is_staging, is_traced


def float64(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """A context in which JAX has 64-bit types. `Workers` pass it on to their threads."""
    home = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
    return home.enable_x64(enabled)  # type: ignore[attr-defined]


def has_float64() -> bool:
    """Whether JAX has 64-bit types in this thread."""
    return bool(jax.dtypes.canonicalize_dtype(np.float64) == np.float64)


def as_float64(array: Any) -> Any:
    """A JAX array if JAX has float64, or else a NumPy one. A traced array has JAX's precision."""
    if is_traced(array):
        return array.astype(float)
    array = np.asarray(array, np.float64)
    # Under `jit`, `device_put` would be traced, and the numbers no longer known.
    return jax.device_put(array) if has_float64() and not is_staging() else array


def precise(allowed: Range, name: str, value: Any) -> Any:
    """`allowed.coerce`, but with nothing rounded to float32."""
    if allowed.whole:
        return allowed.coerce(name, value)
    return as_float64(allowed.check(name, value).astype(float))
