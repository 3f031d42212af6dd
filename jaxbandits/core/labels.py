"""Names of arms and states, as dictionaries, series and frames carry them."""

import collections
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Names = tuple[str, ...]


def labels_of(value: Any) -> Names | None:
    """A dictionary's keys, a series' index or a frame's columns. Positions 0, 1, ... are no labels."""
    if not hasattr(value, "keys"):
        return None
    keys = list(value.keys())
    return None if keys == list(range(len(keys))) else tuple(map(str, keys))


def check_names(what: str, names: Iterable[Any] | None, count: int | None) -> Names | None:
    """Different names, as text: `count` of them, or any number."""
    if names is None:
        return None
    found = (names,) if isinstance(names, str) else tuple(map(str, names))
    if count not in (None, len(found)):
        raise ValueError(f"{what} must be {count} names, got {reprlib.repr(found)}")
    for name, times in collections.Counter(found).most_common(1):
        if times > 1:
            raise ValueError(f"{what} must be different names, and {name!r} is there {times} times")
    return found


def in_order(what: str, value: Any, names: Sequence[str] | None) -> Any:
    """The entries of a labelled `value` as a list, in the order of `names`. Any other stays as it is."""
    if not hasattr(value, "keys"):
        return value
    entries: Mapping[str, Any] = {str(key): entry for key, entry in value.items()}
    check_names(f"the labels of {what}", value.keys(), None)
    if names is not None and entries.keys() == set(names):
        return [entries[name] for name in names]
    if names is not None and labels_of(value) is not None:
        raise ValueError(
            f"{what} must have the labels {reprlib.repr(list(names))}, got {reprlib.repr(list(entries))}"
        )
    return list(entries.values())
