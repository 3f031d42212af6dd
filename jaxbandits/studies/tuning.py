"""Tuning a policy, from a study file."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import optax
import pydantic
from matplotlib.figure import Figure

from jaxbandits import plots, risk
from jaxbandits.runtime.parts import Work
from jaxbandits.studies.base import Count, Number, Outputs, Study, Whole, listed
from jaxbandits.studies.building import EnvTable, PolicyTable, build
from jaxbandits.tuning.loop import tune, tuning_work
from jaxbandits.tuning.objective import Estimator
from jaxbandits.tuning.tuned import Tuned


def _objective(entry: Any) -> Any:
    return build(risk, entry) if isinstance(entry, dict) else str(entry).casefold()


class TuningStudy(Study):
    """Keys left out take the defaults of `tune`."""

    env: Annotated[list[EnvTable], listed]
    policy: PolicyTable
    horizon: Annotated[list[Count], listed]
    objective: Annotated[Any, pydantic.PlainValidator(_objective)] = None
    fields: Annotated[list[str], listed] | None = None
    optimizer: Literal["adam", "rmsprop", "sgd"] | None = None
    learning_rate: Annotated[Number, pydantic.Field(gt=0)] | None = None
    steps: Count | None = None
    repetitions: Count | None = None
    evaluation_repetitions: Count | None = None
    estimator: Estimator | None = None
    smoothing: Number | None = None
    seed: Whole | None = None

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        options = (tune.__kwdefaults__ or {}) | {name: value for name, value in self if value is not None}
        del options["progress"]
        if self.learning_rate:
            options["optimizer"] = getattr(optax, self.optimizer or "adam")(options.pop("learning_rate"))
        elif self.optimizer:
            raise ValueError(f"optimizer = {self.optimizer!r} needs a learning_rate")
        yield tuning_work(**options)

    def report(self, results: Tuned) -> Outputs:
        figure = Figure(figsize=(13, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        plots.history(results, ax=left)
        plots.field_history(results, ax=right)
        return Outputs({"summary": results.table(), "history": results.history.table()}, {"history": figure})
