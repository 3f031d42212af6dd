"""Reading back whatever the library saves."""

from os import PathLike
from typing import Any

from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.markov_problem import ProblemResults
from jaxbandits.analysis.result import Result
from jaxbandits.analysis.switching import SwitchingResults
from jaxbandits.files import Saved, load_archive

_CLASSES: tuple[type[Saved], ...] = Result, Comparison, SwitchingResults, ProblemResults
_READERS = {cls.kind: cls.from_tree for cls in _CLASSES}


def load(path: str | PathLike) -> Any:
    """The object whose `save` method wrote `path`."""
    kind, tree = load_archive(path)
    if kind not in _READERS:
        raise ValueError(f"{path} holds a {kind}, which this version of jaxbandits does not load")
    return _READERS[kind](tree)
