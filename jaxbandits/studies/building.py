"""From a study file's tables to environments, policies and risk measures."""

import contextlib
import inspect
import re
import reprlib
import typing
from types import ModuleType
from typing import Annotated, Any

import numpy as np
import pydantic

from jaxbandits import envs, markov, policies, risk
from jaxbandits.core.fields import Parameterized
from jaxbandits.core.modules import arguments, construct, describe, given
from jaxbandits.loading import load
from jaxbandits.runtime.machine import check_memory
from jaxbandits.studies import own_code
from jaxbandits.studies.bandits import BanditTable
from jaxbandits.studies.base import Count, Number, Section
from jaxbandits.studies.inputs import Context, locate
from jaxbandits.studies.observations import ObservationsFile
from jaxbandits.tuning.tuned import Tuned

_BASES: dict[ModuleType, type] = {
    envs: envs.Environment,
    policies: policies.Policy,
    risk: risk.RiskMeasure,
}
_PYTHON_ONLY = "FollowIndices", "FollowTable"


class Spaced(Section):
    """Evenly spaced numbers: `{ from = 0.45, to = 0.55, count = 10 }`."""

    start: Number = pydantic.Field(alias="from")
    to: Number
    count: Count

    def values(self) -> np.ndarray:
        check_memory(40 * self.count, f"count = {self.count}", host_only=True)
        return np.linspace(self.start, self.to, self.count)


def is_spaced(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"from", "to"})


def is_module(value: Any) -> bool:
    """Whether a table stands for a class and its arguments."""
    return isinstance(value, dict) and any(isinstance(value.get(key), str) for key in ("name", "tuned"))


def build(family: ModuleType | None, table: Any, context: Context | None = None) -> Any:
    """The class that a table names, built from its other keys.

    Args:
        family: `envs`, `policies` or `risk`; or None for any of them.
        table: a name, or a dictionary with one. It may be a user's class, as `mine.py:Cautious`.
        context: where files are found, and noted as inputs.
    """
    if isinstance(table, Parameterized):
        return table
    fields: Any = {"name": table} if isinstance(table, str) else table
    if not is_module(fields):
        raise ValueError(f"must be a table with a name, got {reprlib.repr(table)}")
    if "tuned" in fields and family in (policies, None):
        return _tuned(fields, context)
    cls = _class_named(str(fields.get("name")), [family] if family else list(_BASES), context)
    fields = {key: value for key, value in fields.items() if key != "name"}
    if cls is envs.Resampled and _is_file(fields.get("observations")):
        # The class's own keys say the same as those beside the file's name.
        keys = {"columns" if key == "names" else key: value for key, value in fields.items()}
        return ObservationsFile.model_validate(keys.pop("observations") | keys, context=context).resampled()
    return construct(cls, {key: _value(value, _types(cls, key), context) for key, value in fields.items()})


def _class_named(name: str, families: list[ModuleType], context: Context | None) -> type:
    bases = tuple(_BASES[family] for family in families)
    if ":" in name:
        cls = own_code.find(name, context)
        if not inspect.isclass(cls) or not issubclass(cls, bases):
            raise ValueError(f"{name} must be a subclass of {' or '.join(base.__name__ for base in bases)}")
        if inspect.isabstract(cls):
            raise ValueError(f"{name} must define {', '.join(sorted(cls.__abstractmethods__))}")  # type: ignore[attr-defined]
        return cls
    exported = (
        getattr(family, key) for family in families for key in family.__all__ if key not in _PYTHON_ONLY
    )
    classes = {
        _plain(cls.__name__): cls
        for cls in exported
        if inspect.isclass(cls) and issubclass(cls, bases) and not inspect.isabstract(cls)
    }
    if _plain(name) not in classes:
        known = ", ".join(sorted(cls.__name__ for cls in classes.values()))
        raise ValueError(f"unknown name {name!r}; choose from {known}, or name your own as FILE.py:CLASS")
    return classes[_plain(name)]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _types(cls: type, key: str) -> list[type]:
    """The classes that an argument is declared to take."""
    hint = getattr(arguments(cls).get(key), "annotation", None)
    if isinstance(hint, str):  # under `from __future__ import annotations`
        with contextlib.suppress(NameError):
            hint = typing.get_type_hints(cls).get(key)
    return [each for each in (hint, *typing.get_args(hint)) if inspect.isclass(each)]


def _value(value: Any, types: list[type], context: Context | None) -> Any:
    if markov.Bandit in types:
        if not isinstance(value, dict):
            raise ValueError(f"bandit must be a table of arms, discount and switching_cost, got {value!r}")
        return BanditTable.model_validate(value, context=context).bandit()
    family = next(
        (each for each, base in _BASES.items() if any(issubclass(cls, base) for cls in types)), None
    )
    if isinstance(value, list) and value and all(map(is_module, value)):
        return tuple(build(family, each, context) for each in value)
    if family or is_module(value):
        return build(family, value, context)
    if _is_file(value):
        return ObservationsFile.model_validate(value, context=context).by_arm()
    return Spaced.model_validate(value).values() if is_spaced(value) else value


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("file"), str)


def _tuned(fields: dict[str, Any], context: Context | None) -> policies.Policy:
    """A file holds no code, so a user's class must be named beside it."""
    file, others = str(fields["tuned"]), {key: value for key, value in fields.items() if key != "tuned"}
    if not isinstance(tuned := load(locate(file, context)), Tuned):
        raise ValueError(f"{file} holds a {tuned.kind}, not a tuned policy")
    if not others and tuned.policy is not None:
        return tuned.policy
    if "name" not in others:
        raise ValueError(f'beside tuned = "{file}", give the class that was tuned, as name = "FILE.py:CLASS"')
    start = build(policies, others, context)
    policy, before = tuned.applied_to(start), given(start)
    for key, argument in arguments(type(start)).items():
        optional = key in others and key in before and argument.default is not argument.empty
        if optional and not is_module(others[key]) and describe(before[key]) != describe(given(policy)[key]):
            raise ValueError(f"{file} sets {key}, so leave out {key} = {reprlib.repr(others[key])}")
    return policy


def _labelled(entries: Any) -> Any:
    """Policies as a table keyed by label, or as a list of names and tables."""
    if isinstance(entries, dict):
        return {
            label: {"name": label} | entry if isinstance(entry, dict) and "tuned" not in entry else entry
            for label, entry in entries.items()
        }
    if not isinstance(entries, list):
        return entries
    labelled = {}
    for entry in entries:
        table = dict(entry) if isinstance(entry, dict) else {"name": entry}
        label = str(table.pop("label", str(table.get("name", table.get("tuned"))).rpartition(":")[2]))
        if label in labelled:
            raise ValueError(f"two policies have the label {label!r}")
        labelled[label] = table
    return labelled


def _table_of(family: ModuleType) -> pydantic.PlainValidator:
    return pydantic.PlainValidator(lambda table, info: build(family, table, info.context))


EnvTable = Annotated[envs.Environment, _table_of(envs)]
PolicyTable = Annotated[policies.Policy, _table_of(policies)]
PolicyTables = Annotated[
    dict[str, PolicyTable], pydantic.Field(min_length=1), pydantic.BeforeValidator(_labelled)
]
