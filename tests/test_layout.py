"""Imports run one way, and `help()` is enough to use any public name."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import jaxbandits as jb

PACKAGE = Path(jb.__file__).parent
LAYERS = "core storage runtime numerics risk markov envs planning policies engine results runs tuning".split()  # noqa: SIM905
LAYERS += ["checker", "loading", "plots", "studies", "cli", "__main__"]
MODULES = jb, jb.envs, jb.policies, jb.risk, jb.markov, jb.numerics, jb.plots, jb.studies
PUBLIC = {name: getattr(module, name) for module in MODULES for name in module.__all__}


def imports(path):
    """Anywhere in the file, functions included."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_imports_run_one_way():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        layers = {name.split(".")[1] for name in imports(path) if name.startswith("jaxbandits.")}
        assert not layers & set(LAYERS[own + 1 :]), path


def test_one_place_knows_the_backends():
    knowing = [
        path.name
        for path in PACKAGE.rglob("*.py")
        if re.search(r'default_backend|[=!]= "[cg]pu"', path.read_text())
    ]
    assert sorted(knowing) == ["backend.py", "cli.py", "machine.py"]  # the last two start JAX on a device


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if not inspect.ismodule(value)])
def test_help_names_every_argument(name):
    value = PUBLIC[name]
    text = value.__doc__ or ""
    if inspect.isclass(value) and issubclass(value, Exception):
        assert text
        return
    arguments = [each for each in inspect.signature(value).parameters if not each.startswith("_")]
    assert "\n" in text.strip()
    assert [each for each in arguments if not re.search(rf"\b{each}\b", text)] == []
    assert inspect.isclass(value) or "Returns:" in text
