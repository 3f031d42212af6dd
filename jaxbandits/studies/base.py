"""What every kind of study shares."""

import abc
import copy
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import pydantic
from matplotlib.figure import Figure

from jaxbandits.runtime.parts import Work
from jaxbandits.storage.tables import Table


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


class Outputs(NamedTuple):
    """Tables and figures by file name. The first table is the one to print."""

    tables: dict[str, Table]
    figures: dict[str, Figure]


class Input(NamedTuple):
    """A file that a study has read, and the SHA-256 digest of what it then held."""

    path: Path
    digest: str


class Study(Section):
    """A checked experiment. Its work comes in parts, so that it can be resumed and shared among machines."""

    _source: dict[str, Any] = pydantic.PrivateAttr()

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _keep_source(
        cls, table: Any, build: pydantic.ModelWrapValidatorHandler[Self], info: pydantic.ValidationInfo
    ) -> Self:
        study, folder = build(table), (info.context or {}).get("folder", ".")
        study._source = {"kind": cls.__name__, "table": copy.deepcopy(table), "folder": str(folder)}
        return study

    @property
    def source(self) -> dict[str, Any]:
        """What the study was read from. Shards carry it, so that merging them needs no study file."""
        return self._source

    @staticmethod
    def from_source(source: dict[str, Any]) -> "Study":
        kinds = {cls.__name__: cls for cls in Study.__subclasses__()}
        return kinds[source["kind"]].model_validate(
            source["table"], context={"folder": Path(source["folder"])}
        )

    @abc.abstractmethod
    def work(self) -> AbstractContextManager[Work]:
        """Parts that depend on nothing but the study and the backend. Use them inside the `with` block."""

    @abc.abstractmethod
    def report(self, results: Any) -> Outputs:
        """The tables and figures of what `run` returned."""

    def run(self, *, progress: bool = True) -> Any:
        """The study's results, with a `save` method."""
        with self.work() as work:
            return work.run(progress=progress)
