"""Records of how a result was made, as JSON values."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np

_MOST_NUMBERS = 10_000


@functools.cache
def versions() -> dict[str, str]:
    packages = "jaxbandits", "jax", "jaxlib", "equinox", "numpy", "scipy"
    return {"python": platform.python_version()} | {
        name: importlib.metadata.version(name) for name in packages
    }


def describe(value: Any) -> Any:
    """A module's name and fields. A large array is given by its shape and digest."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"name": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if eqx.is_array(value) and value.dtype.kind in "biuf":
        array = np.asarray(value)
        if array.size > _MOST_NUMBERS:
            return {"shape": list(array.shape), "sha256": hashlib.sha256(array.tobytes()).hexdigest()}
        # Through text, so that float32's 0.55 reads 0.55.
        return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)


def label_of(module: Any) -> str:
    """A short name with the module's numbers, such as `MeanAVaR(lam=0, alpha=0.9)`."""
    numbers = {
        key: value for key, value in describe(module)["fields"].items() if isinstance(value, int | float)
    }
    return f"{type(module).__name__}({', '.join(f'{key}={value:g}' for key, value in numbers.items())})"
