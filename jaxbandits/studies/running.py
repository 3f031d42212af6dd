"""Running a study into a folder.

While a run lasts, its folder holds `checkpoint/`. Once every result is written, the run's record moves
from there into the folder itself: that one rename is what makes a run finished.
"""

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pydantic

from jaxbandits.core.modules import describe
from jaxbandits.loading import load
from jaxbandits.plots.style import save_figure
from jaxbandits.runtime.checkpoints import RECORD, Checkpoint, difference, discard, read_record, saved_files
from jaxbandits.runtime.machine import describe_devices
from jaxbandits.runtime.parts import Work, origin
from jaxbandits.storage import files
from jaxbandits.studies.base import Outputs, Study

RESULTS, CHECKPOINT = "results.npz", "checkpoint"


def run(study: Study, folder: str | PathLike, *, overwrite: bool = False, progress: bool = True) -> Outputs:
    """Run `study`, and write results.npz, its tables as CSV and its figures as PNG into `folder`.

    If the same run was interrupted there it resumes, and if it is finished it is only read.
    """
    with prepare(study, overwrite=overwrite, progress=progress) as prepared:
        return prepared.complete(Path(folder))


@contextlib.contextmanager
def prepare(study: Study, **options: Any) -> Iterator["Run"]:
    """Check and divide a study, before any folder is touched. `options` are fields of `Run`."""
    with study.work() as work:
        names = "\n".join(part.name for part in work.parts)
        record = {"study": type(study).__name__, "settings": describe(_fields(study))} | origin()
        # Python's own version changes no number, and hosts often differ in it.
        record["versions"] = {name: number for name, number in record["versions"].items() if name != "python"}
        record["division into parts"] = hashlib.sha256(names.encode()).hexdigest()[:16]
        yield Run(study, work, record, **options)


def _fields(value: Any) -> Any:
    if isinstance(value, pydantic.BaseModel):
        return {name: _fields(item) for name, item in value}
    return [_fields(item) for item in value] if isinstance(value, list) else value


class Run(NamedTuple):
    study: Study
    work: Work
    record: dict[str, Any]  #: all that its results depend on
    overwrite: bool = False
    progress: bool = False
    say: Callable[[str], None] = lambda line: None

    def default_folder(self, name: str) -> Path:
        """Where this run was interrupted, or else the first unused of results/NAME, results/NAME-2, ..."""
        Path("results").mkdir(exist_ok=True)
        for folder in sorted(Path("results").iterdir()):
            # Folders that are damaged, in use or someone else's are passed over.
            with contextlib.suppress(ValueError, OSError):
                ours = folder.name.startswith(name) and not (folder / RECORD).exists()
                if ours and not difference(read_record(folder / CHECKPOINT), self.record):
                    with files.locked(folder):
                        return folder
        folder, numbers = Path("results", name), itertools.count(2)
        while True:
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                return folder
            folder = folder.with_name(f"{name}-{next(numbers)}")

    def complete(self, folder: Path, join: Callable[[], Any] | None = None) -> Outputs:
        """Fill `folder`, with results computed here, or else with those that `join` returns."""
        with files.locked(folder):
            if self.is_finished(folder):
                self.say(f"This run is already finished in {folder}; --overwrite repeats it")
                if not (folder / CHECKPOINT / RECORD).exists():
                    discard(folder / CHECKPOINT)  # it may have been killed while tidying up
                return self._write_report(load(folder / RESULTS), folder, overwrite=False)
            with self.checkpoint(folder / CHECKPOINT) as checkpoint:
                results = join() if join else self.compute(self.work, checkpoint)
                (folder / RECORD).unlink(missing_ok=True)
                files.remove_drafts(folder, RESULTS, "*.csv", "*.png")
                results.save(folder / RESULTS, overwrite=True)
                report = self._write_report(results, folder, overwrite=True)
                (checkpoint.folder / RECORD).replace(folder / RECORD)
                return report

    def is_finished(self, folder: Path) -> bool:
        """Whether `folder` holds this run's results. Any others are refused, unless they may be replaced."""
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
                ours = finished is not None and list(finished) == list(self.record)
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
            if not saved_files(folder) and not (folder.parent / RESULTS).exists():
                discard(folder)
            raise
        discard(folder)

    def compute(self, work: Work, checkpoint: Checkpoint) -> Any:
        self.say(f"Running on {describe_devices()}")
        if checkpoint.resumed:
            left = checkpoint.remaining(work.parts) / max(1, sum(part.size for part in work.parts))
            self.say(f"Resuming from {checkpoint.folder}, with {1 - left:.1%} done")
        return work.run(progress=self.progress, ledger=checkpoint)

    def _write_report(self, results: Any, folder: Path, *, overwrite: bool) -> Outputs:
        """Without `overwrite`, only the files that are missing."""
        report = self.study.report(results)
        for name, table in report.tables.items():
            with contextlib.suppress(FileExistsError):
                table.to_csv(folder / f"{name}.csv", overwrite=overwrite)
        for name, figure in report.figures.items():
            with contextlib.suppress(FileExistsError):
                save_figure(figure, folder / f"{name}.png", overwrite=overwrite)
        return report
