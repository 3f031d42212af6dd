"""Tuning a policy, from a study file."""

import contextlib
import reprlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import optax
import pydantic
from matplotlib.figure import Figure

from jaxbandits import plots, risk
from jaxbandits.envs import Environment
from jaxbandits.runtime.parts import Work, origin
from jaxbandits.studies import own_code
from jaxbandits.studies.base import Count, Number, Outputs, Section, Study, Whole, listed
from jaxbandits.studies.building import EnvTable, PolicyTable, PolicyTables, build
from jaxbandits.studies.observations import arms_read
from jaxbandits.tuning.constraints import Constraint
from jaxbandits.tuning.loop import tune, tuning_work
from jaxbandits.tuning.objective import Estimator
from jaxbandits.tuning.tuned import Tuned


def _objective(entry: Any, info: pydantic.ValidationInfo) -> Any:
    if isinstance(entry, dict) or ":" in str(entry):
        return build(risk, entry, info.context)
    return str(entry).casefold()


class _ConstraintTable(Section):
    metric: Annotated[Any, pydantic.PlainValidator(_objective)]
    at_least: Number | None = None
    at_most: Number | None = None


def _constraint(table: Any, info: pydantic.ValidationInfo) -> Constraint:
    return Constraint(**dict(_ConstraintTable.model_validate(table, context=info.context)))


def _problems(name: Any, info: pydantic.ValidationInfo) -> list[tuple]:
    """Those that a user's function returns."""
    make = own_code.find(name, info.context) if isinstance(name, str) and ":" in name else None
    if not callable(make):
        raise ValueError(f"must name a function of no arguments, as FILE.py:FUNCTION, got {name!r}")
    wanted = f"{name} must return pairs of an environment and a horizon, or triples with a weight"
    try:
        problems = [tuple(problem) for problem in make()]
    except Exception as error:
        raise ValueError(f"{wanted}: {error!r}") from error
    if {len(x) for x in problems} not in ({2}, {3}) or not all(
        isinstance(x[0], Environment) for x in problems
    ):
        raise ValueError(f"{wanted}, got {reprlib.repr(problems)}")
    return problems


def assemble_tuned(plan: None, results: Iterator[Any], origin: dict[str, Any]) -> Tuned:
    (tree,) = results
    return Tuned.from_tree(tree)


class TuningStudy(Study):
    """The kind `tuning`. Keys left out take the defaults of `tune`."""

    env: Annotated[list[EnvTable], listed] | None = None
    horizon: Annotated[list[Count], listed] | None = None
    weights: Annotated[list[Number], listed] | None = None
    problems: Annotated[Any, pydantic.PlainValidator(_problems)] = None
    policy: PolicyTable
    objective: Annotated[Any, pydantic.PlainValidator(_objective)] = None
    constraints: Annotated[list[Annotated[Any, pydantic.PlainValidator(_constraint)]], listed] | None = None
    rivals: PolicyTables | None = None
    emphasis: Annotated[Any, pydantic.PlainValidator(lambda x, info: build(risk, x, info.context))] = None
    fields: Annotated[list[str], listed] | None = None
    optimizer: Literal["adam", "rmsprop", "sgd"] | None = None
    learning_rate: Annotated[Number, pydantic.Field(gt=0)] | None = None
    steps: Count | None = None
    batch: Count | None = None
    repetitions: Count | None = None
    evaluation_repetitions: Count | None = None
    estimator: Estimator | None = None
    smoothing: Number | None = None
    seed: Whole | None = None

    @pydantic.model_validator(mode="after")
    def _has_problems(self) -> Self:
        given = [key for key in ("env", "horizon", "weights", "problems") if getattr(self, key) is not None]
        if given not in (["env", "horizon"], ["env", "horizon", "weights"], ["problems"]):
            raise ValueError(f"give env and horizon, or else problems; got {' and '.join(given) or 'none'}")
        return self

    def introduction(self) -> str:
        return "\n\n".join(dict.fromkeys(str(table) for env in self.env or () for table in arms_read(env)))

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

        yield work._replace(parts=[part._replace(compute=compute)], assemble=assemble_tuned)

    def _tuning(self) -> Work:
        options = (tune.__kwdefaults__ or {}) | {
            name: value for name, value in self.settings().items() if value is not None
        }
        del options["progress"]
        if self.problems:
            columns = zip(*options.pop("problems"), strict=True)
            options |= dict(zip(("env", "horizon", "weights"), columns, strict=False))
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
        tables = {"summary": results.table(), "history": results.history.table()}
        return Outputs(tables | {"problems": results.problem_table()}, {"history": figure})
