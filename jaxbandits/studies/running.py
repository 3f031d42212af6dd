"""Running a study into a folder."""

import contextlib
import itertools
import tempfile
from os import PathLike
from pathlib import Path

from jaxbandits.plots.style import save_figure
from jaxbandits.studies.base import Report, Study


def unused_folder(name: str) -> Path:
    """Claim results/NAME, or results/NAME-2 and so on where that is taken."""
    Path("results").mkdir(exist_ok=True)
    folder, numbers = Path("results", name), itertools.count(2)
    while True:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = folder.with_name(f"{name}-{next(numbers)}")


def run(study: Study, folder: str | PathLike, *, overwrite: bool = False, progress: bool = True) -> Report:
    """Run `study`, and write results.npz, its tables as CSV and its figures as PNG into `folder`."""
    folder = Path(folder)
    earlier = [path for pattern in ("*.npz", "*.csv", "*.png") for path in folder.glob(pattern)]
    if earlier and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {earlier[0].name}; choose another folder, or --overwrite"
        )
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # fail now, not after the run, if it cannot be written

    results = study.run(progress=progress)
    results.save(folder / "results.npz", overwrite=overwrite)
    report = study.report(results)
    for name, table in report.tables.items():
        table.to_csv(folder / f"{name}.csv", overwrite=overwrite)
    for name, figure in report.figures.items():
        save_figure(figure, folder / f"{name}.png", overwrite=overwrite)
    return report
