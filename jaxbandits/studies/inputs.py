"""The files that a study names: where they are found, and the note that it has read them."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from jaxbandits.storage.data_files import DataFile, read_csv
from jaxbandits.studies.base import Input, Section

# Pydantic's validation context: `folder`, that of the study file, and `inputs`, the files read so far.
Context = dict[str, Any]


def folder_of(context: Context | None) -> Path:
    return Path((context or {}).get("folder", ""))


def locate(name: str | Path, context: Context | None) -> Path:
    """The path of a file that a study reads, which is noted as one of its inputs."""
    path = folder_of(context) / os.path.expanduser(name)
    note(Path(name).as_posix(), path, context)
    return path


def note(name: str, path: Path, context: Context | None) -> str:
    """Note an input, so that a run can tell an edit of it and never overwrites it. Returns its digest."""
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from error
    if context is not None:
        context.setdefault("inputs", {})[name] = Input(path.absolute(), digest)
    return digest


InputPath = Annotated[Path, pydantic.AfterValidator(lambda name, info: locate(name, info.context))]


class CsvFile(Section):
    """`{ file = "yields.csv" }`, with `separator` and `decimal` for a file that leaves them in doubt."""

    file: InputPath
    separator: Annotated[str, pydantic.Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None

    def read(self) -> DataFile:
        return read_csv(self.file, separator=self.separator, decimal=self.decimal)
