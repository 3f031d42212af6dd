"""Reading back whatever the library saves."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.result import Result
from jaxbandits.files import load_archive

_READERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "result": Result.from_tree,
    "comparison": Comparison.from_tree,
}


def load(path: str | PathLike) -> Any:
    """The object whose `save` method wrote `path`."""
    kind, tree = load_archive(path)
    if kind not in _READERS:
        raise ValueError(f"{path} holds a {kind}, which this version of jaxbandits does not load")
    return _READERS[kind](tree)
