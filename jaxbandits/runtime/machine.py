"""What the machine offers: cores, devices and memory."""

import collections
import contextlib
import functools
import importlib.metadata
import os
import platform
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import jax
import numpy as np

from jaxbandits.runtime.memory import least_free

_NEVER_REFUSED = 2**24  # bytes; asking what is free would take longer than such a job


class TooLargeError(MemoryError, ValueError):
    """A job that cannot fit in the memory available."""


def usable_cores() -> int:
    """The cores that this process may use; a cluster job gets fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_devices() -> list[Any]:
    """This host's devices, or the one that `jax.default_device` names."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def describe_devices() -> str:
    """Such as `gpu (4 x NVIDIA H100)`."""
    devices = usable_devices()
    if devices[0].platform == "cpu":
        return f"cpu (cores: {usable_cores()}, devices: {len(devices)})"
    kinds = collections.Counter(device.device_kind for device in devices)
    return f"{devices[0].platform} ({', '.join(f'{count} x {kind}' for kind, count in kinds.items())})"


@contextlib.contextmanager
def settings(**values: Any) -> Iterator[None]:
    """JAX's settings for the whole process, put back afterwards. Only the command may do this."""
    before = {name: getattr(jax.config, name) for name in values}
    try:
        for name, value in values.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def require_backend(backend: str | None) -> None:
    """Start JAX, and refuse any backend but `backend`. Left alone, it would do without a missing GPU."""
    try:
        found = jax.default_backend()
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"JAX cannot start; check JAX_PLATFORMS and the GPU driver. {error}") from error
    if backend not in (None, found):
        raise ValueError(
            f"no {backend} is available: JAX finds only {describe_devices()}. "
            "An NVIDIA GPU needs its driver, and pip install '.[cuda]' in a checkout of jaxbandits"
        )


@functools.cache
def versions() -> dict[str, str]:
    packages = "jaxbandits", "jax", "jaxlib", "equinox", "numpy", "scipy"
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in packages
    }


def check_memory(needed_bytes: float, job: str, *, host_only: bool = False) -> None:
    """Refuse `job` before it allocates more than is free. With `host_only`, it puts nothing on a card."""
    if needed_bytes < _NEVER_REFUSED:
        return
    free, where = least_free([] if host_only else usable_devices())
    if needed_bytes > free:
        needed = Decimal(int(needed_bytes)) / 10**9  # it may be beyond any float
        raise TooLargeError(
            f"{job} needs about {needed:.3g} GB of memory, and {free / 1e9:.3g} GB is free {where}"
        )


def check_table(entries: int, dtype: Any, working_entries: int, job: str) -> None:
    """Refuse a policy's table that cannot fit on the host and the device, beside its solver's float64s."""
    check_memory(2 * entries * np.dtype(dtype).itemsize + 8 * working_entries, job, host_only=not entries)
    if max(entries, working_entries) >= 2**31:  # positions are int32, in the engine and in BLAS
        raise TooLargeError(f"{job} needs tables of more than 2^31 entries")
