"""Files written whole or not at all, and the archive format of saved results."""

import contextlib
import json
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import filelock
import numpy as np

FORMAT_VERSION = 1
_SMALL_BYTES = 2**16
_LOCK = ".lock"
_UNREADABLE = zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, AttributeError


@contextlib.contextmanager
def atomic_write(path: str | PathLike, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once it is complete."""
    path = Path(path)
    if not overwrite and path.exists():
        raise FileExistsError(f"{path} exists; choose another name, or ask to overwrite it")
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # fails if another process took the name meanwhile
        draft.replace(path)
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)  # a full disk names no file
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path, *patterns: str) -> None:
    """Clear what a killed `atomic_write` left of these names. No other process may be writing them."""
    for pattern in patterns:
        for draft in folder.glob(f".{pattern}.*.draft"):
            draft.unlink()


@contextlib.contextmanager
def locked(folder: Path, name: str = "") -> Iterator[None]:
    """Have `folder`, or one name in it, to this process alone. The lock ends with the process."""
    make_folder(folder)
    lock = filelock.FileLock(marker := folder / f"{_LOCK}-{name}".rstrip("-"))
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        # Without flock the lock is the file itself, and one host cannot tell that another's process is dead.
        raise BlockingIOError(
            f"another run is using {folder / name}; wait for it, or choose another folder. "
            f"If that run was killed, delete {marker}"
        ) from None
    with held:
        yield


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        file = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        raise NotADirectoryError(f"{file} is a file, where a folder is needed; choose another name") from None


def remove_if_unused(folder: Path) -> None:
    """Remove a folder that holds nothing but its lock."""
    if {path.name for path in folder.iterdir()} <= {_LOCK}:
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()


def save_archive(
    path: str | PathLike, kind: str, tree: dict[str, Any], *, overwrite: bool, pack: bool = False
) -> None:
    """Write nested dictionaries as an .npz file: the arrays by name, all else as JSON in `metadata`.

    With `pack`, small arrays share one entry. Thousands of entries would be slow to write.
    """
    arrays: dict[str, Any] = {}
    packed = bytearray()

    def without_arrays(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray) and pack and node.nbytes < _SMALL_BYTES:
            packed.extend(node.tobytes())
            return {"$packed": [node.shape, node.dtype.str, len(packed) - node.nbytes]}
        if isinstance(node, np.ndarray):
            arrays[name] = node
            return {"$array": name}
        if isinstance(node, dict):
            return {key: without_arrays(item, f"{name}/{key}".lstrip("/")) for key, item in node.items()}
        if isinstance(node, list | tuple):
            return [without_arrays(item, f"{name}/{i}") for i, item in enumerate(node)]
        return node

    metadata = {"format_version": FORMAT_VERSION, "kind": kind, "contents": without_arrays(tree, "")}
    if pack:
        arrays["$packed"] = np.frombuffer(packed, np.uint8)
    with atomic_write(path, overwrite=overwrite) as file:
        np.savez(file, metadata=np.array(json.dumps(metadata)), **arrays)


def load_archive(path: str | PathLike) -> tuple[str, dict[str, Any]]:
    """The kind and the tree that `save_archive` wrote."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            packed: Any = archive.get("$packed")

            def with_arrays(node: dict[str, Any]) -> Any:
                if "$packed" in node:
                    shape, dtype, offset = node["$packed"]
                    return np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape).copy()
                return archive[node["$array"]] if "$array" in node else node

            metadata = json.loads(archive["metadata"].item(), object_hook=with_arrays)
        version, kind, tree = (metadata[key] for key in ("format_version", "kind", "contents"))
        is_newer = version > FORMAT_VERSION
    except _UNREADABLE as error:
        raise ValueError(f"{path} is damaged, or is not a jaxbandits file: {error}") from error
    if is_newer:
        raise ValueError(f"{path} has format version {version}; upgrade jaxbandits to read it")
    return str(kind), tree


class Saved:
    """Results that `jaxbandits.load` reads back. By default their fields are arrays and JSON values."""

    kind: ClassVar[str]

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> None:
        """Write an .npz file, whole or not at all, for `jaxbandits.load`.

        Args:
            path: its name. Missing folders are made.
            overwrite: replace a file of that name, which is otherwise an error.
        """
        save_archive(path, self.kind, self.to_tree(), overwrite=overwrite)

    def to_tree(self) -> dict[str, Any]:
        """As nested dictionaries of arrays and JSON values."""
        return dict(vars(self))

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """The object whose `to_tree` gave `tree`."""
        return cls(**tree)
