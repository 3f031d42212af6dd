"""The one way to describe a module, rebuild it from a description, and replace a part of it.

A module is its class and its `given` fields. Records, saved files, sweeps and study files all start there.
"""

import dataclasses
import hashlib
import inspect
import reprlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from jaxbandits.core.fields import Parameterized

Path = tuple[str, ...]
_MOST_NUMBERS = 10_000


def given(module: Any) -> dict[str, Any]:
    """A module's fields, less those that are derived from the others."""
    return {
        f.name: getattr(module, f.name) for f in dataclasses.fields(module) if "derived" not in f.metadata
    }


def arguments(cls: type) -> dict[str, inspect.Parameter]:
    """What a class's constructor takes by name."""
    _, *taken = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
    return {each.name: each for each in taken if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def describe(value: Any, *, whole: bool = False) -> Any:
    """`value` as JSON values, a module as its `name` and `fields`.

    A large array is given by its shape and digest. With `whole`, arrays stay arrays, for an archive.
    """
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {"name": type(value).__name__, "fields": describe(given(value), whole=whole)}
    if isinstance(value, Mapping):
        return {str(key): describe(item, whole=whole) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, whole=whole) for item in value]
    if isinstance(value, np.generic) and not isinstance(value, str):
        value = np.asarray(value)
    if eqx.is_array(value) and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended):
        return np.asarray(value) if whole else _as_json(np.asarray(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)


def _as_json(array: np.ndarray) -> Any:
    if array.size > _MOST_NUMBERS:
        return {"shape": list(array.shape), "sha256": hashlib.sha256(array.tobytes()).hexdigest()}
    # Through text, so that float32's 0.55 reads 0.55.
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def label_of(module: Any) -> str:
    """A short name with the module's numbers, such as `MeanAVaR(lam=0, alpha=0.9)`."""
    numbers = {key: x for key, x in describe(given(module)).items() if isinstance(x, int | float)}
    return f"{type(module).__name__}({', '.join(f'{key}={value:g}' for key, value in numbers.items())})"


def construct(cls: type, fields: Mapping[str, Any]) -> Any:
    """`cls(**fields)`, with an error that names any key that is unknown or missing."""
    taken = arguments(cls)
    for key in (key for key in fields if key not in taken):
        takes = ", ".join(taken) or "no keys"
        raise ValueError(f"unknown key {key} = {reprlib.repr(fields[key])}; {cls.__name__} takes {takes}")
    for key, argument in taken.items():
        if key not in fields and argument.default is argument.empty:
            raise ValueError(f"{cls.__name__} needs the key {key}")
    return cls(**fields)


def rebuild(description: Any, find: Callable[[str], type]) -> Any:
    """What `describe(..., whole=True)` was given. `find` gives the class of a name."""
    if isinstance(description, list):
        return [rebuild(item, find) for item in description]
    if not _is_module(description):
        return description
    cls = find(description["name"])
    fields = _given_in(description, cls)
    return construct(cls, {key: rebuild(item, find) for key, item in fields.items()})


def restore(module: Any, description: Any) -> Any:
    """`module`, with each field that differs from the description of one of its class set as described."""
    name = type(module).__name__
    if not _is_module(description) or description["name"] != name:
        wanted = description["name"] if _is_module(description) else reprlib.repr(description)
        raise ValueError(f"the description is of {wanted}, not of {name}")
    changes, ours = {}, given(module)
    for key, wanted in _given_in(description, type(module)).items():
        if key not in ours:
            raise ValueError(f"{name} has no field {key}")
        if describe(ours[key]) == describe(wanted):
            continue
        if isinstance(ours[key], Parameterized):
            changes[key] = restore(ours[key], wanted)
        elif isinstance(wanted, dict) or callable(ours[key]):
            raise ValueError(f"{name}'s {key} is not the one described, and cannot be rebuilt; pass it in")
        else:
            changes[key] = _like(ours[key], wanted)
    return _with_fields(module, changes)


def _like(ours: Any, wanted: Any) -> Any:
    """JSON has turned arrays and tuples into lists."""
    if eqx.is_array(ours) and wanted is not None:
        return jax.numpy.asarray(wanted, ours.dtype)
    if isinstance(ours, tuple | list) and isinstance(wanted, list):
        items = list(map(_like, ours, wanted)) if len(ours) == len(wanted) else wanted
        return getattr(ours, "_make", type(ours))(items)
    return wanted


def _is_module(description: Any) -> bool:
    return isinstance(description, dict) and description.keys() == {"name", "fields"}


def _given_in(description: dict[str, Any], cls: type) -> dict[str, Any]:
    """Files of format 1 may list derived fields too."""
    derived = {field.name for field in dataclasses.fields(cls) if "derived" in field.metadata}
    return {key: item for key, item in description["fields"].items() if key not in derived}


def paths(module: Any) -> Iterator[Path]:
    """The path of each field that `replace` can change, those of the modules inside included."""
    if isinstance(module, Parameterized):
        kept = _kept_arguments(module)
        for name, value in given(module).items():
            if name in kept:
                yield (name,)
            yield from ((name, *rest) for rest in paths(value))


def replace(module: Any, changes: Mapping[Path, Any]) -> Any:
    """`module` with new values at these paths, all at once, so that they are checked together."""
    if () in changes or not changes:
        return changes.get((), module)
    fields = {
        name: replace(getattr(module, name), {p[1:]: value for p, value in changes.items() if p[0] == name})
        for name, *_ in changes
    }
    return _with_fields(module, fields)


def _kept_arguments(module: Any) -> dict[str, Any]:
    """The arguments that build `module` again: none, if its constructor computed fields from one now lost."""
    taken, ours = arguments(type(module)), given(module)
    lost = [argument for name, argument in taken.items() if name not in ours]
    if lost and (ours.keys() - taken.keys() or any(each.default is each.empty for each in lost)):
        return {}
    return {name: ours[name] for name in taken if name in ours}


def _with_fields(module: Any, fields: dict[str, Any]) -> Any:
    """Through the constructor as far as it goes, since a user's may compute some fields from others."""
    kept = _kept_arguments(module)
    if fields.keys() & kept.keys():
        module = construct(type(module), {name: fields.get(name, value) for name, value in kept.items()})
    if others := {name: value for name, value in fields.items() if name not in kept}:
        module = module.having(**others)
        module.validate()
    return module
