"""The labelled results that a figure draws."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxbandits.plots.style import series_numbers
from jaxbandits.results.metrics import heading
from jaxbandits.results.result import Result

Results = Result | Mapping[str, Result]


class Series(NamedTuple):
    label: str
    result: Result
    number: int  # for `series_style`


def labelled(results: Results) -> Mapping[str, Result]:
    found = {results.settings["policy"]["name"]: results} if isinstance(results, Result) else results
    if not isinstance(found, Mapping) or not found or not all(isinstance(r, Result) for r in found.values()):
        raise TypeError(
            f"results must be a Result, or a Comparison or dictionary of them, got {type(results).__name__}"
        )
    return found


def series_of(results: Results, ax: Axes, order: Iterable[str]) -> list[Series]:
    found = labelled(results)
    return list(map(Series, found, found.values(), series_numbers(ax, found, order)))


def check_regret(result: Result, quantity: str) -> None:
    """Episodes keep a sum even where it is no regret."""
    if quantity == "regret" and np.isnan((regret := result.classic_regret()).value):
        raise ValueError(f"regret is undefined: {regret.reason}")


def words(results: Results, metric: str, **level: float) -> str:
    return heading(metric, next(iter(labelled(results).values())).has_ruin, **level)


def staggered(x: np.ndarray, position: int, count: int, *, log: bool = False) -> list[int]:
    """Four points to mark, elsewhere for each series, to tell apart curves that coincide."""
    x = np.log(np.maximum(x, x[x > 0][0])) if log and x[-1] > 0 else x
    shares = (np.arange(4) + (position + 0.5) / count) / 4
    return np.searchsorted(x, np.interp(shares, (0, 1), (x[0], x[-1]))).tolist()
