"""Tuning a policy, from a study file."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import optax
import pydantic
from matplotlib.figure import Figure

from jaxbandits import plots, risk
from jaxbandits.runtime.parts import Work, origin
from jaxbandits.studies.base import Count, Number, Outputs, Study, Whole, listed
from jaxbandits.studies.building import EnvTable, PolicyTable, build
from jaxbandits.studies.observations import arms_read
from jaxbandits.tuning.loop import tune, tuning_work
from jaxbandits.tuning.objective import Estimator
from jaxbandits.tuning.tuned import Tuned


def _objective(entry: Any, info: pydantic.ValidationInfo) -> Any:
    if isinstance(entry, dict) or ":" in str(entry):
        return build(risk, entry, info.context)
    return str(entry).casefold()


def assemble_tuned(plan: None, results: Iterator[Any], origin: dict[str, Any]) -> Tuned:
    (tree,) = results
    return Tuned.from_tree(tree)


class TuningStudy(Study):
    """The kind `tuning`. Keys left out take the defaults of `tune`."""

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

    def introduction(self) -> str:
        return "\n\n".join(dict.fromkeys(str(table) for env in self.env for table in arms_read(env)))

    def run(self, *, progress: bool = True) -> Tuned:
        """Tune, and write nothing. Unlike a saved result, this holds the policy even if it is your own."""
        return self._tuning().run(progress=progress)

    @contextlib.contextmanager
    def work(self) -> Iterator[Work]:
        """Its one part also assembles the result, which takes the policy's code."""
        work = self._tuning()
        (part,) = work.parts

        def compute(*arguments: Any) -> dict[str, Any]:
            return work.assemble(work.plan, iter([part.compute(*arguments)]), origin()).to_tree()

        yield Work([part._replace(compute=compute)], work.unit, assemble_tuned)

    def _tuning(self) -> Work:
        options = (tune.__kwdefaults__ or {}) | {
            name: value for name, value in self.settings().items() if value is not None
        }
        del options["progress"]
        if self.learning_rate:
            options["optimizer"] = getattr(optax, self.optimizer or "adam")(options.pop("learning_rate"))
        elif self.optimizer:
            raise ValueError(f"optimizer = {self.optimizer!r} needs a learning_rate")
        return tuning_work(**options)

    def report(self, results: Tuned) -> Outputs:
        figure = Figure(figsize=(13, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        plots.history(results, ax=left)
        plots.field_history(results, ax=right)
        return Outputs({"summary": results.table(), "history": results.history.table()}, {"history": figure})
