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
from jaxbandits.studies.kinds import KINDS, study_class

_PRESETS = resources.files(__package__) / "presets"
_MOST_DEPTH = 32
_TOO_DEEP = f"has tables or lists nested more than {_MOST_DEPTH} deep"


def presets() -> list[str]:
    """The studies that come with the package.

    Returns:
        Their names, which `read` and the command take in place of a file.
    """
    return sorted(
        entry.name.removesuffix(".toml") for entry in _PRESETS.iterdir() if entry.name.endswith(".toml")
    )


def read(source: str | PathLike, settings: Iterable[str] = ()) -> Study:
    """Read and check a study. This reads the data files, and runs the Python files, that it names.

    Args:
        source: a TOML file, or the name of a preset.
        settings: overrides, each written as for `--set`, such as `"env.budget=5"`.

    Returns:
        The study, with its keys as attributes. Its `run()` returns the results; `studies.run` also
        writes them to a folder.
    """
    file = _PRESETS / f"{source}.toml" if source in presets() else Path(source)
    if not file.is_file():
        raise FileNotFoundError(f"{source} is neither a file nor a preset ({', '.join(presets())})")
    try:
        table = tomllib.loads(text := file.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise ValueError(f"{source} {_TOO_DEEP}") from None
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source} is not UTF-8 text, as TOML requires; save it as UTF-8 ({error})"
        ) from error
    except tomllib.TOMLDecodeError as error:
        lines = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(": ".join([f"{source} is not valid TOML: {error}", *map(repr, lines)])) from error
    for setting in settings:
        _override(table, setting)
    if _is_deeper(table, _MOST_DEPTH):
        raise ValueError(f"{source} {_TOO_DEEP}")

    if not table.keys() & {"kind", "env"}:
        raise ValueError(f"{source} needs an env to simulate, or a kind: {', '.join(KINDS)}")
    kind = study_class(str(table.pop("kind", "simulation")))
    try:
        return kind.model_validate(table, context={"folder": Path(str(file)).parent})
    except pydantic.ValidationError as error:
        raise ValueError("; ".join(map(_explain, error.errors()[:3]))) from None


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)


def _override(table: dict[str, Any], setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not equals:
        raise ValueError(f"a setting must read key=value, got {setting!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except RecursionError:
        raise ValueError(f"the setting of {key} {_TOO_DEEP}") from None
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
