"""The fields of policies, environments and risk measures."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import equinox as eqx
from jax import Array

from jaxbandits.core.precision import precise
from jaxbandits.core.ranges import Range, check_count

_MOST_WRAPPERS = 16


def parameter(default: Any = dataclasses.MISSING, *, kw_only: bool = False, **limits: Any) -> Any:
    """Declare a number of your own policy, environment or risk measure: checked, swept and tuned.

    It is stored as an array, so a new value compiles nothing. For a length or a count that shapes arrays,
    use `size`.

    Args:
        default: its value where none is given. With None, the field is optional.
        kw_only: whether it must be given by name.
        **limits: `low` and `high`, the bounds; `open_low` and `open_high`, to leave a bound itself out;
            `whole`, for integers; `ndim`, the numbers of axes allowed, by default `(0,)`.

    Returns:
        A dataclass field, as in `alpha: jax.Array = jb.parameter(2.0, low=0)`.
    """
    allowed = Range(**limits)

    def convert(value: Any) -> Array | None:
        return None if value is None and default is None else precise(allowed, field.name, value)

    field = eqx.field(default=default, converter=convert, metadata={"range": allowed})
    field.kw_only = kw_only or field.kw_only  # left unset, it follows its class
    return field


def size(default: Any = dataclasses.MISSING, *, low: int = 1) -> Any:
    """Declare a whole number that shapes arrays, such as a window's length.

    It stays a Python integer, so it can be swept but not tuned, and each value is compiled anew.

    Args:
        default: its value where none is given.
        low: the least value allowed.

    Returns:
        A dataclass field, as in `window: int = jb.size(100)`.
    """
    field = eqx.field(default=default, static=True, converter=lambda x: check_count(field.name, x, low=low))
    return field


def derived(*, static: bool = False) -> Any:
    """Declare what follows from a module's other fields.

    It is None in what users hold, and filled in afresh for each run, so that it cannot go stale.
    """
    # The converter stores the default on the instance, whatever constructor the class has.
    options: Any = {"default": None, "converter": lambda value: value, "metadata": {"derived": True}}
    return eqx.field(init=False, repr=False, static=static, **options)


def check_depth(wrapper: Any, field: str) -> None:
    """Refuse wrappers nested so deep that Python's recursion would fail on them."""
    inner = wrapper
    for _ in range(_MOST_WRAPPERS + 1):
        inner = getattr(inner, field, None)
    if inner is not None:
        raise ValueError(f"{type(wrapper).__name__} makes wrappers nested more than {_MOST_WRAPPERS} deep")


class Parameterized(eqx.Module):
    """A module whose `parameter` fields are checked and stored as arrays."""

    _keeps_float64: ClassVar[bool] = False  # for solvers, which work in it whatever JAX's default

    def __check_init__(self) -> None:
        for name, allowed in () if self._keeps_float64 else self.ranges():
            object.__setattr__(self, name, allowed.coerce(name, getattr(self, name)))
        self.validate()

    def ranges(self) -> Iterator[tuple[str, Range]]:
        """The name and range of each `parameter` field that is set."""
        for field in dataclasses.fields(self):
            if "range" in field.metadata and not (
                field.default is None and getattr(self, field.name) is None
            ):
                yield field.name, field.metadata["range"]

    def validate(self) -> None:
        """Raise ValueError for a bad field. Tree operations skip the constructor, so callers repeat this."""
        for name, allowed in self.ranges():
            allowed.check(name, getattr(self, name))
        for field in dataclasses.fields(self):
            if isinstance(part := getattr(self, field.name), Parameterized):
                part.validate()

    def having(self, **fields: Any) -> Self:
        """A copy with these fields set as they are, unchecked: how `prepare` fills in what it derives."""
        module = copy.copy(self)
        for name, value in fields.items():
            object.__setattr__(module, name, value)
        return module
