"""Running a study into a folder.

While a run lasts, its folder holds `checkpoint/`. Once results.npz is written, the run's record moves
from there into the folder itself: that one rename is what makes a run finished. Tables and figures follow,
and can be made again from results.npz.
"""

import contextlib
import hashlib
import importlib
import itertools
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pydantic

from jaxbandits.core.modules import describe
from jaxbandits.loading import load
from jaxbandits.runtime import checkpoints
from jaxbandits.runtime.checkpoints import RECORD, Checkpoint, difference, discard, read_record, write_record
from jaxbandits.runtime.machine import describe_devices
from jaxbandits.runtime.parts import Work, origin
from jaxbandits.storage import files
from jaxbandits.studies.base import Outputs, Study
from jaxbandits.studies.outputs import (
    CHECKPOINT,
    RESULTS,
    earlier_files,
    interrupted_run,
    present,
    refuse_to_replace,
    usual_files,
)


def run(study: Study, folder: str | PathLike, *, overwrite: bool = False, progress: bool = True) -> Outputs:
    """Run a study, and write results.npz, run.json, its tables and its figures, as the command does.

    If the same run was interrupted in `folder` it resumes, and if it is finished it is only read.

    Args:
        study: what `read` returned.
        folder: where to write. It is made if need be.
        overwrite: replace an earlier run there, which is otherwise an error. Other files are kept.
        progress: show progress after a second.

    Returns:
        Its `tables` and `figures`, each a dictionary by name.
    """
    with prepare(study, overwrite=overwrite, progress=progress) as prepared:
        return prepared.complete(Path(folder))


@contextlib.contextmanager
def prepare(study: Study, **options: Any) -> Iterator["Run"]:
    """Check and divide a study, before any folder is touched. `options` are fields of `Run`."""
    with study.work() as work:
        names = "\n".join(part.name for part in work.parts)
        settings = {name: _fields(value) for name, value in study.settings().items()}
        digests = {name: each.digest for name, each in study.inputs.items()}
        record: dict[str, Any] = {"study": type(study).__name__} | origin()
        # Python's own version changes no number, and hosts often differ in it.
        record["versions"] = {name: number for name, number in record["versions"].items() if name != "python"}
        record |= {"settings": describe(settings), "digest": digests}
        record["division into parts"] = hashlib.sha256(names.encode()).hexdigest()[:16]
        yield Run(study, work, record, [each.path for each in study.inputs.values()], **options)


def _fields(value: Any) -> Any:
    if isinstance(value, pydantic.BaseModel):
        return {name: _fields(item) for name, item in value}
    return [_fields(item) for item in value] if isinstance(value, list) else value


class Run(NamedTuple):
    """A study that is ready to be computed, or to be joined from shards.

    Attributes:
        study: it makes the tables and figures.
        work: its parts.
        record: all that its results depend on.
        inputs: the files that it has read, which it must leave as they are.
        overwrite: whether it may replace another run.
        progress: whether to show progress.
        say: takes each line for the user.
    """

    study: Study
    work: Work
    record: dict[str, Any]
    inputs: list[Path]
    overwrite: bool = False
    progress: bool = False
    say: Callable[[str], None] = lambda line: None

    def default_folder(self, name: str) -> Path:
        """Where this run was interrupted, or else the first unused of results/NAME, results/NAME-2, ..."""
        files.make_folder(Path("results"))
        for folder in sorted(Path("results").iterdir()):
            # Folders that are damaged, in use or someone else's are passed over.
            with contextlib.suppress(ValueError, OSError):
                if folder.name.startswith(name) and (record := interrupted_run(folder)):
                    if not (obstacle := self._obstacle(folder, record)):
                        return folder
                    self.say(f"Not resuming in {folder}: {obstacle}")
        folder, numbers = Path("results", name), itertools.count(2)
        while True:
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder
            folder = folder.with_name(f"{name}-{next(numbers)}")

    def _obstacle(self, folder: Path, record: dict[str, Any]) -> str | None:
        if change := difference(record, self.record):
            return f"its {change}"
        try:
            with files.locked(folder):
                return None
        except BlockingIOError as error:
            return str(error)

    def complete(self, folder: Path, join: Callable[[], Any] | None = None) -> Outputs:
        """Fill `folder`, with results computed here, or else with those that `join` returns."""
        with files.locked(folder):
            if self.is_finished(folder):
                self.say(f"This run is already finished in {folder}; --overwrite repeats it")
                if not (folder / CHECKPOINT / RECORD).exists():
                    discard(folder / CHECKPOINT)  # it may have been killed while tidying up
                results = load(folder / RESULTS)
            else:
                earlier = earlier_files(folder)
                with self.checkpoint(folder / CHECKPOINT) as checkpoint:
                    results = join() if join else self.compute(_importing_plots(self.work), checkpoint)
                    self._finish(earlier, results, folder)
            return present(self.study, results, folder, self.inputs, overwrite=self.overwrite)

    def is_finished(self, folder: Path) -> bool:
        """Whether `folder` holds this run's results. Any others are refused, unless they may be replaced."""
        refuse_to_replace(self.inputs, folder, earlier_files(folder) + usual_files(self.record, folder))
        if self.overwrite:
            return False
        finished = read_record(folder)
        if finished is None and read_record(folder / CHECKPOINT):
            return False  # any results are those of a run that was stopped while writing them
        if finished is not None and not difference(finished, self.record):
            return (folder / RESULTS).exists()
        patterns = "*.npz", "*.csv", "*.png", RECORD
        for path in itertools.chain(*map(folder.glob, patterns)):
            if not path.match("shard-*-of-*.npz"):
                ours = finished is not None and "division into parts" in finished
                found = f"a run whose {difference(finished, self.record)}" if ours else path.name
                raise FileExistsError(
                    f"{folder} already holds {found}; choose another folder, or --overwrite"
                )
        return False

    @contextlib.contextmanager
    def checkpoint(self, folder: Path) -> Iterator[Checkpoint]:
        """It is removed if the block succeeds, or if it holds nothing."""
        checkpoint = Checkpoint(folder, self.record, overwrite=self.overwrite)
        try:
            yield checkpoint
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt | OSError):
                with contextlib.suppress(OSError):  # the disk may be what failed
                    checkpoint.save()
            if not checkpoints.saved_files(folder) and not (folder.parent / RESULTS).exists():
                discard(folder)
            raise
        discard(folder)

    def compute(self, work: Work, checkpoint: Checkpoint) -> Any:
        self.say(f"Running on {describe_devices()}")
        if checkpoint.resumed:
            left = checkpoint.remaining(work.parts) / max(1, sum(part.size for part in work.parts))
            self.say(f"Resuming from {checkpoint.folder}, with {1 - left:.1%} done")
        return work.run(progress=self.progress, ledger=checkpoint)

    def _finish(self, earlier: list[str], results: Any, folder: Path) -> None:
        """At every step, one of the two records lists each file that a run has left here."""
        write_record(folder / CHECKPOINT, self.record, {"files": list(dict.fromkeys([RESULTS, *earlier]))})
        (folder / RECORD).unlink(missing_ok=True)
        results.save(folder / RESULTS, overwrite=True)
        for name in set(earlier) - {RESULTS}:
            (folder / name).unlink(missing_ok=True)
        (folder / CHECKPOINT / RECORD).replace(folder / RECORD)


def _importing_plots(work: Work) -> Work:
    """Import matplotlib in the thread that only waits, once the workers have begun."""

    def assemble(*arguments: Any) -> Any:
        importlib.import_module("jaxbandits.plots")
        return work.assemble(*arguments)

    return work._replace(assemble=assemble)
