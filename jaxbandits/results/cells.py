"""From the results of a sweep's cells to its arrays."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.results.intervals import Reach
from jaxbandits.results.metrics import BUILT_IN, CURVES, Levels
from jaxbandits.results.result import Result, table_columns
from jaxbandits.results.simulated import Traits
from jaxbandits.results.snapshot import Snapshot
from jaxbandits.results.sweep import Sweep, padded, stacked

_EPISODES_AT_ONCE = 2**14  # small cells are worked on together, since a NumPy call costs more than they do


class _Kept(NamedTuple):
    """What a sweep keeps of one metric in one cell."""

    estimate: Estimate
    values: np.ndarray
    reach: Any


def gather(
    results: Iterable[tuple[int, Result]], axes: dict[str, list], cells: np.ndarray, settings: dict[str, Any]
) -> Sweep:
    """A sweep from numbered results, in any order. `cells` has each cell's number, in the shape of `axes`."""
    levels, count = Levels(settings["rho"], settings["tail"]), settings["repetitions"]
    kept: dict[str, dict[int, _Kept]] = collections.defaultdict(dict)
    columns: dict[int, list[str]] = {}
    # Results are cut down as they arrive, so that pulls and curves do not pile up.
    for group in _groups(results, max(_EPISODES_AT_ONCE // count, 1)):
        together = Snapshot(*group.values())
        for metric in CURVES:
            for number, each in zip(group, _split(together, metric), strict=True):
                kept[metric][number] = each
        for number, result in group.items():
            columns[number] = table_columns([result], None, levels)
            for metric in (metric for metric in columns[number] if metric not in CURVES):
                alone, level = Snapshot(result), levels.of(metric)
                kept[metric][number] = _Kept(alone.estimate(metric, **level), *alone.sample(metric, **level))

    shown = dict.fromkeys(metric for number in cells.flat for metric in columns[number])
    absent = _Kept(Estimate(np.nan, np.nan, np.nan, "it does not apply"), np.full(count, np.nan), Reach())
    further, episodes, reaches = {}, {}, {}
    for metric in dict.fromkeys([*CURVES, *shown]):
        estimates, values, reach = zip(*(kept[metric].get(n, absent) for n in cells.flat), strict=True)
        further[metric] = stacked(estimates, cells.shape)
        if metric in ("survival", "budget", "regret") or not np.isnan(further[metric].value).all():
            episodes[metric] = padded(values, cells.shape)
        if metric in BUILT_IN:
            reaches[metric] = np.array(reach, float).reshape(*cells.shape, -1)
    arrays = episodes.pop("budget"), ~episodes.pop("survival"), episodes.pop("regret")
    return Sweep(axes, {m: further.pop(m) for m in shown}, *arrays, settings, further, episodes, reaches)


def _groups(results: Iterable[tuple[int, Result]], size: int) -> Iterator[dict[int, Result]]:
    """Up to `size` results with the same traits."""
    waiting: dict[Any, dict[int, Result]] = collections.defaultdict(dict)
    for number, result in results:
        kind = Traits.of(result), result.final_budget.dtype
        waiting[kind][number] = result
        if len(waiting[kind]) == size:
            yield waiting.pop(kind)
    yield from waiting.values()


def _split(together: Snapshot, metric: str) -> Iterator[_Kept]:
    """Each run's share of a snapshot."""
    (*numbers, reason), (values, reach) = together.estimate(metric), together.sample(metric)
    rows = np.empty((7, len(together.runs)))
    for i, part in enumerate((*numbers, *reach)):
        rows[i] = part
    if metric not in ("survival", "budget", "regret"):
        values = values.astype(np.float32)
    for row, own in zip(rows.T.tolist(), values.reshape(together.count, -1).T, strict=True):
        yield _Kept(Estimate(row[0], row[1], row[2], reason), own, row[3:])
