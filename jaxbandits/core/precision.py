"""float64 for the length of a call, in the calling thread alone."""

import contextlib

import jax
import jax.experimental


def float64(enabled: bool = True) -> contextlib.AbstractContextManager[None]:
    """A context in which JAX has 64-bit types. `Workers` pass it on to their threads."""
    home = jax if hasattr(jax, "enable_x64") else jax.experimental  # it moved in JAX 0.8
    return home.enable_x64(enabled)  # type: ignore[attr-defined]
