"""A comparison of policies on one environment."""

import contextlib
from collections.abc import Iterator

from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.simulation import comparison_work
from jaxbandits.parts import Work
from jaxbandits.studies.base import Count, DividedStudy, Report, Whole
from jaxbandits.studies.building import EnvTable, PolicyTables


class SimulationStudy(DividedStudy):
    env: EnvTable
    policies: PolicyTables
    horizon: Count
    repetitions: Count
    seed: Whole = 0

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        yield comparison_work(**dict(self), portable=True)

    def report(self, results: Comparison) -> Report:
        figure = Figure(figsize=(12, 4.8), layout="constrained")
        plots.overview(results, ax=figure.subplots(1, 2))
        tables = {
            "summary": results.table(),
            "differences": results.differences(),
            "curves": results.curves(),
        }
        return Report(tables, {"overview": figure})
