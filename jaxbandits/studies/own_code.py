"""A user's own class, named in a study as `mine.py:Cautious` or `package.module:Cautious`."""

import ast
import functools
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from jaxbandits.studies.inputs import Context, folder_of, locate, note

_imported: set[str] = set()  # the modules that studies brought in, which an edit makes stale


def find(name: str, context: Context | None) -> Any:
    """What `name` stands for. Its source, and the user's modules that this imports, are noted as inputs."""
    source, _, attribute = (part.strip() for part in name.rpartition(":"))
    if source.endswith(".py"):
        file = locate(source, context)
        root, within = file.parent, ""
    else:
        root, file, within = _locate_module(source, folder_of(context))
    sources = dict.fromkeys([file])
    _add_imported(file, root, within, sources)
    shown = Path(source).parent if source.endswith(".py") else Path()
    digests = tuple(note((shown / path.relative_to(root)).as_posix(), path, context) for path in sources)
    names = tuple(".".join(path.relative_to(root).with_suffix("").parts) for path in sources)
    try:
        module = _import(source, root.absolute(), file.absolute(), names, digests)
    except Exception as error:
        ours = {path.absolute() for path in sources}
        frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename) in ours]
        where = f" at line {frames[-1].lineno} of {Path(frames[-1].filename).name}" if frames else ""
        raise ValueError(f"importing {source} failed{where}: {type(error).__name__}: {error}") from error
    if not hasattr(module, attribute):
        classes = [key for key, item in vars(module).items() if isinstance(item, type)]
        raise ValueError(f"{source} has no class {attribute!r}; it has {', '.join(classes) or 'none'}")
    return getattr(module, attribute)


def _locate_module(name: str, folder: Path) -> tuple[Path, Path, str]:
    """The folder that it is imported from, its file, and the package that counts as the user's code.

    Beside the study, all is theirs. Among installed packages, only this one is.
    """
    parts = name.split(".")
    if all(map(str.isidentifier, parts)):
        if file := _module_file(folder, parts):
            return folder, file, ""
        if spec := importlib.util.find_spec(parts[0]):
            for location in spec.submodule_search_locations or [spec.origin or ""]:
                if file := _module_file(root := Path(location).parent, parts):
                    return root, file, parts[0]
    raise ValueError(
        f"no module {name!r} is installed, or lies in {folder.absolute()}; a file's name ends in .py"
    )


def _module_file(root: Path, parts: list[str]) -> Path | None:
    choices = root.joinpath(*parts, "__init__.py"), root.joinpath(*parts[:-1], f"{parts[-1]}.py")
    return next((path for path in choices if path.is_file()), None)


def _add_imported(file: Path, root: Path, within: str, sources: dict[Path, None]) -> None:
    """Read from the text, so that the answer does not depend on what was imported before."""
    for parts in _imports(file, list(file.relative_to(root).parts[:-1])):
        if parts and parts[0] != "jaxbandits" and within in ("", parts[0]):
            for length in range(1, len(parts) + 1):
                if (found := _module_file(root, parts[:length])) and found not in sources:
                    sources[found] = None
                    _add_imported(found, root, within, sources)


def _imports(file: Path, package: list[str]) -> Iterator[list[str]]:
    """Each dotted name that may be a module which importing `file` runs."""
    yield package
    try:
        tree = ast.parse(file.read_bytes(), file)
    except SyntaxError as error:
        raise ValueError(f"{file} is not valid Python: {error}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*start, *module, alias.name] for alias in node.names)


@functools.cache
def _import(
    source: str, root: Path, file: Path, names: tuple[str, ...], digests: tuple[str, ...]
) -> ModuleType:
    """Once for each version of the code, so that a class is the same object wherever it is named."""
    wanted = {".".join(name.split(".")[:end]) for name in names for end in range(1, name.count(".") + 2)}
    for name in wanted & _imported:
        sys.modules.pop(name, None)
    _imported.update(wanted - sys.modules.keys())
    importlib.invalidate_caches()
    # Python would trust its bytecode after an edit that keeps the file's size, within one second.
    before = sys.path, sys.dont_write_bytecode
    sys.path, sys.dont_write_bytecode = [str(root), *sys.path], True
    try:
        if not source.endswith(".py"):
            return importlib.import_module(source)
        # Under a name of its own, since the file may be called anything.
        module = sys.modules[f"study_{digests[0][:16]}"] = ModuleType(f"study_{digests[0][:16]}")
        module.__file__ = str(file)
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        return module
    finally:
        sys.path, sys.dont_write_bytecode = before
