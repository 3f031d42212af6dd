"""From a study file's tables to environments and policies."""

import inspect
import re
from types import ModuleType
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxbandits import envs, markov, policies, risk
from jaxbandits.core.fields import Parameterized
from jaxbandits.runtime.machine import check_memory
from jaxbandits.studies.bandits import BanditTable
from jaxbandits.studies.base import Count, Number, Section
from jaxbandits.studies.inputs import Context, folder_of
from jaxbandits.studies.observations import ObservationsFile

_PYTHON_ONLY = "BasePolicy", "FollowIndices", "FollowTable"


class Spaced(Section):
    """Evenly spaced numbers: `{ from = 0.45, to = 0.55, count = 10 }`."""

    start: Number = pydantic.Field(alias="from")
    to: Number
    count: Count

    def values(self) -> np.ndarray:
        check_memory(40 * self.count, f"count = {self.count}")
        return np.linspace(self.start, self.to, self.count)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def build(family: ModuleType, table: Any, context: Context | None = None) -> Any:
    """The class of `family` that a table names, built from its other keys. Case and dashes are ignored.

    Files that it names are found through `context`.
    """
    if isinstance(table, Parameterized):
        return table
    fields = {"name": table} if isinstance(table, str) else table
    if not isinstance(fields, dict) or not isinstance(fields.get("name"), str):
        raise ValueError(f"must be a table with a name, got {table!r}")
    exported = (getattr(family, name) for name in family.__all__ if name not in _PYTHON_ONLY)
    classes = {
        _plain(cls.__name__): cls
        for cls in exported
        if inspect.isclass(cls) and issubclass(cls, Parameterized) and not inspect.isabstract(cls)
    }
    cls = classes.get(_plain(fields["name"]))
    if cls is None:
        known = ", ".join(sorted(cls.__name__ for cls in classes.values()))
        raise ValueError(f"unknown name {fields['name']!r}; choose from {known}")

    given = {key: value for key, value in fields.items() if key != "name"}
    allowed = dict(list(inspect.signature(cls.__init__).parameters.items())[1:])
    for key in given.keys() - allowed.keys():
        takes = ", ".join(allowed) or "no keys"
        raise ValueError(f"unknown key {key} = {given[key]!r}; {cls.__name__} takes {takes}")
    for key, argument in allowed.items():
        if key not in given and argument.default is argument.empty:
            raise ValueError(f"{cls.__name__} needs the key {key}")
    return cls(
        **{key: _value(family, value, allowed[key].annotation, context) for key, value in given.items()}
    )


def _value(family: ModuleType, value: Any, kind: Any, context: Context | None) -> Any:
    if kind is markov.Bandit:
        return BanditTable.model_validate(value, context=context).bandit()
    if inspect.isclass(kind) and issubclass(kind, Parameterized):
        return build(risk if issubclass(kind, risk.RiskMeasure) else family, value, context)
    if isinstance(value, dict) and "file" in value:
        return ObservationsFile.model_validate(value).read(folder_of(context))
    return Spaced.model_validate(value).values() if isinstance(value, dict) else value


def _env(table: Any, info: pydantic.ValidationInfo) -> envs.Environment:
    return build(envs, table, info.context)


def _labelled(entries: Any) -> Any:
    """Policies as a table keyed by label, or as a list of names and tables."""
    if isinstance(entries, dict):
        return {
            label: {"name": label} | entry if isinstance(entry, dict) else entry
            for label, entry in entries.items()
        }
    if not isinstance(entries, list):
        return entries
    labelled = {}
    for entry in entries:
        table = dict(entry) if isinstance(entry, dict) else {"name": entry}
        label = str(table.pop("label", table.get("name")))
        if label in labelled:
            raise ValueError(f"two policies have the label {label!r}")
        labelled[label] = table
    return labelled


EnvTable = Annotated[envs.Environment, pydantic.PlainValidator(_env)]
PolicyTable = Annotated[policies.BasePolicy, pydantic.PlainValidator(lambda table: build(policies, table))]
PolicyTables = Annotated[
    dict[str, PolicyTable], pydantic.Field(min_length=1), pydantic.BeforeValidator(_labelled)
]
