"""Reading back whatever the library saves."""

from os import PathLike
from typing import Any

from jaxbandits.storage.files import Saved, load_archive


def load(path: str | PathLike) -> Any:
    """The object whose `save` method wrote `path`."""
    kind, tree = load_archive(path)
    readers = {cls.kind: cls.from_tree for cls in Saved.__subclasses__()}
    if kind not in readers:
        raise ValueError(f"{path} holds a {kind}, which this version of jaxbandits does not load")
    return readers[kind](tree)
