"""Tables of final values, for results, comparisons and sweeps alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxbandits.core.estimate import Estimate
from jaxbandits.results.metrics import BY_ARM, Levels, directions, heading
from jaxbandits.storage.tables import Table

_MOST_ENTRIES = 12  # of an array-valued outcome, for a column each in print


def summary_table(
    rows: Sequence[tuple[dict[str, Any], dict[str, Estimate]]],
    levels: Levels,
    *,
    has_ruin: bool,
    chosen: bool,
    best: bool | Mapping[str, str] = False,
    arm_names: Sequence[str] | None = None,
    keys: Mapping[str, str] | None = None,
    optimal: bool = False,
) -> Table:
    """A table from each row's labels and estimates. An array takes a column for each entry.

    Args:
        rows: the labels, then the estimates by metric.
        levels: those of the metrics that take one.
        has_ruin: whether the environment has a budget.
        chosen: whether the user named the columns. If not, those that say nothing are left out of print.
        best: which columns' best values to mark, among rows that differ only in `policy`.
        arm_names: for the entries of metrics that go by arm.
        keys: a column's key, where it is not the metric's name.
        optimal: whether the yardstick is the optimum, which a note then says.
    """
    labels, estimates = rows[0] if rows else ({}, {})
    keys = {metric: (keys or {}).get(metric, metric) for metric in estimates}
    # Without ruin, Eq. 2 and Eq. 3 only rescale the regret and the total reward.
    ratios = ["normalized_regret", "relative_regret"]
    hidden = [] if chosen or has_ruin else ratios
    columns: dict[str, tuple[str, tuple[int, ...]]] = {}
    headings: dict[str, str] = {}
    notes = []
    if optimal and estimates.keys() & ratios:
        notes.append("The yardstick is the exact optimum (BudgetOptimal), not the best arm.")
    for metric, estimate in estimates.items():
        shape, words = np.shape(estimate.value), heading(metric, has_ruin, **levels._asdict())
        suffixes = entry_names(shape, arm_names if metric in BY_ARM else None)
        columns |= {keys[metric] + suffix: (metric, index) for index, suffix in suffixes.items()}
        headings |= {keys[metric] + suffix: words + suffix for suffix in suffixes.values()}
        if len(suffixes) > _MOST_ENTRIES and not chosen:
            hidden += [keys[metric] + suffix for suffix in suffixes.values()]
            notes.append(f"{metric} has {len(suffixes)} entries; name it in columns to show them.")
    cells = [
        own
        | {
            key: found[metric].at(index) if index else found[metric]
            for key, (metric, index) in columns.items()
        }
        for own, found in rows
    ]
    marks = {keys.get(metric, metric): way for metric, way in directions(best, estimates).items()}
    within = [name for name in labels if name != "policy"] if "policy" in labels else []
    return Table(cells, headings, notes, hidden).mark_best(marks, within=within)


def entry_names(shape: tuple[int, ...], names: Sequence[str] | None = None) -> dict[tuple[int, ...], str]:
    """What follows a metric's name, for each entry of an array: `[0]`, `[north]`, or nothing for a number."""
    return {
        index: f"[{names[index[0]] if names else ', '.join(map(str, index))}]" if index else ""
        for index in np.ndindex(shape)
    }
