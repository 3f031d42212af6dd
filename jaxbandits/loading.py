"""Reading back whatever the library saves."""

from os import PathLike
from typing import Any

from jaxbandits.results.comparison import Comparison
from jaxbandits.results.result import Result
from jaxbandits.results.sweep import Sweep
from jaxbandits.runs.markov_problem import ProblemResults
from jaxbandits.runs.switching import SwitchingResults
from jaxbandits.storage.files import Saved, load_archive
from jaxbandits.tuning.tuned import Tuned

KINDS: dict[str, type[Saved]] = {
    cls.kind: cls for cls in (Result, Comparison, Sweep, ProblemResults, SwitchingResults, Tuned)
}


def load(path: str | PathLike) -> Any:
    """Read back what a `save` method or a study wrote. No code is run or imported.

    Args:
        path: an .npz file.

    Returns:
        A `Result`, `Comparison`, `Sweep`, `Tuned`, `ProblemResults` or `SwitchingResults`.
    """
    kind, tree = load_archive(path)
    if kind == "shard":
        raise ValueError(f"{path} holds one shard of a run; join them all with `jaxbandits merge`")
    if kind not in KINDS:
        raise ValueError(f"{path} holds a {kind}, which this version of jaxbandits does not load")
    try:
        return KINDS[kind].from_tree(tree)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} does not hold a whole {kind}: {error!r}") from error
