"""A comparison of policies on one environment."""

from matplotlib.figure import Figure

from jaxbandits import plots
from jaxbandits.analysis.comparison import Comparison
from jaxbandits.analysis.simulation import compare
from jaxbandits.studies.base import Count, Report, Study, Whole
from jaxbandits.studies.building import EnvTable, PolicyTables


class SimulationStudy(Study):
    env: EnvTable
    policies: PolicyTables
    horizon: Count
    repetitions: Count
    seed: Whole = 0

    def run(self, *, progress: bool = True) -> Comparison:
        return compare(
            self.env,
            self.policies,
            horizon=self.horizon,
            repetitions=self.repetitions,
            seed=self.seed,
            progress=progress,
        )

    def report(self, results: Comparison) -> Report:
        figure = Figure(figsize=(12, 4.8), layout="constrained")
        plots.overview(results, ax=figure.subplots(1, 2))
        tables = {
            "summary": results.table(),
            "differences": results.differences(),
            "curves": results.curves(),
        }
        return Report(tables, {"overview": figure})
