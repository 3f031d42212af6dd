"""Reading a study file or a preset."""

import re
import reprlib
import tomllib
from collections.abc import Iterable
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import pydantic

from jaxbandits.studies.base import Study
from jaxbandits.studies.markov import MarkovStudy, SwitchingStudy
from jaxbandits.studies.simulation import SimulationStudy
from jaxbandits.studies.tuning import TuningStudy

_PRESETS = resources.files(__package__) / "presets"
_KINDS: dict[str, type[Study]] = {
    "simulation": SimulationStudy,
    "switching": SwitchingStudy,
    "markov": MarkovStudy,
    "tuning": TuningStudy,
}


def presets() -> list[str]:
    """The names of the studies that come with the package."""
    return sorted(
        entry.name.removesuffix(".toml") for entry in _PRESETS.iterdir() if entry.name.endswith(".toml")
    )


def read(source: str | PathLike, settings: Iterable[str] = ()) -> Study:
    """A preset by name, or a TOML file. Each of `settings`, such as `env.budget=5`, overrides a key."""
    file = _PRESETS / f"{source}.toml" if source in presets() else Path(source)
    if not file.is_file():
        raise FileNotFoundError(f"{source} is neither a file nor a preset ({', '.join(presets())})")
    try:
        table = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source} is not UTF-8 text, as TOML requires; save it as UTF-8 ({error})"
        ) from error
    except tomllib.TOMLDecodeError as error:
        lines = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(": ".join([f"{source} is not valid TOML: {error}", *map(repr, lines)])) from error
    for setting in settings:
        _override(table, setting)

    if not table.keys() & {"kind", "env"}:
        raise ValueError(f"{source} needs an env to simulate, or a kind: {', '.join(_KINDS)}")
    kind = str(table.pop("kind", "simulation"))
    if kind.casefold() not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, got {kind!r}")
    try:
        return _KINDS[kind.casefold()].model_validate(table, context={"folder": Path(str(file)).parent})
    except pydantic.ValidationError as error:
        raise ValueError("; ".join(map(_explain, error.errors()[:3]))) from None


def _override(table: dict[str, Any], setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise ValueError(f"a setting must read key=value, got {setting!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()  # the shell has eaten the quotes of a word
    *parents, last = (part.strip() for part in key.split("."))
    if not parents and last not in table and isinstance(table.get("env"), dict) and last in table["env"]:
        parents = ["env"]
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise ValueError(f"cannot set {key}: {parent} is not a table")
    table[last] = value


def _explain(error: Any) -> str:
    field, given = ".".join(map(str, error["loc"])), reprlib.repr(error["input"])
    if error["type"] == "value_error":
        return f"{field}: {error['ctx']['error']}".removeprefix(": ")
    if error["type"] == "extra_forbidden":
        return f"unknown key {field} = {given}"
    return (
        f"{field} is missing"
        if error["type"] == "missing"
        else f"{field}: {error['msg'].lower()}, got {given}"
    )
