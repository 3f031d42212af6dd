"""The files that a study names: where they are found, and the note that it has read them."""

from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from jaxbandits.storage.data_files import DataFile, read_csv
from jaxbandits.studies.base import Section

# Pydantic's validation context: `folder`, that of the study file, and `inputs`, the paths named so far.
Context = dict[str, Any]


def locate(name: str | Path, context: Context | None) -> Path:
    """The path of a file that a study reads. It is noted, so that no run overwrites it."""
    path = Path((context or {}).get("folder", ""), Path(name).expanduser())
    if context is not None:
        context.setdefault("inputs", {})[str(name)] = path
    return path


InputPath = Annotated[Path, pydantic.AfterValidator(lambda name, info: locate(name, info.context))]


class CsvFile(Section):
    """`{ file = "yields.csv" }`, with `separator` and `decimal` for a file that leaves them in doubt."""

    file: InputPath
    separator: Annotated[str, pydantic.Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None

    def read(self) -> DataFile:
        return read_csv(self.file, separator=self.separator, decimal=self.decimal)
