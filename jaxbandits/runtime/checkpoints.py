"""A run's parts on disk, so that it survives being killed.

Every file is written whole or not at all, and none depends on another. So whatever is there can be used,
and whatever is missing is computed again.
"""

import collections
import contextlib
import json
import time
from pathlib import Path
from typing import Any

import jax

from jaxbandits.runtime.parts import Ledger
from jaxbandits.storage import files

RECORD = "run.json"
_WRITTEN = "written"
_LEAST_SECONDS, _MOST_SECONDS = 1.0, 300.0  # between saves
_SHARE_AT_RISK = 0.1  # of the time so far
_SHARE_FOR_SAVING = 0.02


def read_record(folder: Path) -> dict[str, Any] | None:
    """What the run in `folder` was asked to do, if there is one."""
    record = _read(folder)
    return record and {key: item for key, item in record.items() if key != _WRITTEN}


def read_written(folder: Path) -> dict[str, Any]:
    """What the record in `folder` says of the run's output, such as its `files`. It is never compared."""
    return (_read(folder) or {}).get(_WRITTEN, {})


def write_record(folder: Path, record: dict[str, Any], written: dict[str, Any] | None = None) -> None:
    with files.atomic_write(folder / RECORD, overwrite=True) as file:
        file.write(json.dumps(record | ({_WRITTEN: written} if written else {}), indent=1).encode())


def _read(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / RECORD} is damaged; choose another folder, or --overwrite") from error


def difference(theirs: Any, ours: Any, name: str = "") -> str | None:
    """The first setting in which two records differ, in words."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        found = (difference(theirs[key], ours[key], f"{name}.{key}") for key in ours if key in theirs)
        if change := next(filter(None, found), None):
            return change
        theirs, ours = list(theirs), list(ours)
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        found = (difference(*pair, f"{name}[{i}]") for i, pair in enumerate(zip(theirs, ours, strict=True)))
        return next(filter(None, found), None)
    name = name.replace(".fields", "").removeprefix(".").removeprefix("settings.")
    if name.startswith("digest.") and theirs != ours:
        return f"{name.removeprefix('digest.')} was edited: its digest is {theirs:.12}, not {ours:.12}"
    return None if theirs == ours else f"{name} is {theirs!r:.200}, not {ours!r:.200}"


def saved_files(folder: Path) -> list[Path]:
    return [*folder.glob("finished-*.npz"), *folder.glob("begun.npz")]


def discard(folder: Path) -> None:
    """Remove a checkpoint, and only that: a user may have had a folder of this name."""
    # The record goes first, so that whatever a kill leaves is never used.
    for path in [folder / RECORD, *saved_files(folder)]:
        path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        folder.rmdir()


class Checkpoint(Ledger):
    """The folder of an unfinished run. Workers only hand over references; the waiting thread writes."""

    def __init__(self, folder: Path, record: dict[str, Any], *, overwrite: bool) -> None:
        """Resume the run that `record` describes, or start it. The caller holds a lock on `folder`."""
        super().__init__()
        self.folder = folder
        self._unsaved: collections.deque[tuple[int, Any]] = collections.deque()
        self._files, self._changed = 0, False
        try:
            self.resumed = self._load(record)
        except ValueError:
            if not overwrite:
                raise
            self.earlier, self.begun, self.resumed = {}, {}, False
        if not self.resumed:
            discard(folder)
            write_record(folder, record)
        files.remove_drafts(folder, RECORD, "*.npz")
        self._started = time.monotonic()
        self._due = self._started + _LEAST_SECONDS

    def _load(self, record: dict[str, Any]) -> bool:
        theirs = read_record(self.folder)
        if theirs is None:
            return False
        if change := difference(theirs, record):
            raise ValueError(
                f"{self.folder} holds an unfinished run whose {change}; "
                "repeat its command, choose another folder, or discard it with --overwrite"
            )
        for path in saved_files(self.folder):
            try:
                contents = files.load_archive(path)[1]
            except ValueError as error:
                raise ValueError(f"{error}. Delete that file, and only its work is done again") from error
            self.earlier.update(contents.get("finished", []))
            self.begun.update(contents.get("begun", []))
            self._files = max(self._files, contents.get("number", 0))
        self.begun = {
            position: state for position, state in self.begun.items() if position not in self.earlier
        }
        return True

    def note(self, position: int, done: int, state: Any) -> None:
        self.begun[position] = done, state
        self._changed = True

    def finish(self, position: int, result: Any) -> None:
        self._unsaved.append((position, result))
        self.begun.pop(position, None)
        self._changed = True

    def save(self) -> None:
        """Each result is written once. The states of the parts under way replace their last ones."""
        if not self._changed:
            return
        # In this order, a part that ends meanwhile is in at least one of the two.
        self._changed, begun, finished = False, self.begun.copy(), self._unsaved.copy()
        try:
            if finished:
                self._files += 1
                self._write(f"finished-{self._files}", {"number": self._files, "finished": list(finished)})
                for _ in finished:
                    self._unsaved.popleft()
            self._write("begun", {"begun": jax.device_get(list(begun.items()))})
        except BaseException:
            self._changed = True
            raise

    def save_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self.save()
            now = time.monotonic()
            wanted = min(max(_LEAST_SECONDS, _SHARE_AT_RISK * (now - self._started)), _MOST_SECONDS)
            self._due = now + max(wanted, (now - began) / _SHARE_FOR_SAVING)

    def _write(self, name: str, contents: dict[str, Any]) -> None:
        files.save_archive(self.folder / f"{name}.npz", "checkpoint", contents, overwrite=True, pack=True)
