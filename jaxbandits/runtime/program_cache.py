"""The command's compiled programs, kept between runs in JAX's persistent cache."""

import contextlib
import hashlib
import itertools
import os
import platform
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from jaxbandits.runtime.machine import settings, versions

_MOST_BYTES = 2**29
_MOST_FILES = 5000  # clusters limit these too
_CPU_INFO = Path("/proc/cpuinfo")
_PROCESSOR_LINE = re.compile(
    r"^(?:vendor_id|cpu family|model|flags|Features|CPU \w+\s*:|cpu\s*:|isa).*", re.M
)
_FAILURE = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]+)'"


@contextlib.contextmanager
def keeping_programs() -> Iterator[None]:
    """Use the user's cache folder, unless they have set up JAX's cache themselves or turned it off."""
    config: Any = jax.config
    wanted = config.jax_enable_compilation_cache and config.jax_compilation_cache_dir is None
    if not wanted or (folder := _own_folder()) is None:
        yield
        return
    try:
        with (
            settings(
                jax_compilation_cache_dir=str(folder),
                jax_persistent_cache_min_compile_time_secs=0,
                jax_persistent_cache_enable_xla_caches="none",  # XLA would fail a run on a damaged one
            ),
            _removing_damaged(folder),
        ):
            compilation_cache.reset_cache()
            yield
    finally:
        compilation_cache.reset_cache()
        with contextlib.suppress(OSError):  # another run may be trimming too
            _trim(folder.parent)


def _own_folder() -> Path | None:
    """One for this processor and these versions, if it can be written, and by nobody else."""
    try:
        root = platformdirs.user_cache_path("jaxbandits") / "programs"
        root.mkdir(0o700, parents=True, exist_ok=True)
        status = root.stat()
        if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            return None  # whoever can write a program here can run code as this user
        key = hashlib.sha256(repr([_processor(), versions()["jax"], versions()["jaxlib"]]).encode())
        (folder := root / key.hexdigest()[:16]).mkdir(exist_ok=True)
    except (OSError, RuntimeError):  # the latter, where there is no home
        return None
    return folder if os.access(folder, os.W_OK) else None


def _processor() -> list[str]:
    """Its model and features. XLA compiles for them, and a program may crash on any other."""
    with contextlib.suppress(OSError), _CPU_INFO.open() as file:
        first_core = "".join(itertools.takewhile(str.strip, file))
        if lines := _PROCESSOR_LINE.findall(first_core):
            return [platform.machine(), *lines]
    return [platform.machine(), platform.node()]


@contextlib.contextmanager
def _removing_damaged(folder: Path) -> Iterator[None]:
    """JAX writes in place, so a kill, a full disk or two writers can leave half a program.

    It then warns and compiles, but never replaces the file. So its warning is the cue to remove it.
    """
    show = warnings.showwarning

    def remove_or_show(message: Any, *rest: Any) -> None:
        if not (failure := re.match(_FAILURE, str(message))):
            return show(message, *rest)
        if failure[1] == "reading":
            for path in folder.glob(f"{failure[2]}-*"):  # it names the function, and not the file
                with contextlib.suppress(OSError):
                    path.unlink()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _FAILURE)
        warnings.showwarning = remove_or_show  # type: ignore[assignment]
        yield


def _trim(root: Path) -> None:
    """Keep the programs used last, of all machines together, within the bounds."""
    found = [(path.stat(), path) for path in root.glob("*/*")]
    found.sort(key=lambda each: max(each[0].st_atime, each[0].st_mtime), reverse=True)
    size = 0
    for count, (status, path) in enumerate(found, 1):
        size += status.st_size
        if size > _MOST_BYTES or count > _MOST_FILES:
            path.unlink(missing_ok=True)
