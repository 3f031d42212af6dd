"""What every kind of study shares."""

import abc
from typing import Annotated, Any, NamedTuple

import pydantic
from matplotlib.figure import Figure

from jaxbandits.tables import Table


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, got {str(value).lower()}")
    return value


def _as_list(value: Any) -> list:
    if value == []:
        raise ValueError("must not be empty")
    return value if isinstance(value, list) else [value]


listed = pydantic.BeforeValidator(_as_list)  #: a lone value stands for a list of one
Whole = Annotated[int, pydantic.BeforeValidator(_refuse_booleans)]
Count = Annotated[Whole, pydantic.Field(ge=1)]
Number = Annotated[pydantic.FiniteFloat, pydantic.BeforeValidator(_refuse_booleans)]


class Section(pydantic.BaseModel):
    """A table of a study file. Unknown keys are errors."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class Report(NamedTuple):
    """Tables and figures by file name. The first table is the one to print."""

    tables: dict[str, Table]
    figures: dict[str, Figure]


class Study(Section):
    """An experiment, checked and ready to run."""

    @abc.abstractmethod
    def run(self, *, progress: bool = True) -> Any:
        """The study's results, with a `save` method."""

    @abc.abstractmethod
    def report(self, results: Any) -> Report:
        """The tables and figures of what `run` returned."""
