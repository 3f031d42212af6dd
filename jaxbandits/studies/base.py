"""What every kind of study shares."""

import abc
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic

from jaxbandits.runtime.parts import Work
from jaxbandits.storage.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, got {str(value).lower()}")
    return value


def _as_list(value: Any) -> list:
    if value == []:
        raise ValueError("must not be empty")
    return value if isinstance(value, list) else [value]


listed = pydantic.BeforeValidator(_as_list)  # a lone value stands for a list of one
Whole = Annotated[int, pydantic.BeforeValidator(_refuse_booleans)]
Count = Annotated[Whole, pydantic.Field(ge=1)]
Number = Annotated[pydantic.FiniteFloat, pydantic.BeforeValidator(_refuse_booleans)]


class Section(pydantic.BaseModel):
    """A table of a study file. Unknown keys are errors."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Outputs(NamedTuple):
    """What a study writes beside its results.

    Attributes:
        tables: each `Table` by its file's name, less `.csv`. The first is the one that the command prints.
        figures: each matplotlib figure by its file's name, less the ending.
    """

    tables: dict[str, Table]
    figures: dict[str, "Figure"]


class Input(NamedTuple):
    """A file that a study has read, and the SHA-256 digest of what it then held."""

    path: Path
    digest: str


class Study(Section):
    """A checked experiment. Its work comes in parts, so that it can be resumed and shared among machines.

    Attributes:
        formats: those in which to write figures and tables, besides PNG and CSV.
    """

    # Keys that only shape tables and figures, so that changing one repeats no work.
    presentation_keys: ClassVar[tuple[str, ...]] = ("formats",)
    # Any others that `report` reads. Shards carry both sorts, so that merging them builds no study.
    report_keys: ClassVar[tuple[str, ...]] = ()

    formats: Annotated[list[Literal["pdf", "svg", "md", "tex"]], listed] = []
    _inputs: dict[str, Input] = pydantic.PrivateAttr(default_factory=dict)

    @pydantic.model_validator(mode="after")
    def _keep_inputs(self, info: pydantic.ValidationInfo) -> Self:
        self._inputs = (info.context or {}).get("inputs", {})
        return self

    @property
    def inputs(self) -> dict[str, Input]:
        """The files of data and code that it has read, by the names that it gives them."""
        return self._inputs

    def settings(self) -> dict[str, Any]:
        """The keys that its results depend on."""
        return {key: value for key, value in self if key not in self.presentation_keys}

    def presentation(self) -> dict[str, Any]:
        """The keys that only shape its tables and figures."""
        return {key: getattr(self, key) for key in self.presentation_keys}

    @abc.abstractmethod
    def work(self) -> AbstractContextManager[Work]:
        """Parts that depend on nothing but the study and the backend. Use them inside the `with` block."""

    @abc.abstractmethod
    def report(self, results: Any) -> Outputs:
        """The tables and figures of what `run` returned."""

    def introduction(self) -> str:
        """What the user should see before a run, to tell whether their data were read as they meant."""
        return ""

    def run(self, *, progress: bool = True) -> Any:
        """Run the study, and write nothing.

        Args:
            progress: show progress after a second.

        Returns:
            Its results, with a `save` method: a `Comparison`, `Sweep`, `Tuned`, `ProblemResults` or
            `SwitchingResults`.
        """
        with self.work() as work:
            return work.run(progress=progress)
