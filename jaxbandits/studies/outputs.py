"""The files that a run writes into its folder, and those that it may replace there."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxbandits.runtime.checkpoints import RECORD, read_record, read_written, write_record
from jaxbandits.storage.files import atomic_write, remove_drafts
from jaxbandits.storage.tables import Table
from jaxbandits.studies.base import Outputs, Study

RESULTS, CHECKPOINT = "results.npz", "checkpoint"
# What each kind wrote in version 0.1, whose records list no files. It still writes most of these.
_USUAL = {
    "SimulationStudy": ["summary.csv", "differences.csv", "curves.csv", "overview.png"],
    "SwitchingStudy": ["summary.csv", "by_risk.csv", "cells.csv", "gap.png", "agreement.png"],
    "MarkovStudy": ["gaps.csv", "indices.csv", "optimum.csv", "indices.png"],
    "TuningStudy": ["summary.csv", "history.csv", "history.png"],
}
_TABLE_WRITERS: dict[str, Any] = {"csv": Table.to_csv, "md": Table.to_markdown, "tex": Table.to_latex}
_FIGURE_METADATA: dict[str, Any] = {"png": None, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def present(study: Study, results: Any, folder: Path, inputs: list[Path], *, overwrite: bool) -> Outputs:
    """Bring a finished run's tables and figures up to date: all if others are wanted, else any missing."""
    outputs, record, written = study.report(results), read_record(folder) or {}, read_written(folder)
    named = {
        f"{name}.{ending}": output
        for group, endings in ((outputs.tables, _TABLE_WRITERS), (outputs.figures, _FIGURE_METADATA))
        for name, output in group.items()
        for ending in endings
        if ending in ("csv", "png", *study.formats)
    }
    wanted, ours = {"files": [RESULTS, *named], "presentation": study.presentation()}, earlier_files(folder)
    refuse_to_replace(inputs, folder, named)
    for name in named.keys() - ours:
        if (folder / name).exists() and not overwrite:
            raise FileExistsError(f"{folder / name} is not this run's; move it, and repeat the command")
    remove_drafts(folder, RECORD, RESULTS, *named)
    if changed := written != wanted:
        write_record(folder, record, {"files": list(dict.fromkeys([*ours, *named]))})
    for name, output in named.items():
        if changed or name not in ours:
            _write(folder / name, output)
    if changed:
        for name in set(ours) - {RESULTS, *named}:
            (folder / name).unlink()
        write_record(folder, record, wanted)
    return outputs


def _write(path: Path, output: Any) -> None:
    if (ending := path.suffix[1:]) in _TABLE_WRITERS:
        _TABLE_WRITERS[ending](output, path, overwrite=True)
        return
    with atomic_write(path, overwrite=True) as file:
        output.savefig(file, format=ending, dpi=150, metadata=_FIGURE_METADATA[ending])


def usual_files(record: dict[str, Any], folder: Path) -> list[str]:
    """The outputs of a run, as far as its settings tell."""
    if record["settings"].get("sweep") is None:
        return [RESULTS, *_USUAL[record["study"]]]
    if (folder / "survival.png").exists():
        return [RESULTS, "summary.csv", "survival.png", "relative_regret.png"]
    return [RESULTS, "summary.csv", "budget.png", "regret.png"]


def earlier_files(folder: Path) -> list[str]:
    """The files in `folder` that a run wrote, whether it finished or was stopped while writing them."""
    names: list[str] = []
    for place in (folder, folder / CHECKPOINT):
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError):  # not a record of ours
            if (record := read_record(place)) and record["study"]:
                listed = read_written(place).get("files")
                names += listed or (usual_files(record, folder) if place == folder else [])
    return [path.name for path in folder.glob("*") if path.name in names]


def interrupted_run(folder: Path) -> dict[str, Any] | None:
    """The record of a run that was stopped in `folder`, while computing or while writing its tables."""
    if (record := read_record(folder)) is None:
        return read_record(folder / CHECKPOINT)
    return record if read_written(folder).keys() == {"files"} else None


def refuse_to_replace(inputs: Iterable[Path], folder: Path, names: Iterable[str]) -> None:
    """A run must not replace or remove what it reads, under whatever name it reads it."""
    there = [path for name in (RECORD, *names) if (path := folder / name).exists()]
    for source in filter(Path.exists, inputs):
        for path in filter(source.samefile, there):
            raise FileExistsError(
                f"the study reads {path}, which this run would replace or remove; "
                "choose another folder, or copy that file to another name and read the copy"
            )
